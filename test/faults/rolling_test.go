//go:build linux

package faults

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

const (
	rollingTopic      = "rolling"
	rollingPartitions = 12
	// sendersPerClient keeps sends going while some wait out a retry.
	sendersPerClient = 4
	// sendsPerStep is enough for each client to reach every partition.
	sendsPerStep = 10 * rollingPartitions
)

// sender returns once a record is acknowledged, or its client has given up.
type sender func(key []byte) error

// Brokers have their default settings, and clients their default retries.
func TestRollingRestartFailsNoSend(t *testing.T) {
	binary, err := broker.BuildPartita(t.Context(), t.TempDir())
	testutil.Must(t, err)
	cluster := startCluster(t, binary, broker.ClusterOptions{Nodes: 3})
	addrs := cluster.Addrs()
	_, err = harness.Admin(t, addrs[0]).CreateTopic(t.Context(), rollingPartitions, 3, nil, rollingTopic)
	testutil.Must(t, err)

	var counts []*atomic.Int64
	var tasks []func(context.Context)
	for name, send := range map[string]sender{
		"franz-go": franzSender(t, addrs), "kafka-go": kafkaGoSender(t, addrs), "sarama": saramaSender(t, addrs),
	} {
		count := new(atomic.Int64)
		counts = append(counts, count)
		for range sendersPerClient {
			tasks = append(tasks, func(ctx context.Context) {
				for sleep(ctx, sendInterval) {
					if err := send(strconv.AppendInt(nil, count.Add(1), 10)); err != nil {
						t.Errorf("%s %s failed a send: %v", time.Now().Format("15:04:05.000"), name, err)
					}
				}
			})
		}
	}
	stop := background(t, tasks...)
	awaitSends := func() {
		for _, count := range counts {
			goal := count.Load() + sendsPerStep
			testutil.Eventually(t, func() error { return unless(count.Load() >= goal, "a client has stopped sending") })
		}
	}

	awaitSends()
	for _, node := range cluster.Nodes {
		testutil.Must(t, node.Stop())
		awaitSends()
		testutil.Must(t, node.Start(t.Context()))
		testutil.Eventually(t, func() error {
			_, err := whole(t.Context(), cluster)
			return err
		})
	}
	// The return of the leaderships is part of a restart.
	testutil.Eventually(t, func() error {
		v, err := whole(t.Context(), cluster)
		return errors.Join(err, v.all(ledByFirst))
	})
	awaitSends()
	stop()
	testutil.Must(t, cluster.Stop())
}

func franzSender(t *testing.T, addrs []string) sender {
	client := harness.Client(t, addrs[0], kgo.SeedBrokers(addrs...))
	return func(key []byte) error {
		return client.ProduceSync(t.Context(), &kgo.Record{Topic: rollingTopic, Key: key}).FirstErr()
	}
}

func kafkaGoSender(t *testing.T, addrs []string) sender {
	// kafka-go learns of new leaders only by its timer, and misses a turn if the node that it last asked has
	// stopped. Two turns must fit in the 7.4 s of its retries, which at the default of 6 s they may not.
	transport := &kafka.Transport{MetadataTTL: 2 * time.Second}
	// By default this writer asks for no acknowledgement, and waits a second for a batch to fill.
	writer := &kafka.Writer{
		Addr: kafka.TCP(addrs...), Topic: rollingTopic, RequiredAcks: kafka.RequireAll, BatchSize: 1,
		Transport: transport,
	}
	t.Cleanup(func() {
		testutil.Must(t, writer.Close())
		transport.CloseIdleConnections()
	})
	return func(key []byte) error { return writer.WriteMessages(t.Context(), kafka.Message{Key: key}) }
}

func saramaSender(t *testing.T, addrs []string) sender {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true // the synchronous producer demands it
	config.Producer.RequiredAcks = sarama.WaitForAll
	producer, err := sarama.NewSyncProducer(addrs, config)
	testutil.Must(t, err)
	t.Cleanup(func() { testutil.Must(t, producer.Close()) })
	return func(key []byte) error {
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: rollingTopic, Key: sarama.ByteEncoder(key)})
		return err
	}
}
