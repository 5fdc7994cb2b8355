package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franzGo struct{}

var (
	franzCodecs = map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	franzBalancers = map[string]kgo.GroupBalancer{
		"range": kgo.RangeBalancer(), "cooperative-sticky": kgo.CooperativeStickyBalancer(),
	}
)

func (franzGo) produce(ctx context.Context, brokers []string, topic, codec string, records []record) error {
	client, err := newFranzClient(kgo.SeedBrokers(brokers...), kgo.ProducerBatchCompression(franzCodecs[codec]))
	if err != nil {
		return err
	}
	defer client.Close()
	var batch []*kgo.Record
	for _, r := range records {
		batch = append(batch, &kgo.Record{Topic: topic, Key: r.key, Value: r.value})
	}
	return client.ProduceSync(ctx, batch...).FirstErr()
}

func (franzGo) stream(ctx context.Context, brokers []string, topic string) (func(record, func(error)), error) {
	client, err := newFranzClient(kgo.SeedBrokers(brokers...))
	return func(r record, done func(error)) {
		client.Produce(ctx, &kgo.Record{Topic: topic, Key: r.key, Value: r.value}, func(_ *kgo.Record, err error) {
			done(err)
		})
	}, err
}

func (franzGo) consume(ctx context.Context, brokers []string, topic, group string, settings []string) error {
	opts := []kgo.Opt{
		kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, nil)),
	}
	for _, setting := range settings {
		if setting == reportErrors {
			continue
		}
		opt, err := franzOption(setting)
		if err != nil {
			return err
		}
		opts = append(opts, opt)
	}
	client, err := newFranzClient(opts...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		fetches.EachRecord(func(r *kgo.Record) { printRecord(r.Partition, r.Offset, r.Key, r.Value) })
		select {
		case <-ctx.Done():
			return nil
		default:
			if err := unlessReported(fetches.Err(), settings); err != nil {
				return err
			}
		}
	}
}

func franzOption(setting string) (kgo.Opt, error) {
	switch name, value, _ := strings.Cut(setting, "="); name {
	case "partition.assignment.strategy":
		return kgo.Balancers(franzBalancers[value]), nil
	case "isolation.level":
		return kgo.FetchIsolationLevel(map[string]kgo.IsolationLevel{"read_committed": kgo.ReadCommitted()}[value]), nil
	case "group.instance.id":
		return kgo.InstanceID(value), nil
	case "heartbeat.interval.ms":
		interval, err := time.ParseDuration(value + "ms")
		return kgo.HeartbeatInterval(interval), err
	case "session.timeout.ms":
		timeout, err := time.ParseDuration(value + "ms")
		return kgo.SessionTimeout(timeout), err
	case "auto.commit.interval.ms":
		interval, err := time.ParseDuration(value + "ms")
		return kgo.AutoCommitInterval(interval), err
	default:
		return nil, fmt.Errorf("unknown setting %q", name)
	}
}
