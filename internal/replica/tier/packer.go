package tier

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/object"
)

// putsAtOnce packs are on their way while the next is filled.
const putsAtOnce = 2

// packer fills packs in memory, and puts each with one request. It implements log.Packs.
type packer struct {
	bucket   object.Store
	image    *metadata.Image
	maxBytes int64
	// The next extents go to a pack of this class and level.
	class log.RetentionClass
	level uint8

	ctx    context.Context // ends with the first failure
	puts   *errgroup.Group
	full   []archive.Pack
	packed int64 // bytes of batches

	// The open pack, if writer is not nil.
	writer *datafile.Writer
	buffer *buffer
	open   archive.Pack
}

func (m *Manager) newPacker(ctx context.Context, image *metadata.Image) *packer {
	return newPacker(ctx, m.Bucket, image, m.packBytes())
}

func newPacker(ctx context.Context, bucket object.Store, image *metadata.Image, maxBytes int64) *packer {
	p := &packer{bucket: bucket, image: image, maxBytes: maxBytes}
	p.puts, p.ctx = errgroup.WithContext(ctx)
	p.puts.SetLimit(putsAtOnce)
	return p
}

// ExtentBytes leaves room for several extents in a pack.
func (p *packer) ExtentBytes() int64 { return p.maxBytes / 4 }

func (p *packer) Pack(bytes int64) (*datafile.Writer, error) {
	if p.writer != nil && (p.open.Class != p.class || int64(p.writer.End().Byte())+bytes > p.maxBytes) {
		p.put()
	}
	if err := context.Cause(p.ctx); err != nil {
		return nil, err
	}
	if p.writer == nil {
		p.buffer = buffers.Get().(*buffer)
		p.writer = datafile.NewWriter(p.buffer, datafile.Object.At(0))
		p.open = archive.Pack{ID: archive.NewID(p.image), Class: p.class, Level: p.level}
	}
	return p.writer, nil
}

// extent names an extent that has just been written.
func (p *packer) extent(written *log.Archived) *archive.Extent {
	p.packed += written.Bytes()
	return &archive.Extent{Archived: *written, Pack: p.open.ID}
}

func (p *packer) put() {
	w, b, pack := p.writer, p.buffer, p.open
	p.writer, p.buffer = nil, nil
	if w.Extents() == 0 {
		return
	}
	_ = w.Finish() // memory does not fail
	pack.Bytes, pack.Extents = int64(len(b.data)), int64(w.Extents())
	_, pack.Payload = w.Listed()
	p.full = append(p.full, pack)
	p.puts.Go(func() error {
		key := archive.Key(archive.Packs, pack.ID)
		err := archive.PutVerified(p.ctx, p.bucket, key, bytes.NewReader(b.data), pack.Bytes)
		if err == nil { // a request that has been given up may still be reading it
			b.data = b.data[:0]
			buffers.Put(b)
		}
		return err
	})
}

// finish returns the packs once all of them are in the bucket. It must be called, and only once.
func (p *packer) finish() ([]archive.Pack, error) {
	if err := context.Cause(p.ctx); err != nil {
		_ = p.puts.Wait() // its error is that cause
		return nil, err
	}
	if p.writer != nil {
		p.put()
	}
	return p.full, p.puts.Wait()
}

// buffer implements datafile.Target.
type buffer struct{ data []byte }

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func (b *buffer) WriteAt(p []byte, position int64) (int, error) {
	if missing := int(position) + len(p) - cap(b.data); missing > 0 { // append would grow a large one by a quarter
		b.data = slices.Grow(b.data[:position], max(len(p), min(int(position), 16<<20)))
	}
	b.data = append(b.data[:position], p...)
	return len(p), nil
}

func (b *buffer) Truncate(size int64) error {
	b.data = b.data[:size]
	return nil
}
