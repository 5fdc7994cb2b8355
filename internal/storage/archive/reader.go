package archive

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/object"
)

const (
	// extentsAtOnce is a page of a partition's rows.
	extentsAtOnce = 32
	// keptFor is how long batches that nobody reads stay in memory.
	keptFor = 30 * time.Second
)

// ReaderOptions configure a Reader. Its calls must not block.
type ReaderOptions struct {
	Bucket object.Store
	Mirror *Mirror
	Bytes  int64 // of memory
	// Loaded follows a load, whether it has failed or not.
	Loaded func(Partition)
	// Failed hears why a load has.
	Failed func(error)
}

// Reader serves offloaded records. It is safe for concurrent use.
type Reader struct {
	ReaderOptions
	blocks  blocks
	running context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu sync.Mutex // guards the rest, and the loads
	loads
}

// NewReader returns one that must be closed.
func NewReader(options ReaderOptions) *Reader {
	r := &Reader{ReaderOptions: options}
	r.running, r.stop = context.WithCancel(context.Background())
	blockShare := options.Bytes / 4
	r.blocks = blocks{
		running: r.running, bucket: options.Bucket, maxBlocks: int(max(blockShare, maxGetBytes) / blockBytes),
		byKey: map[blockKey]*list.Element{},
	}
	r.loads = loads{maxBytes: options.Bytes - blockShare, byPartition: map[Partition][]*load{}}
	r.workers.Go(r.runSweeps)
	return r
}

// Close ends the loads under way.
func (r *Reader) Close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.workers.Wait()
}

func (r *Reader) runSweeps() {
	for clock.Sleep(r.running, keptFor) {
		r.blocks.drop(func(b *block) bool { return time.Since(b.used) >= keptFor })
		r.mu.Lock()
		r.sweep(func(l *load) bool { return time.Since(l.used) >= keptFor })
		r.mu.Unlock()
	}
}

// Head returns a partition's, as far as this node knows.
func (r *Reader) Head(p Partition) (Head, error) {
	c, err := r.Mirror.Current()
	if err != nil {
		return Head{}, err
	}
	defer c.Release()
	return c.Head(p)
}

// Extents returns a partition's first few that end above an offset, and at least one, ready to be read.
func (r *Reader) Extents(c *Catalogue, p Partition, from kafka.Offset) (extents []Extent, _ error) {
	head, err := c.Head(p)
	if err != nil {
		return nil, err
	}
	if from < head.Start {
		return nil, log.Deleted{Start: head.Start}
	}
	err = c.Extents(p, &head, from, func(e Extent) bool {
		extents = append(extents, e)
		return len(extents) < extentsAtOnce
	})
	if len(extents) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("%w: offset %d", log.ErrArchiveBehind, from))
	}
	var pack Pack
	for i := 0; i < len(extents) && err == nil; i++ {
		if pack.ID != extents[i].Pack {
			pack, err = c.Pack(extents[i].Pack)
		}
		extents[i].Object = packReader{&r.blocks, pack.ID, pack.Bytes}
	}
	return extents, err
}

func (r *Reader) currentExtents(p Partition, from kafka.Offset) ([]Extent, error) {
	c, err := r.Mirror.Current()
	if err != nil {
		return nil, err
	}
	defer c.Release()
	return r.Extents(c, p, from)
}

// Of returns a partition's archive.
func (r *Reader) Of(p Partition) log.Archive { return partitionReader{r, p} }

type partitionReader struct {
	reader    *Reader
	partition Partition
}

func (pr partitionReader) Extents(from kafka.Offset) ([]log.Archived, error) {
	extents, err := pr.reader.currentExtents(pr.partition, from)
	archived := make([]log.Archived, len(extents))
	for i := range extents {
		archived[i] = extents[i].Archived
	}
	return archived, err
}

func (pr partitionReader) Aborts(from kafka.Offset, visit func(log.Abort) bool) (kafka.Offset, error) {
	c, err := pr.reader.Mirror.Current()
	if err != nil {
		return 0, err
	}
	defer c.Release()
	head, err := c.Head(pr.partition)
	if err != nil {
		return 0, err
	}
	return head.End, c.Aborts(pr.partition, &head, from, visit)
}

func (pr partitionReader) Loaded(from, to kafka.Offset) ([]log.Piece, error) {
	return pr.reader.loaded(pr.partition, from, to)
}
