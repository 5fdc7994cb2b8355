package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/records"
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
	// A record takes from the budget at least its size over maxInflation, and leastRecordCost for its key's entry.
	maxInflation    = 64
	leastRecordCost = 32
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
		each := int(min(c.SampleBytes/(2*leastRecordCost), maxSampleRecords)) / partitions
		s := &sampler{
			inquiry: q,
			records: kafka.Offset(min(max(each, minPartitionRecords), maxPartitionRecords) / windows),
			bytes:   int32(min(max(c.SampleBytes/int64(partitions*windows), minFetchBytes), maxFetchBytes)),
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
			taken, after, size := s.fetch(ctx, t, p, next, allowance, wanted, sample)
			if after <= next {
				sample.Whole = false
				return sample
			}
			next = after
			wanted -= taken
			allowance -= size
		}
	}
	sample.Whole = sample.Whole && next >= end
	return sample
}

// fetch adds to a sample at most some committed records from an offset on. It returns how many, the offset after them,
// and the bytes that came. It holds no more than one inflated batch, since the console samples inside a broker.
func (s *sampler) fetch(
	ctx context.Context, t *Topic, p *Partition, from kafka.Offset, limit int32, most int, sample *Sample,
) (taken int, next kafka.Offset, size int32) {
	if !s.ready() {
		return 0, from, 0
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	log, what := records.Log{Topic: t.Name, TopicID: t.ID, Partition: p.Number, Leader: p.Leader}, "topic "+t.Name
	piece, err := records.Fetch(ctx, s.client, log, records.Committed, from, int(limit))
	if refusal, refused := errors.AsType[*kerr.Error](err); refused {
		s.ok(refusal.Code, what)
		return 0, from, 0
	} else if err != nil {
		s.fail(err, "")
		return 0, from, 0
	}
	s.ok(0, what)
	s.left.Add(-int64(piece.Bytes()))
	// What is cheap to fetch and dear to inflate or to keep costs the difference too.
	paid := int64(piece.Bytes())
	next, err = piece.Each(p.Log.Stable, func(r *records.Record) bool {
		if key := sample.Add(r.Key, r.Value == nil); key != nil {
			key.Offset = r.Offset
		}
		taken++
		paid -= max(int64(r.Size())/maxInflation, leastRecordCost)
		if paid >= 0 {
			return taken < most
		}
		left := s.left.Add(paid)
		paid = 0
		return taken < most && left > 0
	})
	if err != nil {
		s.ok(kerr.CorruptMessage.Code, what)
	}
	return taken, next, int32(piece.Bytes())
}
