package admin

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/kafka"
)

const (
	// A partition is read at several places, since a client with another hash may have written only some of it.
	windows             = 4
	maxPartitionRecords = 2000
	minPartitionRecords = 40
	maxSampleRecords    = 1 << 20
	minFetchBytes       = 4 << 10
	maxFetchBytes       = 256 << 10
	concurrentFetches   = 8
)

// sampler shares a budget among partitions.
type sampler struct {
	*inquiry
	records kafka.Offset // for each window
	bytes   int32        // for each window
	left    atomic.Int64 // bytes. A batch comes whole, so the fetches under way can overdraw it
}

func (c *collector) samples(ctx context.Context) {
	if c.SampleBytes <= 0 {
		c.addGap(Samples, Gap{Reason: "needs --sample"})
		return
	}
	hasRecords := func(p *Partition) bool { return p.Log != nil && p.Log.Stable > p.Log.Start }
	topics := slices.DeleteFunc(slices.Clone(c.topics), func(t *Topic) bool {
		return kafka.IsInternalTopic(t.Name) || t.Name == "__share_group_state"
	})
	partitions := 0
	for _, t := range topics {
		for _, p := range t.Partitions {
			if hasRecords(p) {
				partitions++
			} else if p.Log != nil {
				p.Sample = &Sample{Whole: true}
			}
		}
	}
	if partitions == 0 {
		return
	}
	var unread atomic.Int64
	c.inquire(kmsg.Fetch, func(q *inquiry) {
		s := &sampler{
			inquiry: q,
			records: kafka.Offset(min(max(maxSampleRecords/partitions, minPartitionRecords), maxPartitionRecords) /
				windows),
			bytes: int32(min(max(c.SampleBytes/int64(partitions*windows), minFetchBytes), maxFetchBytes)),
		}
		s.left.Store(c.SampleBytes)
		var readers errgroup.Group
		readers.SetLimit(concurrentFetches)
		for _, t := range topics {
			for _, p := range t.Partitions {
				if !hasRecords(p) {
					continue
				}
				readers.Go(func() error {
					if s.left.Load() <= 0 {
						unread.Add(1)
					} else {
						p.Sample = s.read(ctx, t, p)
					}
					return nil
				})
			}
		}
		_ = readers.Wait() // failures go to the inquiry
	}, Samples)
	if n := unread.Load(); n > 0 {
		reason := fmt.Sprintf(
			"the sample's budget ran out before %d of %d partitions (raise --sample-bytes, or narrow --topic)",
			n, partitions)
		c.addGap(Samples, Gap{Reason: reason, Partial: true})
	}
}

// read samples windows that are evenly spaced over the log, the last at its end.
func (s *sampler) read(ctx context.Context, t *Topic, p *Partition) *Sample {
	sample := &Sample{KeepKeys: s.KeepKeys, Whole: true}
	next, end := p.Log.Start, p.Log.Stable
	stride := max(end-next-s.records, 0) / (windows - 1)
	for window := range kafka.Offset(windows) {
		from := p.Log.Start + window*stride
		if window == windows-1 {
			from = end - s.records
		}
		if from > next {
			next, sample.Whole = from, false
		}
		// Compaction leaves gaps, so a window is a number of records and not of offsets.
		for wanted, allowance := int(s.records), s.bytes; wanted > 0 && allowance > 0 && next < end &&
			s.left.Load() > 0; {
			records, after, size := s.fetch(ctx, t, p, next, allowance)
			if after <= next {
				sample.Whole = false
				return sample
			}
			if len(records) > wanted {
				records, after = records[:wanted], kafka.Offset(records[wanted].Offset)
			}
			for _, record := range records {
				if key := sample.Add(record.Key, record.Value == nil); key != nil {
					key.Offset = kafka.Offset(record.Offset)
				}
			}
			next = after
			wanted -= len(records)
			allowance -= size
		}
	}
	sample.Whole = sample.Whole && next >= end
	return sample
}

// fetch returns committed records from an offset on, the offset after them, and the bytes that came.
func (s *sampler) fetch(
	ctx context.Context, t *Topic, p *Partition, from kafka.Offset, limit int32,
) ([]*kgo.Record, kafka.Offset, int32) {
	if !s.ready() {
		return nil, from, 0
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition = p.Number
	wanted.FetchOffset = int64(from)
	wanted.PartitionMaxBytes = limit
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MaxBytes = readCommitted, limit
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: t.Name, TopicID: t.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
	}
	reply, err := request.RequestWith(ctx, s.client.Broker(int(p.Leader)))
	what := "topic " + t.Name
	switch {
	case err != nil:
		s.fail(err, "")
		return nil, from, 0
	case len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1:
		s.ok(reply.ErrorCode, what)
		return nil, from, 0
	}
	answer := &reply.Topics[0].Partitions[0]
	if !s.ok(answer.ErrorCode, what) {
		return nil, from, 0
	}
	s.left.Add(-int64(len(answer.RecordBatches)))
	options := kgo.ProcessFetchPartitionOpts{Offset: int64(from), IsolationLevel: kgo.ReadCommitted()}
	fetched, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		s.ok(kerr.CorruptMessage.Code, what)
	}
	return fetched.Records, kafka.Offset(next), int32(len(answer.RecordBatches))
}
