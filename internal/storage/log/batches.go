package log

import (
	"errors"
	"io"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// Batches is whole batches of one log, found but not yet read. It pins nothing: if a repack has moved them by the time
// they are read, they are looked up again. The zero value is empty.
type Batches struct {
	Length int // the bytes that are left to read

	host  Host
	first run
	rest  []run
}

// run is some batches of one extent.
type run struct {
	file   datafile.ID
	index  datafile.Index
	object io.ReaderAt // nil unless they are in the bucket
}

func (b *Batches) add(r run, size int) {
	if b.Length == 0 {
		b.first = r
	} else {
		b.rest = append(b.rest, r)
	}
	b.Length += size
}

// NextSize returns the size of the next batch. It is 0 if none is left.
func (b *Batches) NextSize() int {
	if b.Length == 0 {
		return 0
	}
	return b.first.index.Size(0)
}

// Read moves as many whole batches into p as fit, verified, and returns their size. An error is final. It is a *Damage
// if they should be there and are not, and then the log has noted that.
func (b *Batches) Read(p []byte) (read int, err error) {
	for restarts := 0; b.Length > 0 && b.NextSize() <= len(p)-read; {
		r := b.first
		count, size := r.index.Fit(len(p) - read)
		reader := datafile.Reader{Object: r.object}
		if r.object == nil {
			reader = b.host.Reader()
		}
		good, err := reader.Batches(r.file, r.index.Slice(0, count), p[read:read+size])
		if err != nil {
			size = r.index.Slice(0, good).Bytes()
		}
		read += size
		b.skip(good, size)
		if good > 0 {
			restarts = 0
		}
		if err == nil {
			continue
		}
		if r.object != nil {
			return read, archiveError(err)
		}
		err = b.relocate(badBatch(r.file, r.index, good, err))
		if err != nil {
			return read, err
		}
		restarts++
		if restarts > maxRestarts {
			return read, errMoved
		}
	}
	return read, nil
}

// Bytes reads all the batches, and leaves b as it was.
func (b *Batches) Bytes() ([]byte, error) {
	if b.Length == 0 {
		return nil, nil
	}
	data, unread := make([]byte, b.Length), *b
	_, err := unread.Read(data)
	return data, err
}

func (b *Batches) skip(count, size int) {
	b.Length -= size
	b.first.index = b.first.index.Slice(count, b.first.index.Len())
	if b.first.index.Len() == 0 && len(b.rest) > 0 {
		b.first, b.rest = b.rest[0], b.rest[1:]
	}
}

// relocate follows a failure to read the next batch. If the log has the very same batches elsewhere, it goes on there.
func (b *Batches) relocate(failed *readError) error {
	return b.host.Visit(func(l *Log) error {
		if err := l.conclude(failed); !errors.Is(err, errMoved) {
			return err
		}
		lost := b.first.index
		v, ok, err := l.viewAbove(lost.End(0)-1, noLimit)
		if err != nil || !ok {
			return errMoved
		}
		found, err := v.between(lost.End(0) - 1)
		if err != nil {
			return l.conclude(err)
		}
		same := 0
		for same < min(lost.Len(), found.Len()) && lost.End(same) == found.End(same) &&
			lost.Size(same) == found.Size(same) && lost.Check(same) == found.Check(same) {
			same++
		}
		if same == 0 { // compaction or retention has been there, and the length that was promised cannot be kept
			return errMoved
		}
		if same < lost.Len() {
			b.rest = append([]run{{file: b.first.file, index: lost.Slice(same, lost.Len())}}, b.rest...)
		}
		b.first = run{file: v.file(), index: found.Slice(0, same)}
		return nil
	})
}

// viewAbove returns the first extent with a batch that ends above an offset, and false if there is none.
func (l *Log) viewAbove(offset, limit kafka.Offset) (view, bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.firstAbove(offset)
	if l.failure != nil || i == len(l.extents) || l.extents[i].base >= limit {
		return view{}, false, l.failure
	}
	return l.view(i, limit), true, nil
}
