package fetch

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/storage/log"
)

// entry is one partition of a session: Kafka's CachedPartition.
type entry struct {
	Position
	session   *session
	partition *replica.Partition // nil until it is found, and after an error
	turn      uint64             // the lowest is served first
	told      offsets            // as the consumer last heard them
	looking   bool               // it is in the session's looking
	forgotten bool               // it has left the session's entries, but may still be in its lists
	changed   bool               // it is in the session's changed; guarded by the session's lock
}

// offsets are what every reply says of a partition.
type offsets struct{ start, stable, highWatermark kafka.Offset }

// untold differs from the offsets of any log.
var untold = offsets{kafka.NoOffset, kafka.NoOffset, kafka.NoOffset}

func (r *Result) offsets() offsets { return offsets{r.Start, r.Stable, r.HighWatermark} }

// Changed implements replica.Watcher.
func (e *entry) Changed() {
	s := e.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if !e.changed {
		e.changed = true
		s.changed = append(s.changed, e)
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

func (e *entry) hasNews(r *Result) bool {
	return r.isUrgent() || r.Length > 0 || r.offsets() != e.told
}

func (e *entry) read(q log.Query) Result {
	r := Result{Key: e.Key}
	r.Err = e.attach()
	if r.Err != nil {
		return r
	}
	r.Source = e.partition
	r.Divergence, r.Err = e.divergence()
	if r.Divergence != nil {
		q = log.Query{Offset: min(e.Offset, r.Divergence.End)} // for the bounds alone
	}
	if r.Err == nil {
		r.Slice, r.Err = e.partition.Read(e.Epoch, q)
	}
	if r.Err != nil {
		r.Divergence = nil
		e.detach() // the name may come to mean another partition
	}
	return r
}

// divergence detects log truncation under a consumer. It returns nil if the log has all that the consumer has read.
func (e *entry) divergence() (*Divergence, error) {
	if e.LastEpoch == kafka.NoEpoch {
		return nil, nil
	}
	switch epoch, end, err := e.partition.EpochEnd(e.Epoch, e.LastEpoch); {
	case err != nil:
		return nil, err
	case end == kafka.NoOffset:
		return nil, kerr.OffsetOutOfRange
	case epoch < e.LastEpoch || end < e.Offset:
		return &Divergence{Epoch: epoch, End: end}, nil
	}
	return nil, nil
}

// isUrgent reports whether the consumer must act on the result before it can read on.
func (r *Result) isUrgent() bool { return r.Err != nil || r.Divergence != nil }

func (e *entry) attach() error {
	if e.partition != nil {
		return nil
	}
	topic, err := e.topic()
	if err == nil {
		e.partition, err = topic.Partition(e.Partition)
	}
	if err == nil && e.session.watching {
		e.partition.Watch(e)
	}
	return err
}

func (e *entry) detach() {
	if e.partition != nil && e.session.watching {
		e.partition.Unwatch(e)
	}
	e.partition = nil
}
