package replica

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/log"
)

// Read finds the batches that answer a consumer's query. All lie below the high watermark.
func (p *Partition) Read(epoch kafka.Epoch, q log.Query) (log.Slice, error) {
	if asleep, ok := p.peek(epoch); ok && hasNothingFor(&asleep.Summary, q) {
		return emptySlice(&asleep.Summary, q), nil
	}
	a, l, err := p.acquireLeaderLog(epoch)
	if err != nil {
		return log.Slice{}, err
	}
	if q.Waits {
		a.releaseRole()
		defer a.endScan()
	} else {
		defer a.releaseLog()
	}
	slice, err := l.Records().Read(q)
	return slice, a.kafkaError(err)
}

// hasNothingFor reports whether the bounds are the whole answer: the consumer is at the end, or its reply is full.
func hasNothingFor(s *log.Summary, q log.Query) bool {
	//rule:sleep-open-transaction-wakes
	if s.InTransaction { // the summary lacks the last stable offset
		return false
	}
	full := q.MaxBytes < batch.HeaderBytes && !q.AtLeastOne
	return q.Offset == s.End || full && s.Start <= q.Offset && q.Offset < s.End
}

// emptySlice answers a query for which a settled log hasNothingFor.
func emptySlice(s *log.Summary, q log.Query) log.Slice {
	return log.Slice{Bounds: s.Bounds, Next: q.Offset, Stable: s.HighWatermark}
}

// Lookup is a question that ListOffsets asks: a time, or one of the values below.
type Lookup kafka.Timestamp

// The lookups that are not a time, by their numbers in the protocol.
const (
	Latest   Lookup = -1
	Earliest Lookup = -2
	Newest   Lookup = -3 // the record with the largest time

	EarliestLocal         Lookup = -4
	LatestTiered          Lookup = -5
	EarliestPendingUpload Lookup = -6
)

// Find answers a lookup of ListOffsets among the records that consumers may read.
func (p *Partition) Find(epoch kafka.Epoch, lookup Lookup) (log.Found, error) {
	if asleep, ok := p.peek(epoch); ok && (lookup == Earliest || lookup == Latest) {
		return asleep.find(lookup), nil
	}
	a, l, err := p.acquireLeaderLog(epoch)
	if err != nil {
		return log.NotFound, err
	}
	records := l.Records()
	found := log.Found{Timestamp: kafka.NoTimestamp, Epoch: a.state.LeaderEpoch}
	bounds, err := records.Bounds()
	switch {
	case err != nil:
	case lookup == Earliest:
		found = a.foundAt(records, bounds.Start)
	case lookup == EarliestLocal:
		found = a.foundAt(records, records.LocalStart())
	case lookup == LatestTiered || lookup == EarliestPendingUpload:
		found, err = a.findTiered(l, lookup)
		//rule:kip207-no-lower-latest-offset
	case bounds.HighWatermark < a.epochStart():
		// An earlier leader may have shown a higher high watermark, and offsets must not seem to go back (KIP-207).
		err = kerr.OffsetNotAvailable
	case lookup == Latest:
		found.Offset = bounds.HighWatermark
	}
	a.releaseRole() // a search may wait for the bucket
	defer a.endScan()
	switch {
	case err != nil:
	case lookup == Newest:
		found, err = records.FindNewest()
	case lookup >= 0:
		found, err = records.FindTime(kafka.Timestamp(lookup))
	}
	if err != nil {
		return log.NotFound, a.kafkaError(err)
	}
	return found, nil
}

// foundAt describes an offset by the epoch that wrote it, or will. The caller leads.
func (p *awakePartition) foundAt(records log.Reader, offset kafka.Offset) log.Found {
	found := log.Found{Offset: offset, Timestamp: kafka.NoTimestamp, Epoch: records.EpochAt(offset)}
	if found.Epoch == kafka.NoEpoch {
		found.Epoch = p.state.LeaderEpoch
	}
	return found
}

// find answers Earliest or Latest.
func (s *sleepingLeader) find(lookup Lookup) log.Found {
	if lookup == Earliest && s.Start < s.End && s.FirstEpoch != kafka.NoEpoch {
		return log.Found{Offset: s.Start, Timestamp: kafka.NoTimestamp, Epoch: s.FirstEpoch}
	}
	found := log.Found{Offset: s.HighWatermark, Timestamp: kafka.NoTimestamp, Epoch: s.epoch}
	if lookup == Earliest {
		found.Offset = s.Start
	}
	return found
}

func (p *awakePartition) epochStart() kafka.Offset {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.asLeader.epochStart
}

// EpochEnd answers OffsetForLeaderEpoch, by which a consumer detects log truncation (KIP-320). It returns the latest
// epoch up to the one asked for, and where the epochs after that begin.
func (p *Partition) EpochEnd(epoch, asked kafka.Epoch) (kafka.Epoch, kafka.Offset, error) {
	if asleep, ok := p.peek(epoch); ok && asked != kafka.NoEpoch && asked >= asleep.LastEpoch && asked <= asleep.epoch {
		if asked == asleep.epoch || asleep.LastEpoch == kafka.NoEpoch {
			return asked, asleep.End, nil
		}
		return asleep.LastEpoch, asleep.End, nil
	}
	a, l, err := p.acquireLeaderLog(epoch)
	if err != nil {
		return kafka.NoEpoch, kafka.NoOffset, err
	}
	defer a.releaseLog()
	if _, err := l.Records().Bounds(); err != nil || asked == kafka.NoEpoch || asked > a.state.LeaderEpoch {
		return kafka.NoEpoch, kafka.NoOffset, a.kafkaError(err)
	}
	found, end := l.Records().EpochEnd(asked)
	if asked == a.state.LeaderEpoch { // which the log knows only once it has written something
		found = asked
	}
	return found, end, nil
}

// End returns the required offset at which all that the log holds now is below the high watermark.
func (p *Partition) End(epoch kafka.Epoch) (RequiredOffset, error) {
	a, l, err := p.acquireLeaderLog(epoch)
	if err != nil {
		return RequiredOffset{}, err
	}
	defer a.releaseLog()
	bounds, err := l.Records().Bounds()
	return a.require(bounds.End, Replicated), a.kafkaError(err)
}

// Scan visits every record below the high watermark, until visit fails. It is long
// work, so it does not hold up a change of role, but fails if there was one.
// It fails with ErrHealing at damage that may yet be healed, and passes over any other.
func (p *Partition) Scan(epoch kafka.Epoch, visit func(*batch.Record) error) error {
	a, l, err := p.acquireLeaderLog(epoch)
	if err != nil {
		return err
	}
	a.releaseRole()
	defer a.endScan()
	var stopped error
	err = l.Records().ScanAround(func(r *batch.Record) bool {
		stopped = visit(r)
		return stopped == nil
	}, a.skipsInScan)
	switch {
	case errors.As(err, new(*log.Damage)):
		return ErrHealing
	case err != nil:
		return a.kafkaError(err)
	case stopped != nil:
		return stopped
	}
	_, err = p.End(epoch)
	return err
}
