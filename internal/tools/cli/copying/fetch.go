package copying

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/records"
)

// isolation is a fetch's level.
type isolation int8

const (
	readUncommitted isolation = iota
	readCommitted
)

const (
	// A scan's fetches begin small, since many stop at the first few records.
	firstScanBytes, mostScanBytes = 64 << 10, 4 << 20
	concurrentScans               = 8
)

// piece is what one fetch asks of a partition, and gets.
type piece struct {
	partition int
	from      kafka.Offset
	maxBytes  int

	// deleted counts the offsets by which from has been raised, because the log no longer has them.
	deleted int64
	stable  kafka.Offset
	batches []byte
	aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction
}

// fetch fills the pieces without waiting for records. The first ones of each leader are served first, and get at
// least one batch. Any may come back empty.
func (t *topic) fetch(ctx context.Context, level isolation, pieces []*piece, maxBytes int) error {
	return t.persist(ctx, "read", func(ctx context.Context) error {
		grouped, err := byLeader(t, pieces, func(p *piece) int { return p.partition })
		if err != nil {
			return err
		}
		var leaders errgroup.Group
		for leader, own := range grouped {
			leaders.Go(func() error { return t.fetchFrom(ctx, level, leader, own, maxBytes/len(grouped)) })
		}
		return leaders.Wait()
	})
}

func (t *topic) fetchFrom(ctx context.Context, level isolation, leader int32, pieces []*piece, maxBytes int) error {
	asked, byPartition := kmsg.FetchRequestTopic{Topic: t.name, TopicID: t.id}, map[int32]*piece{}
	for _, p := range pieces {
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition = int32(p.partition)
		wanted.FetchOffset = int64(p.from)
		wanted.PartitionMaxBytes = int32(p.maxBytes)
		asked.Partitions, byPartition[wanted.Partition] = append(asked.Partitions, wanted), p
	}
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MaxBytes = int8(level), int32(max(maxBytes, 1))
	request.Topics = []kmsg.FetchRequestTopic{asked}
	reply, err := request.RequestWith(ctx, t.client.Broker(int(leader)))
	if err != nil {
		return err
	}
	err = kerr.ErrorForCode(reply.ErrorCode)
	var outside []*piece
	for _, answered := range reply.Topics {
		for _, answer := range answered.Partitions {
			switch p := byPartition[answer.Partition]; {
			case p == nil:
			case answer.ErrorCode == kerr.OffsetOutOfRange.Code:
				outside = append(outside, p)
			default:
				err = cmp.Or(err, kerr.ErrorForCode(answer.ErrorCode))
				p.stable = kafka.Offset(answer.LastStableOffset)
				p.batches, p.aborted = answer.RecordBatches, answer.AbortedTransactions
			}
		}
	}
	if err != nil || len(outside) == 0 {
		return err
	}
	return t.skipDeleted(ctx, outside)
}

func (t *topic) skipDeleted(ctx context.Context, pieces []*piece) error {
	starts, err := t.starts(ctx)
	if err != nil {
		return client.Final{Err: err}
	}
	for _, p := range pieces {
		start := starts.at(p.partition)
		if start <= p.from && p.partition < len(starts) {
			return client.Final{Err: fmt.Errorf(
				"partition %d of topic %q has lost records that were copied, and ends below "+
					"offset %d; delete the new topic, and begin again", p.partition, t.name, p.from)}
		}
		p.deleted += int64(max(start-p.from, 0))
		p.from = max(start, p.from)
		p.batches = nil
	}
	return nil
}

// each visits the piece's committed records below an offset, and returns the offset that it has reached.
// It asks more before each batch that has some.
func (p *piece) each(
	until kafka.Offset, more func(*batch.Header) bool, visit func(*batch.Record),
) (kafka.Offset, error) {
	next, aborts := p.from, records.NewAborts(p.aborted)
	for rest := p.batches; len(rest) >= batch.HeaderBytes && next < until; {
		h, err := batch.ParseHeader(rest)
		if err != nil && !batch.HasMagic(rest) {
			return next, errors.New("its records have the format of Kafka 0.10 or earlier")
		} else if err != nil || h.Size > len(rest) { // a reply may end with a part of a batch
			return next, err
		}
		data := rest[:h.Size]
		rest = rest[h.Size:]
		err = batch.Verify(data)
		if err == nil && !aborts.Covers(&h, data) && !h.Attributes.Has(batch.Control) && h.Count > 0 {
			if !more(&h) {
				return next, nil
			}
			err = batch.Each(&h, data, func(r *batch.Record) bool {
				if r.Offset >= next && r.Offset < until {
					visit(r)
				}
				return r.Offset < until
			})
		}
		if err != nil {
			return next, err
		}
		next = max(next, min(h.End(), until))
	}
	return next, nil
}

func (t *topic) unreadable(partition int, at kafka.Offset, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot read topic %q, partition %d, from offset %d: %w", t.name, partition, at, err)
}

// scan visits a partition's committed records in a range of stable offsets, until visit returns false.
func (t *topic) scan(
	ctx context.Context, partition int, from, until kafka.Offset, visit func(*batch.Record) bool,
) error {
	return t.scanAt(ctx, readCommitted, partition, from, until, visit)
}

func (t *topic) scanAt(
	ctx context.Context, level isolation, partition int, from, until kafka.Offset, visit func(*batch.Record) bool,
) error {
	going, movedAt := true, time.Now()
	for size := firstScanBytes; going && from < until && partition < t.count(); size = min(4*size, mostScanBytes) {
		p := &piece{partition: partition, from: from, maxBytes: size}
		if err := t.fetch(ctx, level, []*piece{p}, size); err != nil {
			return err
		}
		next, err := p.each(until, func(*batch.Header) bool { return going }, func(r *batch.Record) {
			going = going && visit(r)
		})
		switch {
		case err != nil:
			return t.unreadable(partition, next, err)
		case next > from:
			from, movedAt = next, time.Now()
		case going && time.Since(movedAt) > t.conn.Settings.Timeout:
			return t.unreadable(partition, from, errSilent)
		case going:
			clock.Sleep(ctx, client.RetryInterval)
		}
	}
	return nil
}

var errSilent = errors.New("its leader returns no records there; run this again later, or raise --timeout")

// inParallel runs a job for each of some partitions, a few at a time.
func inParallel(ctx context.Context, count int, job func(ctx context.Context, partition int) error) error {
	jobs, ctx := errgroup.WithContext(ctx)
	jobs.SetLimit(concurrentScans)
	for partition := range count {
		jobs.Go(func() error { return job(ctx, partition) })
	}
	return jobs.Wait()
}
