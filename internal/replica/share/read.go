package share

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/replica/share/inflight"
	"github.com/partita-log/partita/internal/storage/log"
)

// reading is what a log has for some wanted offsets.
type reading struct {
	inflight.Found
	stored   log.Batches
	logStart kafka.Offset
	more     bool // the log has records beyond it
	misfit   bool // the first of them is too large for the reply
}

// read goes by the log's index where it can, and leaves the batches in their files until the reply is written.
func (p *partition) read(wanted inflight.Range, maxBytes int, leads, committed bool) (reading, error) {
	slice, err := p.replica.Read(p.leaderEpoch, log.Query{
		Offset: wanted.From, Until: wanted.To, MaxBytes: maxBytes, AtLeastOne: leads, Committed: committed,
		Memo: &p.memo,
	})
	r := reading{stored: slice.Batches, logStart: slice.Start}
	r.Range = inflight.Range{From: wanted.From, To: wanted.From}
	switch {
	case errors.Is(err, kerr.OffsetOutOfRange): // a group that is beyond the end waits for the log to get there
		r.more = wanted.From < slice.Start
		return r, nil
	case errors.Is(err, kerr.FencedLeaderEpoch):
		return r, kerr.NotLeaderForPartition
	case err != nil:
		return r, err
	}
	r.To = slice.Next
	r.misfit = slice.Length == 0 && !leads && !slice.Loading && slice.Next < slice.Ceiling(committed)
	r.more = r.misfit || slice.Length > 0 && slice.Next < slice.Ceiling(committed)
	r.Batches, err = deliverable(&slice, p.topic.Compacts())
	if err != nil {
		return r, kafka.Errorf(kerr.KafkaStorageError, "%v", err)
	}
	return r, nil
}

// deliverable returns the offsets of each batch that has records and was not aborted. As in Kafka, transaction markers
// and the gaps inside a batch are delivered, and the member acknowledges them as gaps.
//
// The index tells neither where a batch begins after a gap nor whose it is, so a batch is read if either may matter.
// A gap that is overlooked costs the member no more offsets than it gets bytes.
func deliverable(slice *log.Slice, compacts bool) ([]inflight.Range, error) {
	isDoubtful := func(s log.Span) bool {
		mayFollowGap := s.To-s.From > 1 && (compacts || int64(s.To-s.From) > int64(s.Size))
		return !s.Empty && (mayFollowGap || len(slice.Aborted) > 0)
	}
	doubtful := slice.Select(isDoubtful)
	headers, err := doubtful.Headers()
	if err != nil {
		return nil, err
	}
	var batches []inflight.Range
	for s := range slice.Spans() {
		switch {
		case isDoubtful(s):
			if h := &headers[0]; !isAborted(h, slice.Aborted) {
				batches = append(batches, inflight.Range{From: h.Base, To: s.To})
			}
			headers = headers[1:]
		case !s.Empty:
			batches = append(batches, inflight.Range{From: s.From, To: s.To})
		}
	}
	return batches, nil
}

func isAborted(h *batch.Header, aborts []log.Abort) bool {
	return h.Attributes.Has(batch.Transactional) && slices.ContainsFunc(aborts, func(a log.Abort) bool {
		return a.Producer == h.Producer && a.First <= h.Base && h.Base < a.Marker
	})
}

// batchesOf returns the batches that have records of some deliveries.
func (r *reading) batchesOf(deliveries []inflight.Delivery) log.Batches {
	return r.stored.Select(func(s log.Span) bool {
		for len(deliveries) > 0 && deliveries[0].To <= s.From {
			deliveries = deliveries[1:]
		}
		return len(deliveries) > 0 && deliveries[0].From < s.To
	})
}
