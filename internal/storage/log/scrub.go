package log

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
)

// Scrub reads the batches from an offset on, and takes the log offline if one
// is damaged. It calls pace with the size of each, and stops if that returns false.
func (l *Log) Scrub(from kafka.Offset, pace func(bytes int) bool) error {
	more := true
	for restarts := 0; more; {
		l.mu.Lock()
		i, err := l.firstAbove(from), l.failure
		if err != nil || i == len(l.segments) {
			l.mu.Unlock()
			return err
		}
		v, last := l.view(l.segments[i], l.segments[i].Size), i == len(l.segments)-1
		l.mu.Unlock()

		end := v.End
		err = v.walkFrom(from, func(c *cursor) bool {
			more = c.check(l.checkEpoch(&c.Header)) && c.data() != nil && pace(c.Size)
			return more
		})
		err = l.conclude(&v, err)
		switch {
		case errors.Is(err, errMoved) && restarts < maxRestarts:
			restarts, more = restarts+1, true
		case errors.Is(err, errMoved): // its replacement has just been read by compaction
			return nil
		case err != nil || last:
			return err
		default:
			from = end
		}
	}
	return nil
}

// checkEpoch covers for the checksum, which leaves out the epoch.
// It leaves out the offset too, but a walk sees one that is out of order.
func (l *Log) checkEpoch(h *batch.Header) error {
	if epoch := l.EpochAt(h.End() - 1); epoch != kafka.NoEpoch && epoch != h.Epoch {
		return fmt.Errorf("the batch at offset %d has epoch %d, not %d", h.Base, h.Epoch, epoch)
	}
	return nil
}

// CheckHeaders checks what a follower cannot in the bytes of an extent from Copy,
// which end at or below next. It takes the log offline if they are damaged. No truncation may come between the two.
func (l *Log) CheckHeaders(e disk.Extent, data []byte, next kafka.Offset) error {
	for at := 0; at < len(data); {
		h, err := batch.ParseHeader(data[at:])
		switch {
		case err != nil:
		case h.End() > next: // to a follower it would look like a gap that compaction left
			err = fmt.Errorf("a batch with offset %d is out of order", h.Base)
		default:
			err = l.checkEpoch(&h)
		}
		if err != nil {
			return l.blameFile(e.Name, e.Position+int64(at), malformed{err})
		}
		at += h.Size
	}
	return nil
}

func (l *Log) blameFile(name string, position int64, cause error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, seg := range l.segments {
		if l.failure == nil && seg.name == name {
			return l.blame(seg, position, cause)
		}
	}
	return cmp.Or(l.failure, errMoved)
}
