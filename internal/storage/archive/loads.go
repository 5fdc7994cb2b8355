package archive

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
)

// A fetch never waits for the bucket. It finds batches that a load has read and verified, or it starts a load and goes
// on with its other partitions. A consumer that reads on has the next loads started ahead of it.

const (
	maxLoaders        = 64
	maxLoads          = 1 << 17
	minLoadBytes      = 64 << 10
	maxAheadBytes     = 32 << 20
	requestsOfOneLoad = 8

	// While memory is short, a load gives way once it has been read and left, or has waited too long for its consumer.
	leftAfter     = time.Second
	unclaimedFor  = 10 * time.Second
	roomPollEvery = 20 * time.Millisecond
)

type loads struct {
	byPartition     map[Partition][]*load
	queue           []*load
	count, loaders  int
	bytes, maxBytes int64
	sweptAt         time.Time
}

// load is up to maxGetBytes of one partition's batches.
type load struct {
	partition Partition
	from      kafka.Offset
	to        kafka.Offset // 0 until its indexes have been read
	bytes     int64        // likewise
	// ahead is how many more bytes to load after it, as far as they begin below limit.
	ahead int64
	limit kafka.Offset
	// streak counts the loads that led up to it. It is how far a consumer is trusted to read on.
	streak int64

	done   bool
	err    error
	pieces []log.Piece
	held   []*held
	used   time.Time
	read   bool // a fetch has begun in it
	given  bool // a fetch has had it, if only after another
	passed bool // and has come back for what follows
}

// held is a part of a pack in memory. A reply that is written after it has given way reads the bucket again, so no
// client can pin memory.
type held struct {
	at   int64
	data atomic.Pointer[[]byte]
	pack datafile.Cache
}

func (h *held) ReadAt(p []byte, position int64) (int, error) {
	if data := h.data.Load(); data != nil {
		return copy(p, (*data)[position-h.at:]), nil
	}
	return h.pack.ReadAt(p, position)
}

// Distrust implements datafile.Cache.
func (h *held) Distrust() { h.pack.Distrust() }

func (ls *loads) find(p Partition, offset kafka.Offset) *load {
	var pending *load
	for _, l := range ls.byPartition[p] {
		switch has := l.from == offset || l.from < offset && offset < l.to; {
		case has && l.done && l.err == nil:
			return l
		case has && (!l.done || time.Since(l.used) < failureMemory):
			pending = l
		}
	}
	return pending
}

// share returns the memory that one partition may have, if all that are being read have as much.
func (ls *loads) share() int64 { return ls.maxBytes / int64(2*max(len(ls.byPartition), 1)) }

// loaded implements log.Archive.
func (r *Reader) loaded(p Partition, from, limit kafka.Offset) (pieces []log.Piece, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.byPartition[p] {
		l.passed = l.passed || l.given && l.to <= from
	}
	first := r.find(p, from)
	if first == nil {
		r.start(&load{partition: p, from: from})
		return nil, nil
	}
	if first.err != nil {
		return nil, first.err
	}
	first.read = first.done

	last, ahead, ready := first, int64(0), true
	for l := first; l != nil && l.err == nil; l = r.find(p, l.to) {
		last, l.used, l.passed = l, time.Now(), false
		ready = ready && l.done
		if ready {
			l.given = true
			pieces = append(pieces, l.pieces...)
		}
		if l.to == 0 {
			return pieces, nil
		}
		ahead += l.bytes
	}
	wanted := min((first.streak+2)*maxGetBytes, maxAheadBytes, r.share()) - ahead
	if first.done {
		r.readAhead(last, wanted, limit)
	}
	return pieces, nil
}

func (r *Reader) readAhead(after *load, bytes int64, limit kafka.Offset) {
	if bytes > 0 && after.to < limit && r.find(after.partition, after.to) == nil {
		r.start(&load{partition: after.partition, from: after.to, ahead: bytes, limit: limit, streak: after.streak + 1})
	}
}

// start queues a load. If there are too many, the fetch that wants it asks again when its wait is over.
func (r *Reader) start(l *load) {
	if r.count >= maxLoads {
		r.makeRoom()
	}
	if r.count >= maxLoads || r.running.Err() != nil {
		return
	}
	r.count++
	r.byPartition[l.partition] = append(r.byPartition[l.partition], l)
	r.queue = append(r.queue, l)
	if r.loaders < maxLoaders {
		r.loaders++
		r.workers.Go(r.runLoads)
	}
}

func (r *Reader) runLoads() {
	for {
		r.mu.Lock()
		if len(r.queue) == 0 || r.running.Err() != nil {
			r.queue = nil
			r.loaders--
			r.mu.Unlock()
			return
		}
		l, maxBytes := r.queue[0], min(max(r.share(), minLoadBytes), maxGetBytes)
		r.queue = r.queue[1:]
		r.mu.Unlock()

		pieces, memory, err := r.load(l, maxBytes)
		r.mu.Lock()
		l.done, l.used = true, time.Now()
		l.pieces, l.held, l.err = pieces, memory, err
		l.to = 0 // a failure tells only of the first batch
		if err == nil {
			l.to = endOf(pieces)
		}
		r.mu.Unlock()
		if err != nil && r.running.Err() == nil {
			r.Failed(err)
		}
		r.Loaded(l.partition)
	}
}

// load reads as far as it can, and fails only if that is not one batch. So damage costs no batch that comes before it.
func (r *Reader) load(l *load, maxBytes int64) ([]log.Piece, []*held, error) {
	extents, pieces, err := r.plan(l, maxBytes)
	if err == nil {
		err = r.admit(l, pieces)
	}
	if err != nil {
		return nil, nil, err
	}
	memory := make([]*held, len(pieces))
	count, err := forEach(extents, func(i int) error {
		data := make([]byte, pieces[i].Index.Bytes())
		good, err := pieces[i].ReadFront(data)
		memory[i] = &held{at: int64(pieces[i].Index.Position(0)), pack: pieces[i].Object.(datafile.Cache)}
		memory[i].data.Store(&data)
		pieces[i] = log.Piece{Index: pieces[i].Index.Slice(0, good), Object: memory[i]}
		return err
	})
	if err != nil && pieces[count].Index.Len() > 0 {
		count++
	}
	if count == 0 {
		return nil, nil, err
	}
	return pieces[:count], memory, nil
}

func endOf(pieces []log.Piece) kafka.Offset {
	last := pieces[len(pieces)-1].Index
	return last.End(last.Len() - 1)
}

// plan reads the indexes of about maxBytes of batches, and returns a piece of each extent.
func (r *Reader) plan(l *load, maxBytes int64) ([]Extent, []log.Piece, error) {
	extents, err := r.currentExtents(l.partition, l.from)
	if err != nil {
		return nil, nil, err
	}
	count := 1
	for bytes := extents[0].Bytes(); count < len(extents) && bytes+extents[count].Bytes() <= maxBytes; count++ {
		bytes += extents[count].Bytes()
	}
	extents, pieces := extents[:count], make([]log.Piece, count)
	count, err = forEach(extents, func(i int) error {
		index, err := extents[i].Index(l.from)
		if err == nil {
			fitting, _ := index.Fit(int(maxBytes)) // all of them, unless it is the only extent
			pieces[i] = log.Piece{Index: index.Slice(0, max(fitting, 1)), Object: extents[i].Object}
		}
		return err
	})
	if count == 0 {
		return nil, nil, err
	}
	return extents[:count], pieces[:count], nil
}

// forEach reads some extents at once. It returns how many come before the first that fails, and why that has.
func forEach(extents []Extent, read func(i int) error) (count int, _ error) {
	var reads errgroup.Group
	reads.SetLimit(requestsOfOneLoad)
	failures := make([]error, len(extents))
	for i := range extents {
		reads.Go(func() error {
			failures[i] = read(i)
			return nil
		})
	}
	_ = reads.Wait() // each has noted its own failure
	for i, err := range failures {
		if err != nil {
			base, end := extents[i].Offsets()
			return i, fmt.Errorf("offsets %d to %d in %s: %w", base, end-1, Key(Packs, extents[i].Pack), err)
		}
	}
	return len(extents), nil
}

// admit waits for room for a load's pieces, and starts the load that follows it.
func (r *Reader) admit(l *load, pieces []log.Piece) error {
	var bytes int64
	for _, piece := range pieces {
		bytes += int64(piece.Index.Bytes())
	}
	for {
		r.mu.Lock()
		if r.bytes+bytes > r.maxBytes {
			r.makeRoom()
		}
		fits := r.bytes == 0 || r.bytes+bytes <= r.maxBytes
		if fits {
			r.bytes += bytes
			l.bytes, l.to = bytes, endOf(pieces)
			r.readAhead(l, l.ahead-bytes, l.limit)
		}
		r.mu.Unlock()
		if fits {
			return nil
		}
		if !clock.Sleep(r.running, roomPollEvery) {
			return r.running.Err()
		}
	}
}

func (ls *loads) makeRoom() {
	if time.Since(ls.sweptAt) < roomPollEvery {
		return
	}
	ls.sweptAt = time.Now()
	ls.sweep(func(l *load) bool {
		idle := ls.sweptAt.Sub(l.used)
		return l.passed || idle >= unclaimedFor || (l.read || l.err != nil) && idle >= leftAfter
	})
}

// sweep drops some of the loads that are done.
func (ls *loads) sweep(unwanted func(*load) bool) {
	for p, all := range ls.byPartition {
		all = slices.DeleteFunc(all, func(l *load) bool {
			if !l.done || !unwanted(l) {
				return false
			}
			for _, h := range l.held {
				h.data.Store(nil)
			}
			ls.count--
			ls.bytes -= l.bytes
			return true
		})
		ls.byPartition[p] = all
		if len(all) == 0 {
			delete(ls.byPartition, p)
		}
	}
}
