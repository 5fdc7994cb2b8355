package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// partitionsPerCreate is the most that Kafka creates in one request.
const partitionsPerCreate = 10_000

// Fleet is a set of equal topics, whose partitions all hold the same number of records.
type Fleet struct {
	addr     string
	topics   []string
	perTopic int
	written  int64 // records in each partition
	// producer lives through the broker's restarts, so its sequence numbers must survive them too.
	producer *kgo.Client
}

// NewFleet creates nothing yet.
func NewFleet(addr string, topics, perTopic int) (*Fleet, error) {
	producer, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedRecords(topics*perTopic), kgo.ManualFlushing(), kgo.StopProducerOnDataLossDetected(),
		kgo.MetadataMinAge(PollInterval))
	if err != nil {
		return nil, err
	}
	f := &Fleet{addr: addr, perTopic: perTopic, producer: producer}
	for i := range topics {
		f.topics = append(f.topics, fmt.Sprintf("many-%d", i))
	}
	return f, nil
}

// Close disconnects.
func (f *Fleet) Close() { f.producer.Close() }

// Create makes the topics.
func (f *Fleet) Create(ctx context.Context) error {
	for names := range slices.Chunk(f.topics, max(1, partitionsPerCreate/f.perTopic)) {
		created, err := kadm.NewClient(f.producer).CreateTopics(ctx, int32(f.perTopic), 1, nil, names...)
		if err != nil {
			return err
		}
		for _, topic := range created {
			if topic.Err != nil {
				return fmt.Errorf("topic %s: %w %s", topic.Topic, topic.Err, topic.ErrMessage)
			}
		}
	}
	return nil
}

// Write adds one record to every partition.
func (f *Fleet) Write(ctx context.Context) error {
	outcome := kgo.AbortingFirstErrPromise(f.producer)
	for _, topic := range f.topics {
		for partition := range int32(f.perTopic) {
			value := valueAt(place{topic, partition}, f.written)
			f.producer.Produce(ctx, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)},
				outcome.Promise())
		}
	}
	if err := f.producer.Flush(ctx); err != nil {
		return err
	}
	f.written++
	return outcome.Err()
}

// Read fails unless every partition holds exactly what was written.
func (f *Fleet) Read(ctx context.Context) error {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(f.addr), kgo.MetadataMinAge(PollInterval))
	if err != nil {
		return err
	}
	defer consumer.Close()
	count := newTally(f.topics, f.perTopic, f.written)
	// Asking for the ends first shows a loss at once, where a consumer would wait.
	ends, err := kadm.NewClient(consumer).ListEndOffsets(ctx, f.topics...)
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	if err := count.checkEnds(ends); err != nil {
		return err
	}
	consumer.AddConsumeTopics(f.topics...)
	for count.missing > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("with %d records unread: %w", count.missing, err)
		}
		for record := range fetches.RecordsAll() {
			if err := count.add(record); err != nil {
				return err
			}
		}
	}
	return nil
}

// Commit gives each topic a group with a commit on every partition.
func (f *Fleet) Commit(ctx context.Context) error {
	for _, topic := range f.topics {
		var commits kadm.Offsets
		for partition := range int32(f.perTopic) {
			commits.AddOffset(topic, partition, 0, -1)
		}
		if err := kadm.NewClient(f.producer).CommitAllOffsets(ctx, topic+"-readers", commits); err != nil {
			return err
		}
	}
	return nil
}
