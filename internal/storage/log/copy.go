package log

import (
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// ErrOverlap means that copied batches do not follow the log's end.
var ErrOverlap = errors.New("the batches start below the log's end")

// Tail is how a log ends, which is what two replicas compare.
type Tail struct {
	Bounds
	Epoch kafka.Epoch // of the last batch, or NoEpoch
	Keyed bool        // some record has had a key
}

// Tail describes the log's end.
func (l *Log) Tail() (Tail, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Tail{Bounds: l.head.Bounds, Epoch: l.epochs.last(), Keyed: l.keyed}, l.failure
}

// Copier reads a log for a follower: every batch, also above the high watermark.
type Copier struct {
	Next kafka.Offset // the follower has the batches below it
}

// Copy finds up to maxBytes of batches from c.Next on, or the first if that is
// larger, and moves c past them. If the log no longer holds c.Next, it returns
// ErrOutOfRange and moves c to where the follower must start again. If only the archive does, it returns ErrOffloaded.
func (l *Log) Copy(c *Copier, maxBytes int) (Batches, error) {
	for restarts := 0; ; restarts++ {
		batches, err := l.copy(c, maxBytes)
		if !errors.Is(err, errMoved) || restarts == maxRestarts {
			return batches, err
		}
	}
}

func (l *Log) copy(c *Copier, maxBytes int) (Batches, error) {
	l.mu.Lock()
	first, err := c.Next, l.failure
	if err == nil && l.isOffloaded() && c.Next < l.offloadedTo {
		err = ErrOffloaded
	}
	if err == nil && c.Next < l.Start {
		first = l.Start // but a batch that straddles the start is copied whole
		err = l.eachHeader(l.Start, func(*Damage) {}, func(b placed) bool {
			first = min(first, b.Base)
			return false
		})
	}
	if err == nil && c.Next < first {
		c.Next, err = first, ErrOutOfRange
	}
	if err != nil {
		l.mu.Unlock()
		return Batches{}, err
	}
	s := search{
		Query: Query{Offset: c.Next, MaxBytes: maxBytes, AtLeastOne: true}, limit: l.End,
		truncationEpoch: l.truncationEpoch,
	}
	if err := l.find(&s); err != nil {
		return Batches{}, err
	}
	c.Next = s.Offset
	return s.found, nil
}

// AppendCopy writes batches from the leader's log as they are. It checks them
// first, and returns a *BadCopy if they were damaged there
// or on the way. After any error the log is unchanged.
func (l *Log) AppendCopy(data []byte, keyed bool, policy *Config, now kafka.Timestamp) error {
	batches, err := checkCopy(make([]placed, 0, 8), data)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.failure != nil:
		return l.failure
	case batches[0].Base < l.End:
		return ErrOverlap
	}
	return l.write(batches, data, keyed, policy, now)
}

// BadCopy is the refusal of batches that are not as a leader's log should have them.
type BadCopy struct{ Cause error }

func (b *BadCopy) Error() string { return "the copied batches are damaged: " + b.Cause.Error() }

func checkCopy(batches []placed, data []byte) ([]placed, error) {
	batches, err := parseBatches(batches, data)
	if err == nil && len(batches) == 0 {
		err = errors.New("there are none")
	}
	for i := 0; i < len(batches) && err == nil; i++ {
		err = batch.Verify(data[:batches[i].Size])
		data = data[batches[i].Size:]
	}
	if err != nil {
		return nil, &BadCopy{err}
	}
	return batches, nil
}

// parseBatches adds the headers of whole batches, which must be in order.
func parseBatches(batches []placed, data []byte) ([]placed, error) {
	for floor := kafka.Offset(0); len(data) > 0; {
		h, err := batch.ParseHeader(data)
		if err != nil {
			return nil, err
		}
		if h.Size > len(data) || h.Base < floor {
			return nil, fmt.Errorf("the batch at offset %d is cut off or out of order", h.Base)
		}
		verdict, err := readVerdict(&h, data[:h.Size])
		if err != nil {
			return nil, err
		}
		batches = append(batches, placed{h, verdict})
		data = data[h.Size:]
		floor = h.End()
	}
	return batches, nil
}
