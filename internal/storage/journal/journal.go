// Package journal is a node's one stream of writes: every change of every log, in arrival order, in files that are
// never reused. The batches in it are the data, and are read from where they were first written.
//
// Appends gather in a round, which is written as one commit. A round passes three stages, and each stage works on one
// round while the next works on another:
//
//	write    one call for each block of memory
//	sync     one fsync for all the rounds that have been written
//	publish  tell each log in them how far it is durable
//
// A round that needs no sync is published once it is written. Nothing is ever published from memory alone.
package journal

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/partita-log/partita/internal/base/meter"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
)

const (
	// stages is how many goroutines it takes to keep every stage busy, and to allocate space ahead of them.
	stages = 4
	// maxBacklogBytes is how much may await its publication before AwaitRoom waits.
	maxBacklogBytes = 16 << 20
)

// Options configure a Journal.
type Options struct {
	FS        disk.FS
	Recent    *datafile.Recent
	Salt      Salt
	FileBytes int64
	Syncs     *meter.Histogram
	Observer  Observer
}

// Observer hears what the journal does. Its methods are called without the journal's lock, and must not append.
type Observer interface {
	// Working precedes a write or a sync. When that has returned, the journal takes one from the counter.
	Working() *atomic.Int32
	// Grew follows each allocation of space. Began means that it was for a new file, and so the one before is closed.
	Grew(began bool)
	// OutOfSpace says that a write has found the disk full although its space was allocated, as happens where the file
	// system copies on write. The write is tried once more.
	OutOfSpace()
	// Failed says that a write or a sync has failed, and that nothing more will be published.
	Failed(error)
}

// Waiter is told how far its log is durable.
type Waiter interface {
	// Reached is called once for each round with appends of the log. Every later round waits for it.
	Reached(end kafka.Offset)
}

// Member is what the journal keeps for one log. The journal's lock guards all but Waiter.
type Member struct {
	Waiter Waiter

	round uint64      // the last that it was in
	slot  int32       // its place among that round's appends
	file  datafile.ID // the last that it was in
}

// Journal is safe for concurrent use.
type Journal struct {
	Options
	workers sync.WaitGroup
	crowded atomic.Bool // backlog has reached its limit

	// growMu is held to begin, grow or close a file. It comes before mu.
	growMu sync.Mutex
	// publishMu keeps synced rounds in order from the end of their sync on. It comes before mu.
	publishMu sync.Mutex

	// mu guards the fields below. It is never held across a system call, or a copy of a batch.
	mu         sync.Mutex
	work, room sync.Cond
	stopped    error // why no record is taken
	failure    error // why no round is published

	current  *file // nil if the next record begins a file
	next     datafile.ID
	closed   []File  // those that take no more records and have not been forgotten, in order
	unsynced []*file // those whose handles are open, in order

	open      *round   // takes the next record
	unwritten []*round // those before it
	written   []*round // they await a sync
	spare     []*round

	writing, syncing bool
	gathering        int   // the Gatherings that are not done
	appended         int64 // bytes of batches
	backlog          int64 // the bytes of the rounds that are not published

	// Positions: reserved >= writtenTo >= synced >= vouched.
	reserved  datafile.Position // the end of the last round before the open one
	writtenTo datafile.Position
	synced    datafile.Position
	vouched   datafile.Position // what the last commit says was synced

	recordsEnd datafile.Position // of the last written commit that has records
	quiet      *time.Timer       // runs vouch
}

// New continues a journal that Recover has settled. Its first record begins a new file.
func New(options Options, past *Past) *Journal {
	j := &Journal{
		Options: options, next: past.Next(), closed: past.Files, open: &round{number: 1},
		reserved: past.End, writtenTo: past.End, synced: past.End, vouched: past.End,
	}
	j.work.L = &j.mu
	j.room.L = &j.mu
	j.quiet = time.AfterFunc(quietSpan, j.vouch)
	for range stages {
		j.workers.Go(j.run)
	}
	return j
}

// Append adds a record of batches, and returns where they are. They can be read at once. The member hears when they
// are durable, or merely written unless sync is set. It waits for nothing but the allocation of space, and after an
// error it has added nothing.
func (j *Journal) Append(m *Member, r *Record, sync bool) (datafile.Position, error) {
	var h head
	batches := h.encode(r)
	at, open, err := j.reserve(h.length + len(r.Data))
	if err != nil {
		return 0, err
	}
	open.enlist(m, r.Offset)
	open.sync = open.sync || sync
	j.current.count(m, batches, len(r.Data))
	j.appended += int64(len(r.Data))
	if j.gathering == 0 || open.size() >= eagerBytes {
		j.wakeWriter()
	}
	j.mu.Unlock()

	defer open.copying.Done()
	j.Recent.Put(at, h.bytes[:h.length])
	at += datafile.Position(h.length)
	j.Recent.Put(at, r.Data)
	return at, nil
}

// Commit adds records without batches, and returns their end once they are durable.
func (j *Journal) Commit(records ...Record) (datafile.Position, error) {
	var data []byte
	for i := range records {
		var h head
		h.encode(&records[i])
		data = append(data, h.bytes[:h.length]...)
		data = append(data, records[i].Data...)
	}
	at, open, err := j.reserve(len(data))
	if err != nil {
		return 0, err
	}
	done := j.demandSync()
	j.mu.Unlock()

	j.Recent.Put(at, data)
	open.copying.Done()
	return at + datafile.Position(len(data)), <-done
}

// Sync returns once all that was added before the call is durable, and says up to where the journal is.
func (j *Journal) Sync() (datafile.Position, error) {
	j.mu.Lock()
	if j.stopped != nil {
		defer j.mu.Unlock()
		return 0, j.stopped
	}
	done := j.demandSync()
	j.mu.Unlock()
	if err := <-done; err != nil {
		return 0, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.synced, nil
}

// demandSync returns a channel that tells the fate of the open round. The caller holds j.mu.
func (j *Journal) demandSync() <-chan error {
	done := make(chan error, 1)
	j.open.sync = true
	j.open.waiting = append(j.open.waiting, done)
	j.wakeWriter()
	return done
}

// reserve takes the next bytes of the open round. On success the caller holds j.mu. It must release that, fill the
// bytes, and then call the round's copying.Done.
func (j *Journal) reserve(size int) (datafile.Position, *round, error) {
	j.mu.Lock()
	for j.stopped == nil && !j.hasRoom(size) {
		j.mu.Unlock()
		if err := j.grow(size); err != nil {
			return 0, nil, err
		}
		j.mu.Lock()
	}
	if j.stopped != nil {
		defer j.mu.Unlock()
		return 0, nil, j.stopped
	}
	j.beginCommit()
	j.open.copying.Add(1)
	return j.take(size), j.open, nil
}

// beginCommit gives the open round its header's bytes, unless it has them. The caller holds j.mu.
func (j *Journal) beginCommit() {
	if r := j.open; r.file == nil {
		r.file = j.current
		r.header = commitHeader{at: j.current.End, follows: j.reserved}
		j.take(commitHeaderBytes)
	}
}

// take lengthens the open round within allocated space. The caller holds j.mu.
func (j *Journal) take(size int) datafile.Position {
	at := j.current.End
	j.current.End += datafile.Position(size)
	j.open.end = j.current.End
	j.Recent.Extend(at, j.current.End, j.writtenTo)
	j.addBacklog(int64(size))
	return at
}

// addBacklog is called with j.mu held.
func (j *Journal) addBacklog(bytes int64) {
	j.backlog += bytes
	if crowded := j.backlog >= maxBacklogBytes; crowded != j.crowded.Load() {
		j.crowded.Store(crowded)
		j.room.Broadcast()
	}
}

// AwaitRoom holds back an append while too much awaits the disk. The caller must hold no lock.
func (j *Journal) AwaitRoom() {
	if !j.crowded.Load() {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.wakeWriter() // the caller may be gathering
	for j.crowded.Load() && j.stopped == nil {
		j.room.Wait()
	}
}

// Gathering is a run of appends, such as a request's, that should share a round.
type Gathering struct{ journal *Journal }

// Gather keeps appends from waking the writer until Done. Nothing slow may come between the two.
func (j *Journal) Gather() Gathering {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.gathering++
	return Gathering{j}
}

// Done has the round written. If the writer is idle the caller writes it, which spares a switch of goroutines and finds
// the bytes in its own core's cache. It may then call Waiters, so the caller must hold no lock.
func (g Gathering) Done() {
	j := g.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	j.gathering--
	if j.isWriteDue() {
		j.write()
	}
	if j.isWriteDue() || j.isSyncDue() || j.stopped != nil {
		j.work.Signal()
	}
}

// Stop refuses further records. A failure also keeps the rounds under way from being published.
func (j *Journal) Stop(cause error, failure bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stopped == nil {
		j.stopped = cause
	}
	if failure && j.failure == nil {
		j.failure = cause
	}
	j.quiet.Stop()
	j.work.Broadcast()
	j.room.Broadcast()
}

// Close follows Stop. It waits for the rounds under way, and closes the files. No other call may overlap it.
func (j *Journal) Close() {
	j.workers.Wait()
	j.growMu.Lock()
	defer j.growMu.Unlock()
	for _, f := range j.unsynced {
		_ = f.handle.Close() // whatever matters has been synced
	}
	j.unsynced = nil
}
