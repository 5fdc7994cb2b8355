package log

import (
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/kafka"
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
		start := l.Start
		l.mu.Unlock()

		end := v.End
		err = v.walkFrom(from, func(c *cursor) bool {
			// The checksum leaves out the offset and the epoch. The walk sees an offset that is out of order.
			if epoch := l.EpochAt(c.Base); c.Base >= start && epoch != kafka.NoEpoch && epoch != c.Epoch {
				return c.check(fmt.Errorf("the batch at offset %d has epoch %d, not %d", c.Base, c.Epoch, epoch))
			}
			more = c.data() != nil && pace(c.Size)
			return more
		})
		switch err = l.conclude(&v, err); {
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
