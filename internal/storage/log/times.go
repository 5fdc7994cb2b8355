package log

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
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
		if v.maxTimestamp < t {
			return false, nil
		}
		index, err := v.between(from)
		for i := 0; i < index.Len() && err == nil && found == NotFound; i++ {
			if index.MaxTimestamp(i) < t {
				continue
			}
			err = v.walk(index.Slice(i, i+1), func(c *cursor) bool {
				return c.records(func(r *batch.Record) bool {
					if r.Timestamp >= t && r.Offset >= from {
						found = Found{r.Offset, r.Timestamp, c.Epoch}
					}
					return found == NotFound
				})
			})
		}
		return found != NotFound, err
	})
	return found, err
}

// FindNewest returns the first readable record that has the largest time.
func (l *Log) FindNewest() (Found, error) {
	newest := kafka.NoTimestamp
	err := l.eachReadable(func(v *view, from kafka.Offset) (bool, error) {
		if v.maxTimestamp <= newest {
			return false, nil
		}
		if v.file() == datafile.Object && v.base >= from { // which spares a request for each extent
			newest = v.maxTimestamp
			return false, nil
		}
		index, err := v.between(from)
		for i := 0; i < index.Len() && err == nil; i++ {
			switch one := index.Slice(i, i+1); {
			case one.IsEmpty(0) || one.MaxTimestamp(0) <= newest:
			case one.Base > from:
				newest = one.MaxTimestamp(0)
			default: // the log's start may lie within it, and the index also counts the deleted records
				err = v.walk(one, func(c *cursor) bool {
					return c.records(func(r *batch.Record) bool {
						if r.Offset >= from {
							newest = max(newest, r.Timestamp)
						}
						return true
					})
				})
			}
		}
		return false, err
	})
	if err != nil || newest == kafka.NoTimestamp {
		return NotFound, err
	}
	return l.FindTime(newest)
}
