package archive

import (
	"bytes"
	"container/list"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/storage/object"
)

const (
	blockBytes = 256 << 10
	// maxGetBytes is the most that one request asks for, unless a batch is larger.
	maxGetBytes = 4 << 20

	readTimeout = 15 * time.Second
	// failureMemory is how long a failure answers for the bucket, so that a request for many partitions waits once.
	failureMemory = time.Second
)

// blocks reads packs. Small reads share aligned blocks, so that reading the extents of many small partitions takes
// about as few requests as reading one large one.
type blocks struct {
	running   context.Context
	bucket    object.Store
	maxBlocks int

	mu       sync.Mutex
	byKey    map[blockKey]*list.Element
	recent   list.List // of *block, the last used first
	failure  error
	failedAt time.Time
}

type blockKey struct {
	pack   metadata.ObjectID
	number int64
}

type block struct {
	blockKey
	used time.Time
	done chan struct{} // closed once the rest is set
	data []byte
	err  error
}

// packReader reads one pack, and may wait for the bucket.
type packReader struct {
	blocks *blocks
	id     metadata.ObjectID
	size   int64
}

func (r packReader) ReadAt(p []byte, position int64) (int, error) {
	if position < 0 || position+int64(len(p)) > r.size {
		return 0, io.ErrUnexpectedEOF
	}
	if len(p) >= blockBytes {
		if err := r.blocks.get(r.id, position, p); err != nil {
			return 0, err
		}
		return len(p), nil
	}
	for read := 0; read < len(p); {
		at := position + int64(read)
		b := r.blocks.block(blockKey{r.id, at / blockBytes}, r.size)
		if b.err != nil {
			return read, b.err
		}
		read += copy(p[read:], b.data[at%blockBytes:])
	}
	return len(p), nil
}

// Distrust implements datafile.Cache.
func (r packReader) Distrust() { r.blocks.forget(r.id) }

func (c *blocks) get(id metadata.ObjectID, position int64, p []byte) error {
	c.mu.Lock()
	failure, recent := c.failure, time.Since(c.failedAt) < failureMemory
	c.mu.Unlock()
	if recent {
		return failure
	}
	ctx, cancel := context.WithTimeout(c.running, readTimeout)
	defer cancel()
	body, err := c.bucket.Get(ctx, Key(Packs, id), position, int64(len(p)))
	if err == nil {
		_, err = io.ReadFull(body, p)
		_ = body.Close() // all has been read, or has failed
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", Key(Packs, id), err)
	if errors.Is(err, context.DeadlineExceeded) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.failure, c.failedAt = err, time.Now()
	}
	return err
}

// block returns one that has been read, or has failed to be.
func (c *blocks) block(key blockKey, packBytes int64) *block {
	b, fresh := c.claim(key, packBytes)
	if len(fresh) > 0 {
		from := key.number * blockBytes
		data := make([]byte, min(int64(len(fresh))*blockBytes, packBytes-from))
		err := c.get(key.pack, from, data)
		if err != nil {
			c.forget(key.pack)
		}
		for i, f := range fresh {
			f.data, f.err = data[i*blockBytes:min((i+1)*blockBytes, len(data))], err
			if len(fresh) > 1 { // or else the last to be used would keep all of them in memory
				f.data = bytes.Clone(f.data)
			}
			close(f.done)
		}
	}
	<-b.done
	return b
}

// claim returns a block, and those that the caller must read if it is new. The more of the blocks before it have been
// wanted, the more of those after it are read with it.
func (c *blocks) claim(key blockKey, packBytes int64) (b *block, fresh []*block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.byKey[key]; known != nil {
		c.recent.MoveToFront(known)
		b = known.Value.(*block)
		b.used = time.Now()
		return b, nil
	}
	has := func(distance int64) bool { return c.byKey[blockKey{key.pack, key.number + distance}] != nil }
	count := int64(1)
	for count < maxGetBytes/blockBytes && has(-count) && !has(count) && (key.number+count)*blockBytes < packBytes {
		count++
	}
	for i := range count {
		f := &block{blockKey: blockKey{key.pack, key.number + i}, used: time.Now(), done: make(chan struct{})}
		c.byKey[f.blockKey] = c.recent.PushFront(f)
		fresh = append(fresh, f)
	}
	for c.recent.Len() > c.maxBlocks {
		c.remove(c.recent.Back())
	}
	return fresh[0], fresh
}

func (c *blocks) remove(e *list.Element) { delete(c.byKey, c.recent.Remove(e).(*block).blockKey) }

// forget drops a pack's blocks, which may have been damaged on their way.
func (c *blocks) forget(pack metadata.ObjectID) {
	c.drop(func(b *block) bool { return b.pack == pack })
}

func (c *blocks) drop(unwanted func(*block) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.byKey {
		if unwanted(e.Value.(*block)) {
			c.remove(e)
		}
	}
}
