package datafile

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"
)

// Recent is the end of the journal, in memory. Batches are put here first and written from here, and consumers and
// followers that keep up are served from here.
//
// It is a run of equal blocks, each for one aligned part of a file. Once it has enough of them, the oldest becomes the
// newest, but never before its bytes are in their file.
type Recent struct {
	blockBytes uint32
	keep       int                      // blocks
	blocks     atomic.Pointer[[]mapped] // in order; replaced, never changed
}

type mapped struct {
	from Position
	*block
}

type block struct {
	// mu is shared while a reader copies, and keeps the block from being reused under it.
	mu    sync.RWMutex
	holds Position // where its bytes begin
	data  []byte
}

// NewRecent keeps about totalBytes. It takes memory only as it fills.
func NewRecent(totalBytes, blockBytes int) *Recent {
	r := &Recent{blockBytes: uint32(blockBytes), keep: max(totalBytes/blockBytes, 1)}
	r.blocks.Store(new([]mapped))
	return r
}

// Extend makes room for the bytes between two positions of one file, which follow all earlier ones. Those below written
// are in their files. Calls must not overlap.
func (r *Recent) Extend(from, to, written Position) {
	blocks := *r.blocks.Load()
	next := from - Position(from.Byte()%r.blockBytes)
	if n := len(blocks); n > 0 && blocks[n-1].from == next {
		next += Position(r.blockBytes)
	}
	if next >= to {
		return
	}
	blocks = slices.Clone(blocks)
	for ; next < to; next += Position(r.blockBytes) {
		var b *block
		for len(blocks) >= r.keep && blocks[0].from+Position(r.blockBytes) <= written {
			b, blocks = blocks[0].block, blocks[1:]
		}
		if b == nil {
			b = &block{data: make([]byte, r.blockBytes)}
		}
		b.mu.Lock()
		b.holds = next
		b.mu.Unlock()
		blocks = append(blocks, mapped{next, b})
	}
	r.blocks.Store(&blocks)
}

// locate returns the blocks from the one that holds a position on, or none.
func (r *Recent) locate(at Position) []mapped {
	blocks := *r.blocks.Load()
	from := at - Position(at.Byte()%r.blockBytes)
	i := len(blocks) - 1
	if i >= 0 && blocks[i].from > from {
		i = sort.Search(i, func(i int) bool { return blocks[i].from >= from })
	}
	if i < 0 || blocks[i].from != from {
		return nil
	}
	return blocks[i:]
}

// Unwritten returns the memory of the bytes between two positions, or of as many of the first as one block has.
// They must have been given room, and not be in their file yet.
func (r *Recent) Unwritten(from, to Position) []byte {
	b := r.locate(from)[0]
	return b.data[from-b.from : min(to-b.from, Position(r.blockBytes))]
}

// Put fills bytes that have been given room.
func (r *Recent) Put(at Position, data []byte) {
	for to := at + Position(len(data)); at < to; {
		n := copy(r.Unwritten(at, to), data)
		data = data[n:]
		at += Position(n)
	}
}

// read fills p, or reports that memory no longer has all of it. Then the file has: see Extend.
func (r *Recent) read(at Position, p []byte) bool {
	if r == nil {
		return false
	}
	for _, b := range r.locate(at) {
		b.mu.RLock()
		current := b.holds == b.from
		if current {
			n := copy(p, b.data[at-b.from:])
			p = p[n:]
			at += Position(n)
		}
		b.mu.RUnlock()
		if !current || len(p) == 0 {
			return current
		}
	}
	return false
}
