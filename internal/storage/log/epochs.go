package log

import (
	"slices"
	"sort"

	"github.com/partita-log/partita/internal/kafka"
)

// epochStart is the first offset that a leader epoch wrote.
type epochStart struct {
	epoch  kafka.Epoch
	offset kafka.Offset
}

// epochs rises in both fields. An epoch that wrote nothing has no entry, so a leader change costs no write.
type epochs []epochStart

func (e epochs) with(epoch kafka.Epoch, offset kafka.Offset) epochs {
	if len(e) > 0 && e[len(e)-1].epoch >= epoch {
		return e
	}
	return append(e, epochStart{epoch, offset})
}

// last returns the epoch of the log's last batch, or NoEpoch.
func (e epochs) last() kafka.Epoch {
	if len(e) == 0 {
		return kafka.NoEpoch
	}
	return e[len(e)-1].epoch
}

// upTo returns how many epochs start at or below an offset.
func (e epochs) upTo(offset kafka.Offset) int {
	return sort.Search(len(e), func(i int) bool { return e[i].offset > offset })
}

// from forgets the epochs that ended at or below the log's new start.
func (e epochs) from(start kafka.Offset) epochs {
	if n := e.upTo(start); n > 0 {
		e = slices.Delete(e, 0, n-1)
		e[0].offset = start
	}
	return e
}

// EpochAt returns the epoch that wrote an offset, or NoEpoch if the log does not hold it.
func (l *Log) EpochAt(offset kafka.Offset) kafka.Epoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochAt(offset)
}

func (l *Log) epochAt(offset kafka.Offset) kafka.Epoch {
	if n := l.epochs.upTo(offset); n > 0 && offset < l.End {
		return l.epochs[n-1].epoch
	}
	return kafka.NoEpoch
}

// EpochEnd returns the latest epoch up to the given one that the log knows, or
// the given one if it knows none, and the offset where later epochs begin (KIP-101, KIP-279).
func (l *Log) EpochEnd(epoch kafka.Epoch) (kafka.Epoch, kafka.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := sort.Search(len(l.epochs), func(i int) bool { return l.epochs[i].epoch > epoch })
	if n > 0 {
		epoch = l.epochs[n-1].epoch
	}
	if n == len(l.epochs) {
		return epoch, l.End
	}
	return epoch, l.epochs[n].offset
}
