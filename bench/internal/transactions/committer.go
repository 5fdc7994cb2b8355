package transactions

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/rig"
)

const (
	commitPartitions = 12
	recordsPerCommit = 4
	commitValueBytes = 1024
)

// committer is one transactional producer.
type committer struct {
	client  *kgo.Client
	commits int
}

// commitRate returns how many transactions a second the producers commit together, on a topic of their own.
func commitRate(ctx context.Context, t *rig.Target, producers int, duration time.Duration) (rate float64, err error) {
	addr := t.Addr()
	topic, err := t.CreateTopic(ctx, load.Shape{Partitions: commitPartitions})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, topic.Remove(ctx)) }()
	committers := make([]committer, producers)
	for i := range committers {
		committers[i].client, err = kgo.NewClient(kgo.SeedBrokers(addr),
			kgo.TransactionalID(fmt.Sprint(topic.Name, "-", i)),
			kgo.DefaultProduceTopic(topic.Name), kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ManualFlushing(),
			kgo.MetadataMinAge(rig.PollInterval))
		if err != nil {
			return 0, err
		}
		defer committers[i].client.Close()
	}
	// The first transaction of each finds its coordinator, and is not timed.
	if _, err := commitFor(ctx, committers, 0); err != nil {
		return 0, err
	}
	start := time.Now()
	total, err := commitFor(ctx, committers, duration)
	if err != nil {
		return 0, err
	}
	rate = float64(total-producers) / time.Since(start).Seconds()
	return rate, readCommitted(ctx, addr, topic.Name, total*recordsPerCommit)
}

// commitFor has each producer commit at least once, and returns their commits so far.
func commitFor(ctx context.Context, committers []committer, duration time.Duration) (total int, err error) {
	running, ctx := errgroup.WithContext(ctx)
	end := time.Now().Add(duration)
	for i := range committers {
		running.Go(func() error {
			for {
				if err := committers[i].commit(ctx); err != nil || time.Now().After(end) {
					return err
				}
			}
		})
	}
	err = running.Wait()
	for _, c := range committers {
		total += c.commits
	}
	return total, err
}

var commitValue = make([]byte, commitValueBytes)

func (c *committer) commit(ctx context.Context) error {
	if err := c.client.BeginTransaction(); err != nil {
		return err
	}
	outcome := kgo.AbortingFirstErrPromise(c.client)
	for i := range recordsPerCommit {
		partition := (c.commits*recordsPerCommit + i) % commitPartitions
		c.client.Produce(ctx, &kgo.Record{Partition: int32(partition), Value: commitValue}, outcome.Promise())
	}
	if err := errors.Join(c.client.Flush(ctx), outcome.Err()); err != nil {
		return err
	}
	c.commits++
	return c.client.EndTransaction(ctx, kgo.TryCommit)
}

// readCommitted fails unless a read_committed consumer gets that many records.
func readCommitted(ctx context.Context, addr, topic string, want int) error {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(ctx, rig.AdminTimeout)
	defer cancel()
	got := 0
	for got < want && err == nil {
		fetches := consumer.PollFetches(ctx)
		got, err = got+fetches.NumRecords(), fetches.Err()
	}
	if got != want {
		return errors.Join(fmt.Errorf("read %d records, and %d were committed", got, want), err)
	}
	return nil
}
