package log

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// Found is a record that was looked up by time.
type Found struct {
	Offset    kafka.Offset
	Timestamp kafka.Timestamp
	Epoch     kafka.Epoch
}

// NotFound is the answer when no record fits.
var NotFound = Found{kafka.NoOffset, kafka.NoTimestamp, kafka.NoEpoch}

// FindTime returns the first readable record whose time is at or after t.
func (l *Log) FindTime(t kafka.Timestamp) (Found, error) {
	found := NotFound
	err := l.eachReadable(func(v *view, from kafka.Offset) (bool, error) {
		if v.MaxTimestamp < t {
			return false, nil
		}
		entry := v.lookup(func(e indexEntry) bool { return e.MaxBefore < t || e.Offset <= from })
		err := v.walk(entry.Position, func(c *cursor) bool {
			if c.MaxTimestamp < t || c.End() <= from {
				return true
			}
			return c.records(func(r *batch.Record) bool {
				if r.Timestamp >= t && r.Offset >= from {
					found = Found{r.Offset, r.Timestamp, c.Epoch}
				}
				return found == NotFound
			}) && found == NotFound
		})
		return found != NotFound, err
	})
	return found, err
}

// FindNewest returns the first readable record that has the largest time.
func (l *Log) FindNewest() (Found, error) {
	newest := kafka.NoTimestamp
	err := l.eachReadable(func(v *view, from kafka.Offset) (bool, error) {
		if v.MaxTimestamp <= newest {
			return false, nil
		}
		visit := func(c *cursor) bool {
			if c.MaxTimestamp <= newest {
				return true
			}
			return c.records(func(r *batch.Record) bool {
				if r.Offset >= from {
					newest = max(newest, r.Timestamp)
				}
				return true
			})
		}
		if from > v.ID.Base || v.HasEmpty { // the index also counts the deleted records
			return false, v.walkFrom(from, visit)
		}
		entry := v.lookup(func(indexEntry) bool { return true })
		newest = max(newest, entry.MaxBefore)
		return false, v.walk(entry.Position, visit)
	})
	if err != nil || newest == kafka.NoTimestamp {
		return NotFound, err
	}
	return l.FindTime(newest)
}
