package log

import (
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// Damage is confined to an extent of its own, which stays in the list. Reads stop before it, and go on after it;
// retention and truncation drop it like any other; a rewrite steps over it, and so keeps its file.

var errKnownDamage = errors.New("an earlier read found them damaged")

// Damage means that some batches are missing from their file, or wrong. The rest of the log can be read and written.
type Damage struct {
	From, To kafka.Offset // no record from the first up to the second can be read
	File     string
	Position uint32
	Cause    error
}

func (d *Damage) Unwrap() error { return d.Cause }
func (d *Damage) Error() string {
	return fmt.Sprintf("offsets %d to %d cannot be read from %s at byte %d: %v",
		d.From, d.To-1, d.File, d.Position, d.Cause)
}

func (e *extent) damage(r datafile.Reader, cause error) *Damage {
	return &Damage{From: e.base, To: e.end, File: r.Path(e.file()), Position: e.at.Byte(), Cause: cause}
}

// isolate splits the batches that could not be read off an extent, and marks them.
func (l *Log) isolate(i int, failed *readError) error {
	e, reader := l.extents[i], l.host.Reader()
	if e.damaged {
		return e.damage(reader, failed.cause)
	}
	bad := e
	var before, after []extent
	switch index, err := e.index(reader); {
	case err == nil:
		from, to := index.FirstAbove(failed.from), index.FirstAbove(failed.to)
		if from == to {
			return errMoved
		}
		bad = e.part(index, from, to)
		if from > 0 {
			before = append(before, e.part(index, 0, from))
		}
		if to < index.Len() {
			after = append(after, e.part(index, to, index.Len()))
		}
	case !datafile.IsDamage(err):
		return err
	}
	bad.damaged = true
	l.splice(i, i+1, append(append(before, bad), after...)...)
	damage := bad.damage(reader, failed.cause)
	l.host.Damaged(damage)
	return damage
}

// Damage lists what is known to be damaged, in order.
func (l *Log) Damage() []*Damage {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all []*Damage
	for i := 0; l.isDamaged && i < len(l.extents); i++ {
		if e := &l.extents[i]; e.damaged {
			damage := e.damage(l.host.Reader(), errKnownDamage)
			damage.From = max(damage.From, l.Start)
			all = append(all, damage)
		}
	}
	return all
}

// Verify reads the batches that the log has in the chosen files, and notes all damage to them. It calls pace with the
// size of each good one, and stops if that returns false.
func (l *Log) Verify(in func(datafile.ID) bool, pace func(bytes int) bool) error {
	return l.VerifyFrom(0, in, func(_ kafka.Offset, bytes int) bool { return pace(bytes) })
}

// VerifyFrom is Verify for the batches that end above an offset. Pace is also told where each one ends.
func (l *Log) VerifyFrom(
	from kafka.Offset, in func(datafile.ID) bool, pace func(end kafka.Offset, bytes int) bool,
) error {
	more := true
	for restarts := 0; more; {
		l.mu.Lock()
		i, err := l.firstAbove(from), l.failure
		for i < len(l.extents) && (l.extents[i].damaged || !in(l.extents[i].file())) {
			i++
		}
		if err != nil || i == len(l.extents) {
			l.mu.Unlock()
			return err
		}
		v := l.view(i, noLimit)
		l.mu.Unlock()

		if v.entries == nil { // its file is complete, and memory would hide what the file holds
			v.reader.Recent = nil
		}
		err = l.conclude(v.walkFrom(from, func(c *cursor) bool {
			from, more = c.End(), pace(c.End(), c.Size)
			return more
		}))
		switch {
		case err == nil:
			from = v.end
		case errors.As(err, new(*Damage)):
		case errors.Is(err, errMoved) && restarts < maxRestarts:
			restarts++
		default:
			return err
		}
	}
	return nil
}
