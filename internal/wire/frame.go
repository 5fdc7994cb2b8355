package wire

import (
	"context"
	"math/bits"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// Frames up to freeFrameBytes need no budget: the connection limit bounds
	// them, and heartbeats must get through when the budgets are spent.
	freeFrameBytes     = 16 << 10
	controlMemoryBytes = 16 << 20
	// Larger frames are rare, and are left to the garbage collector.
	maxPooledBytes = 16 << 20
)

// Frame is one request without its size: the header, then the body.
type Frame struct {
	Bytes []byte

	budget   *budget
	reserved int64
	pooled   *[]byte
}

// Decoded returns the frame's share of the memory budget. A handler calls it
// before it waits, or parked requests would keep out the ones that wake them.
func (f *Frame) Decoded() {
	if f.reserved > 0 {
		f.budget.free.Release(f.reserved)
		f.reserved = 0
	}
}

func (f *Frame) release() {
	f.Decoded()
	if f.pooled != nil {
		framePools[sizeClass(cap(*f.pooled))].Put(f.pooled)
	}
	*f = Frame{}
}

// budget bounds the bytes of the frames that are being read or served.
type budget struct {
	free  *semaphore.Weighted
	total int64
}

func newBudget(bytes int64) *budget { return &budget{free: semaphore.NewWeighted(bytes), total: bytes} }

// allocate makes room for a whole frame, so that two half-read frames never wait for each other.
// One that is larger than the budget takes all of it.
func (b *budget) allocate(ctx context.Context, size int, pooled bool) (Frame, error) {
	frame := Frame{budget: b}
	if size > freeFrameBytes {
		frame.reserved = min(int64(size), b.total)
		if err := b.free.Acquire(ctx, frame.reserved); err != nil {
			return Frame{}, err
		}
	}
	if !pooled || size > maxPooledBytes {
		frame.Bytes = make([]byte, size)
		return frame, nil
	}
	class := sizeClass(size)
	if frame.pooled, _ = framePools[class].Get().(*[]byte); frame.pooled == nil {
		frame.pooled = new(make([]byte, 1<<class))
	}
	frame.Bytes = (*frame.pooled)[:size]
	return frame, nil
}

// framePools holds buffers by the base-2 logarithm of their size.
var framePools [32]sync.Pool

func sizeClass(size int) int { return bits.Len(uint(size - 1)) }
