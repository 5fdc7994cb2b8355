package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
)

// commands are what a transactional producer does, by their names in the protocol.
type commands map[string]func(argument string) error

// transactional is a library that has transactions.
type transactional interface {
	transactor(ctx context.Context, broker, topic, id string) (commands, error)
}

func transact(ctx context.Context, lib library, broker, topic, id string) error {
	able, ok := lib.(transactional)
	if !ok {
		return fmt.Errorf("%T has no transactions", lib)
	}
	known, err := able.transactor(ctx, broker, topic, id)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		name, argument, _ := strings.Cut(lines.Text(), " ")
		if err := known[name](argument); err != nil {
			fmt.Printf("error %q\n", err)
		} else {
			fmt.Println("ok")
		}
	}
	return lines.Err()
}

// franz-go lacks the command offset: it commits only as a member of a group, which its own suite tests.
func (franzGo) transactor(ctx context.Context, broker, topic, id string) (commands, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.TransactionalID(id), kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	return commands{
		"begin":  func(string) error { return client.BeginTransaction() },
		"commit": func(string) error { return client.EndTransaction(ctx, kgo.TryCommit) },
		"abort":  func(string) error { return client.EndTransaction(ctx, kgo.TryAbort) },
		"send": func(value string) error {
			data := []byte(value)
			return client.ProduceSync(ctx, &kgo.Record{Key: data, Value: data}, &kgo.Record{
				Key: data, Value: data, Partition: 1,
			}).FirstErr()
		},
	}, err
}

func (saramaLibrary) transactor(_ context.Context, broker, topic, id string) (commands, error) {
	config := sarama.NewConfig()
	config.Producer.Transaction.ID, config.Producer.Partitioner = id, sarama.NewManualPartitioner
	// Sarama demands the rest of a synchronous, transactional producer.
	config.Producer.Idempotent = true
	config.Producer.Return.Successes = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Net.MaxOpenRequests = 1
	producer, err := sarama.NewSyncProducer([]string{broker}, config)
	return commands{
		"begin":  func(string) error { return producer.BeginTxn() },
		"commit": func(string) error { return producer.CommitTxn() },
		"abort":  func(string) error { return producer.AbortTxn() },
		"send": func(value string) error {
			data := sarama.StringEncoder(value)
			return producer.SendMessages([]*sarama.ProducerMessage{
				{Topic: topic, Key: data, Value: data}, {Topic: topic, Key: data, Value: data, Partition: 1},
			})
		},
		"offset": func(digits string) error {
			offset, err := strconv.ParseInt(digits, 10, 64)
			if err != nil {
				return err
			}
			return producer.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{
				topic: {{Offset: offset, LeaderEpoch: -1}},
			}, id)
		},
	}, err
}
