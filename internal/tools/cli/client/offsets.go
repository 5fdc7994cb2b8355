package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/position"
	"github.com/partita-log/partita/internal/tools/records"
)

// Landmarks looks up, for each of the partitions, the offsets that at is
// measured from, apart from a group's commit. The end is where a consumer with
// these settings would stop. It waits for a leader that has failed to be replaced.
func (c *Conn) Landmarks(
	ctx context.Context, topic string, partitions []int32, at position.Position,
) (landmarks map[int32]position.Landmarks, err error) {
	action := fmt.Sprintf("read the offsets of topic %q", topic)
	err = c.Persist(ctx, action, func(ctx context.Context) (err error) {
		landmarks, err = c.listLandmarks(ctx, topic, partitions, at)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			return Final{c.Explain(action, err)}
		}
		return err
	})
	return landmarks, err
}

func (c *Conn) listLandmarks(
	ctx context.Context, topic string, partitions []int32, at position.Position,
) (map[int32]position.Landmarks, error) {
	starts, startErr := c.Admin.ListStartOffsets(ctx, topic)
	watermarks, watermarkErr := c.Admin.ListEndOffsets(ctx, topic)
	ends, endErr := watermarks, watermarkErr
	if c.Settings.Consumer.ReadCommitted {
		ends, endErr = c.Admin.ListCommittedOffsets(ctx, topic)
	}
	times, timeErr := ends, endErr
	if at.Kind == position.AtTime {
		times, timeErr = c.Admin.ListOffsetsAfterMilli(ctx, at.Time.UnixMilli(), topic)
	}

	landmarks := make(map[int32]position.Landmarks, len(partitions))
	for _, partition := range partitions {
		start, noStart := listed(starts, startErr, topic, partition)
		end, noEnd := listed(ends, endErr, topic, partition)
		watermark, noWatermark := listed(watermarks, watermarkErr, topic, partition)
		atTime, noTime := listed(times, timeErr, topic, partition)
		if err := cmp.Or(noStart, noEnd, noWatermark, noTime); err != nil {
			return nil, err
		}
		landmarks[partition] = position.Landmarks{Start: start, End: end, HighWatermark: watermark, AtTime: atTime}
	}
	return landmarks, nil
}

// listed picks one partition's offset. A failed request matters only if it left that partition out.
func listed(offsets kadm.ListedOffsets, requestErr error, topic string, partition int32) (kafka.Offset, error) {
	found, ok := offsets.Lookup(topic, partition)
	// For a time after the last record kadm asks again, for the end, and leaves -1 if that fails.
	if ok && (found.Offset >= 0 || found.Err != nil || requestErr == nil) {
		return kafka.Offset(found.Offset), found.Err
	}
	cause := cmp.Or(FirstCause(requestErr), offsets[topic][wholeTopic].Err, error(kerr.UnknownTopicOrPartition))
	return kafka.NoOffset, cause
}

// Isolation is the isolation level that these settings ask for.
func (s ConsumerSettings) Isolation() kgo.IsolationLevel {
	if s.ReadCommitted {
		return kgo.ReadCommitted()
	}
	return kgo.ReadUncommitted()
}

// SkipGaps returns the offset that a consumer at from reaches without being given a record: from itself if a record
// is next, and at least end if none is left below that. Compaction and aborted transactions leave such gaps.
func (c *Conn) SkipGaps(
	ctx context.Context, topic kadm.TopicDetail, partition int32, from, end kafka.Offset,
) (kafka.Offset, error) {
	return c.SkipWhile(ctx, topic, partition, from, end, func(*kgo.Record) bool { return false })
}

// SkipWhile is SkipGaps, but also passes over the batches whose records are all to be skipped.
func (c *Conn) SkipWhile(
	ctx context.Context, topic kadm.TopicDetail, partition int32, from, end kafka.Offset, skips func(*kgo.Record) bool,
) (kafka.Offset, error) {
	for from < end {
		next, err := c.fetchPastGap(ctx, topic, partition, from, end, skips)
		if err != nil || next <= from {
			return from, err
		}
		from = next
	}
	return from, nil
}

func (c *Conn) fetchPastGap(
	ctx context.Context, topic kadm.TopicDetail, partition int32, from, end kafka.Offset, skips func(*kgo.Record) bool,
) (kafka.Offset, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset = partition, int64(from)
	wanted.PartitionMaxBytes = 1 // the first batch comes whole, whatever the limit
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: topic.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
	}
	if c.Settings.Consumer.ReadCommitted {
		request.IsolationLevel = 1
	}
	leader := topic.Partitions[partition].Leader
	var answer *kmsg.FetchResponseTopicPartition // nil if the reply has none, as over a quota
	fetch := func() (empty bool, err error) {
		answer = nil
		reply, err := request.RequestWith(ctx, c.client.Broker(int(leader)))
		if err != nil || len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
			return false, err
		}
		answer = &reply.Topics[0].Partitions[0]
		return answer.ErrorCode == 0 && len(answer.RecordBatches) == 0, nil
	}
	empty, err := fetch()
	if empty {
		// At a gate, or while it reads its bucket, a partition answers like one with nothing left.
		if gated, err := c.mayBeGated(ctx, leader, topic.Topic); gated || err != nil {
			return from, err
		}
		log := records.Log{Topic: topic.Topic, Partition: partition, Leader: leader}
		err = records.AwaitBucket(ctx, c.client, log, from, fetch)
	}
	if errors.Is(err, records.ErrLoading) { // as far as anyone can tell, a record is next
		return from, nil
	}
	if err != nil || answer == nil {
		return from, err
	}
	return pastGap(answer, c.Settings.Consumer.Isolation(), from, end, skips)
}

func pastGap(
	answer *kmsg.FetchResponseTopicPartition, isolation kgo.IsolationLevel, from, end kafka.Offset,
	skips func(*kgo.Record) bool,
) (kafka.Offset, error) {
	options := kgo.ProcessFetchPartitionOpts{Offset: int64(from), IsolationLevel: isolation}
	fetched, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
	switch {
	case fetched.Err != nil || slices.ContainsFunc(fetched.Records, func(r *kgo.Record) bool { return !skips(r) }):
		return from, fetched.Err
	case len(answer.RecordBatches) == 0 && kafka.Offset(answer.LastStableOffset) >= end:
		return end, nil
	}
	return kafka.Offset(next), nil
}

// wholeTopic is the partition under which kadm lists the error of a topic.
const wholeTopic = -1
