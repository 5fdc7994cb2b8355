package log

import (
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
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
	tail := Tail{Bounds: l.head.Bounds, Epoch: kafka.NoEpoch, Keyed: l.keyed}
	if n := len(l.epochs); n > 0 {
		tail.Epoch = l.epochs[n-1].epoch
	}
	return tail, l.failure
}

// Copier reads a log for a follower: every batch, also above the high watermark.
// It remembers where it stopped, so following the log's end costs no lookup.
type Copier struct {
	Next   kafka.Offset // the follower has the batches below it
	resume resumePoint
}

// Copy finds up to maxBytes of batches from c.Next on, or the first if that is
// larger, and moves c past them. If the log no longer holds c.Next, it returns
// ErrOutOfRange and moves c to where the follower must start again.
func (l *Log) Copy(c *Copier, maxBytes int) (disk.Extent, error) {
	for restarts := 0; ; restarts++ {
		l.mu.Lock()
		start, err := l.Start, l.failure
		var v view
		if i := l.firstAbove(max(c.Next, start)); i < len(l.segments) {
			v = l.view(l.segments[i], l.segments[i].Size)
			v.HasEmpty = false // a follower wants those too
		}
		l.mu.Unlock()
		if err != nil {
			return disk.Extent{}, err
		}
		extent, err := c.read(&v, start, maxBytes)
		if errors.Is(err, ErrOutOfRange) {
			return extent, err
		}
		err = l.conclude(&v, err)
		if !errors.Is(err, errMoved) || restarts == maxRestarts {
			return extent, err
		}
	}
}

func (c *Copier) read(v *view, start kafka.Offset, maxBytes int) (disk.Extent, error) {
	if c.Next < start {
		first := start // but a batch that straddles the start is copied whole
		err := v.walkFrom(start, func(b *cursor) bool {
			first = min(first, b.Base)
			return false
		})
		if err != nil {
			return disk.Extent{}, err
		}
		if c.Next < first {
			c.Next = first
			return disk.Extent{}, ErrOutOfRange
		}
	}
	if v.limit == 0 {
		return disk.Extent{}, nil
	}
	known := int64(-1)
	if c.resume.segment == v.origin && c.resume.offset == c.Next {
		known = c.resume.position
	}
	from, to, next, err := v.span(Query{Offset: c.Next, MaxBytes: maxBytes, AtLeastOne: true}, known, noLimit)
	if err != nil {
		return disk.Extent{}, err
	}
	c.Next, c.resume = next, resumePoint{next, v.origin, to}
	return disk.Extent{Cache: v.files, Name: v.name, Position: from, Length: int(to - from)}, nil
}

// AppendCopy writes batches from the leader's log as they are. It checks them
// first, and returns a *BadCopy if they were damaged there
// or on the way. After any error the log is unchanged.
func (l *Log) AppendCopy(data []byte, keyed bool, policy *Config, now kafka.Timestamp) (Appended, error) {
	headers, err := checkCopy(make([]placed, 0, 8), data)
	if err != nil {
		return Appended{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.failure != nil:
		return Appended{}, l.failure
	case headers[0].Base < l.End:
		return Appended{}, ErrOverlap
	}
	at := Appended{Base: l.End, LogStart: l.Start}
	seg, err := l.write(data, policy, now)
	if err != nil {
		return Appended{}, err
	}
	at.Segment, at.Position = seg.ID, seg.Size
	for i := range headers {
		b := &headers[i]
		b.segment, b.position = seg, seg.Size
		l.extend(seg, &b.Header, policy.IndexIntervalBytes, now)
		l.track(*b, now)
	}
	l.keyed, at.End = l.keyed || keyed, l.End
	return at, nil
}

// BadCopy is the refusal of batches that are not as a leader's log should have them.
type BadCopy struct{ Cause error }

func (b *BadCopy) Error() string { return "the copied batches are damaged: " + b.Cause.Error() }

func checkCopy(headers []placed, data []byte) ([]placed, error) {
	for floor := kafka.Offset(0); len(data) > 0 || len(headers) == 0; {
		h, err := batch.ParseHeader(data)
		switch {
		case err != nil:
		case h.Size > len(data) || h.Base < floor:
			err = fmt.Errorf("the batch at offset %d is cut off or out of order", h.Base)
		default:
			err = batch.Verify(data[:h.Size])
		}
		b := placed{Header: h}
		if err == nil {
			b.verdict, err = readVerdict(&h, data[:h.Size])
		}
		if err != nil {
			return nil, &BadCopy{err}
		}
		headers = append(headers, b)
		data = data[h.Size:]
		floor = h.End()
	}
	return headers, nil
}

// SkipTo makes an empty log start at a higher offset. That must be durable first.
func (l *Log) SkipTo(start kafka.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.head.Bounds = Bounds{start, start, start}
}
