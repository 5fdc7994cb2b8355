package client

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/position"
)

// Landmarks looks up, for each of the partitions, the offsets that at is
// measured from, apart from a group's commit. The end is where a consumer with
// these settings would stop.
func (c *Conn) Landmarks(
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
			return nil, c.Explain(fmt.Sprintf("read the offsets of topic %q, partition %d", topic, partition), err)
		}
		landmarks[partition] = position.Landmarks{Start: start, End: end, HighWatermark: watermark, AtTime: atTime}
	}
	return landmarks, nil
}

// listed picks one partition's offset. A failed request matters only if it left that partition out.
func listed(offsets kadm.ListedOffsets, requestErr error, topic string, partition int32) (kafka.Offset, error) {
	found, ok := offsets.Lookup(topic, partition)
	if !ok {
		return kafka.NoOffset, cmp.Or(requestErr, error(kerr.LeaderNotAvailable))
	}
	return kafka.Offset(found.Offset), found.Err
}

// Isolation is the isolation level that these settings ask for.
func (s ConsumerSettings) Isolation() kgo.IsolationLevel {
	if s.ReadCommitted {
		return kgo.ReadCommitted()
	}
	return kgo.ReadUncommitted()
}

// SkipGap returns the offset that a consumer at from reaches without being
// given a record, looking one batch ahead: from itself if a record is next, and
// end if nothing is. Compaction and aborted transactions leave such gaps.
func (c *Conn) SkipGap(
	ctx context.Context, topic kadm.TopicDetail, partition int32, from, end kafka.Offset,
) (kafka.Offset, error) {
	// While a growth caps a partition, it answers like one with nothing left.
	leader := topic.Partitions[partition].Leader
	before, err := c.capsOn(ctx, leader, topic.Topic)
	if err != nil || before.inForce {
		return from, err
	}
	next, err := c.fetchPastGap(ctx, topic, partition, from, end)
	if err != nil || next == from {
		return from, err
	}
	after, err := c.capsOn(ctx, leader, topic.Topic)
	if err != nil || after != before {
		return from, err
	}
	return next, nil
}

// caps differs from an earlier one if a topic has been capped in between.
type caps struct {
	inForce bool
	reopens int
}

func (c *Conn) capsOn(ctx context.Context, broker int32, topic string) (caps, error) {
	var found caps
	partita, err := c.hasSetting(ctx, broker, config.VersionName)
	if err != nil || !partita {
		return found, err
	}
	topics, err := admin.Growths(ctx, c.RequestOwn, broker, topic)
	for _, described := range topics {
		for _, growth := range described.Growths {
			found.inForce = found.inForce || growth.CappedUntil != nil
			found.reopens += growth.Reopens
		}
	}
	return found, err
}

func (c *Conn) fetchPastGap(
	ctx context.Context, topic kadm.TopicDetail, partition int32, from, end kafka.Offset,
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
	reply, err := request.RequestWith(ctx, c.client.Broker(int(topic.Partitions[partition].Leader)))
	if err != nil || len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return from, err
	}
	return pastGap(&reply.Topics[0].Partitions[0], c.Settings.Consumer.Isolation(), from, end)
}

func pastGap(
	answer *kmsg.FetchResponseTopicPartition, isolation kgo.IsolationLevel, from, end kafka.Offset,
) (kafka.Offset, error) {
	options := kgo.ProcessFetchPartitionOpts{Offset: int64(from), IsolationLevel: isolation}
	fetched, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
	switch {
	case fetched.Err != nil || len(fetched.Records) > 0:
		return from, fetched.Err
	case len(answer.RecordBatches) == 0 && kafka.Offset(answer.LastStableOffset) >= end:
		return end, nil
	}
	return kafka.Offset(next), nil
}
