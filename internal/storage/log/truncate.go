package log

import (
	"errors"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
)

var errHalfTruncated = errors.New("a truncation of the log failed halfway; restart the broker to finish it")

// TruncationEpoch counts the truncations that a log has had. Within one, an offset always means the same record.
type TruncationEpoch uint32

// TruncationEpoch returns how many truncations the log has had.
func (l *Log) TruncationEpoch() TruncationEpoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.truncationEpoch
}

// PlanTruncation returns where the log would end without the batch that holds an offset and all later ones, and false
// if there are none. The log must not grow until Truncate has been called.
func (l *Log) PlanTruncation(offset kafka.Offset) (end kafka.Offset, needed bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil || offset >= l.End {
		return 0, false, l.failure
	}
	if l.isOffloaded() && offset < l.HighWatermark { // its producers could not be told again from what would be left
		return 0, true, nil
	}
	end = max(offset, 0)
	i := l.firstAbove(end)
	if i == len(l.extents) || l.extents[i].base >= end {
		return end, true, nil
	}
	e := &l.extents[i]
	switch index, err := e.index(l.host.Reader()); {
	case err == nil:
		return index.Slice(index.FirstAbove(end), index.Len()).Base, true, nil
	case datafile.IsDamage(err): // nobody knows where its batches end
		return e.base, true, nil
	default:
		return 0, false, err
	}
}

// Truncate applies a planned truncation, whose record is durable and ends at a position of the journal. After an error
// the log takes no more snapshots, and only replay can finish the truncation.
func (l *Log) Truncate(end kafka.Offset, record datafile.Position, now kafka.Timestamp) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applied = record
	l.truncationEpoch++
	err := l.truncate(min(end, l.End), now)
	if err != nil {
		l.failure = errHalfTruncated
	}
	l.checkBounds()
	return err
}

func (l *Log) truncate(end kafka.Offset, now kafka.Timestamp) error {
	if err := l.dropAbove(end); err != nil {
		return err
	}
	l.segment = activeSegment{}
	l.End = end
	l.Start = min(l.Start, end)
	l.splice(0, l.firstAbove(l.Start))
	l.offloadedTo = min(l.offloadedTo, end)
	l.cleanedTo = min(l.cleanedTo, end)
	l.unmarkedTo = min(l.unmarkedTo, end)
	l.forgottenTo = min(l.forgottenTo, end)
	l.epochs = l.epochs[:l.epochs.upTo(end-1)]
	if end >= l.HighWatermark {
		return l.retrack(now)
	}

	// The stored producer state includes batches that are gone.
	l.HighWatermark = end
	l.pending = pending{}
	l.producers = nil
	l.open = nil
	l.aborts.truncate(end)
	return l.eachHeader(0, func(*Damage) {}, func(b placed) bool {
		l.settle(&b, now)
		return true
	})
}

// dropAbove takes the batches that end above an offset out of the list.
func (l *Log) dropAbove(end kafka.Offset) error {
	i := l.firstAbove(end)
	var kept []extent
	if i < len(l.extents) && l.extents[i].base < end {
		e := l.extents[i]
		switch index, err := e.index(l.host.Reader()); {
		case datafile.IsDamage(err):
			e.end = end
			kept = append(kept, e)
		case err != nil:
			return err
		case index.FirstAbove(end) > 0:
			kept = append(kept, e.part(index, 0, index.FirstAbove(end)))
		}
	}
	l.splice(i, len(l.extents), kept...)
	return nil
}
