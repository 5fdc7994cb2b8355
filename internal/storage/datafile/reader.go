package datafile

import (
	"errors"
	"io"
	"io/fs"
	"sync"
	"syscall"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
)

const (
	// Batches with at most this much of others' bytes from one's start to the next are read in one call, since copying
	// that much costs less than a call does.
	neighbourBytes = 8 << 10
	spanBytes      = 256 << 10
)

var spans = sync.Pool{New: func() any { return new([spanBytes]byte) }}

var (
	errIndex  = errors.New("the index of some batches does not match its checksum")
	errHeader = errors.New("the batch's header does not match its checksum")
)

// Malformed is an error in stored bytes, which no retry can cure.
type Malformed struct{ Cause error }

func (m Malformed) Error() string { return m.Cause.Error() }
func (m Malformed) Unwrap() error { return m.Cause }

// IsDamage tells bad or missing bytes from passing trouble, such as a lack of descriptors.
func IsDamage(err error) bool {
	return errors.As(err, new(Malformed)) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, fs.ErrNotExist) ||
		errors.Is(err, syscall.EIO)
}

// Reader is the only way from a data file to anyone who wants its batches, and hands out none that it has not verified.
type Reader struct {
	*Files
	Recent *Recent // nil to read the files alone
	// Object, if set, is read in place of any file.
	Object io.ReaderAt
}

// Cache is an Object that keeps what it has read.
type Cache interface {
	io.ReaderAt
	// Distrust drops that, after some of it has failed a check. It may have been damaged only on its way.
	Distrust()
}

// checked follows a check of what has been read.
func (r Reader) checked(err error) error {
	if cache, ok := r.Object.(Cache); ok && errors.As(err, new(Malformed)) {
		cache.Distrust()
	}
	return err
}

func (r Reader) use(id ID, do func(io.ReaderAt) error) error {
	if r.Object != nil {
		return do(r.Object)
	}
	return r.Files.use(id, func(f disk.File) error { return do(f) })
}

// Index reads a stored index.
func (r Reader) Index(id ID, ref IndexRef, base kafka.Offset) (Index, error) {
	entries := make([]byte, int(ref.Batches)*EntryBytes)
	err := r.use(id, func(f io.ReaderAt) error { return readFull(f, entries, int64(ref.Position)) })
	if err == nil && (ref.Batches == 0 || envelope.Checksum(entries) != ref.Sum) {
		err = Malformed{errIndex}
	}
	return Index{Base: base, Entries: entries}, r.checked(err)
}

// Header reads the header of one batch.
func (r Reader) Header(id ID, index Index, i int) (batch.Header, error) {
	data := make([]byte, batch.HeaderBytes)
	if !r.Recent.read(id.At(index.Position(i)), data) {
		err := r.use(id, func(f io.ReaderAt) error { return readFull(f, data, int64(index.Position(i))) })
		if err != nil {
			return batch.Header{}, err
		}
	}
	if headerCheck(data) != index.Check(i) {
		return batch.Header{}, r.checked(Malformed{errHeader})
	}
	return batch.ParseHeader(data)
}

// Batches fills dst with all the batches of an index, back to back. It returns how many are good: after an error, the
// next one is at fault.
func (r Reader) Batches(id ID, index Index, dst []byte) (good int, err error) {
	// Memory has the newest bytes, so those that it lacks come first.
	stored, end := index.Len(), len(dst)
	for ; stored > 0; stored-- {
		size := index.Size(stored - 1)
		if !r.Recent.read(id.At(index.Position(stored-1)), dst[end-size:end]) {
			break
		}
		end -= size
	}
	if stored > 0 {
		err = r.use(id, func(f io.ReaderAt) error {
			good, err = readStored(f, index.Slice(0, stored), dst)
			return err
		})
	}
	if err != nil {
		return good, r.checked(err)
	}
	return index.Len(), nil
}

func readStored(f io.ReaderAt, index Index, dst []byte) (good int, err error) {
	for singly := false; good < index.Len(); {
		group := index.Slice(good, good+1)
		if !singly {
			group = neighbours(index.Slice(good, index.Len()))
		}
		if err := readGroup(f, group, dst); err != nil {
			if group.Len() == 1 {
				return good, err
			}
			singly = true // to find the one that cannot be read
			continue
		}
		for i := range group.Len() {
			size := group.Size(i)
			if err := verify(dst[:size], group.Check(i)); err != nil {
				return good, err
			}
			dst = dst[size:]
			good++
		}
	}
	return good, nil
}

// neighbours returns the first batches that one call can read: they either touch, or lie close within spanBytes.
func neighbours(index Index) Index {
	step := func(i int) int64 { return int64(index.Position(i)) - int64(index.Position(i-1)) }
	count := 1
	for count < index.Len() && step(count) == int64(index.Size(count-1)) {
		count++
	}
	for count < index.Len() && step(count) >= int64(index.Size(count-1)) && step(count) <= neighbourBytes &&
		span(index.Slice(0, count+1)) <= spanBytes {
		count++
	}
	return index.Slice(0, count)
}

// span returns the distance from the start of the first batch to the end of the last.
func span(index Index) int {
	last := index.Len() - 1
	return int(index.Position(last)-index.Position(0)) + index.Size(last)
}

func readGroup(f io.ReaderAt, group Index, dst []byte) error {
	from, size := group.Position(0), span(group)
	if size == group.Bytes() {
		return readFull(f, dst[:size], int64(from))
	}
	buffer := spans.Get().(*[spanBytes]byte)
	defer spans.Put(buffer)
	if err := readFull(f, buffer[:size], int64(from)); err != nil {
		return err
	}
	for i := range group.Len() {
		dst = dst[copy(dst, buffer[group.Position(i)-from:][:group.Size(i)]):]
	}
	return nil
}

func verify(data []byte, check uint32) error {
	if len(data) < batch.HeaderBytes || headerCheck(data) != check {
		return Malformed{errHeader}
	}
	if err := batch.Verify(data); err != nil {
		return Malformed{err}
	}
	return nil
}

// readFull gives io.ErrUnexpectedEOF for a file that ends too early.
func readFull(f io.ReaderAt, p []byte, position int64) error {
	_, err := f.ReadAt(p, position)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
