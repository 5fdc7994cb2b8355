package journal

import (
	"errors"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
)

const (
	// These bound what one checkpoint writes, and what a start replays.
	maxFileLogs    = 1 << 17
	maxFileBatches = 1 << 20

	// Space is allocated in steps that grow with the file, so that an idle node takes little.
	minStepBytes = 64 << 10
	maxStepBytes = 8 << 20
)

// File describes a journal file that has no directory yet.
type File struct {
	End     datafile.Position // of its last commit
	Payload int64             // the bytes of its batches
	Batches int
	Logs    int // 0 for a file of an earlier run
	Began   time.Time
}

// ID returns the file's id.
func (f *File) ID() datafile.ID { return f.End.File() }

// file is guarded by the journal's lock, but for what one stage alone uses.
type file struct {
	File
	handle    disk.File
	allocated int64 // written under growMu too
	tried     int64 // what allocated was when growAhead last ran
	zeroed    int64 // the writer's: up to here the file has been written, if only with zeros
	linked    bool  // the syncer's: its name is durable
}

func (f *file) count(m *Member, batches, bytes int) {
	if m.file != f.ID() {
		m.file = f.ID()
		f.Logs++
	}
	f.Batches += batches
	f.Payload += int64(bytes)
}

// needs returns how long the file must be to take a record, in a commit of its own if need be.
func (f *file) needs(size int) int64 {
	return roundUp(int64(f.End.Byte())+commitHeaderBytes+int64(size), pageBytes)
}

func roundUp(n, multiple int64) int64 { return (n + multiple - 1) / multiple * multiple }

// isFull reports whether a record belongs in the next file. One that is larger than a file gets a file to itself.
func (j *Journal) isFull(f *file, size int) bool {
	return f.End.Byte() > 0 && (f.needs(size) > j.FileBytes || f.Logs >= maxFileLogs || f.Batches >= maxFileBatches)
}

// hasRoom is called with j.mu held.
func (j *Journal) hasRoom(size int) bool {
	f := j.current
	return f != nil && f.needs(size) <= f.allocated && !j.isFull(f, size)
}

// grow allocates space for a record, in a new file if need be. Since no record is taken without space, a full disk
// refuses an append rather than fails a write. Others may take the space first.
func (j *Journal) grow(size int) error {
	j.growMu.Lock()
	defer j.growMu.Unlock()
	j.mu.Lock()
	if j.stopped != nil || j.hasRoom(size) {
		j.mu.Unlock()
		return nil
	}
	if j.current != nil && j.isFull(j.current, size) {
		j.closeFile()
	}
	f := j.current
	began := f == nil
	if began {
		f = &file{File: File{End: j.next.At(0), Began: time.Now()}}
	}
	id, needed := f.ID(), f.needs(size)
	j.mu.Unlock()

	running := j.Observer.Working()
	allocated, err := j.allocate(f, id, needed)
	running.Add(-1)
	if err != nil {
		return err
	}

	j.mu.Lock()
	f.allocated = allocated
	if began {
		j.current = f
		j.next++
		j.unsynced = append(j.unsynced, f)
	}
	j.mu.Unlock()
	j.Observer.Grew(began)
	return nil
}

// allocate gives a file at least the needed length, and creates it if it has none. It returns the length.
func (j *Journal) allocate(f *file, id datafile.ID, needed int64) (allocated int64, err error) {
	if f.allocated == 0 {
		f.handle, err = j.FS.Create(id.Name())
		if err != nil {
			return 0, err
		}
	}
	step := min(max(needed, minStepBytes), maxStepBytes, j.FileBytes/16)
	allocated = max(needed, min(roundUp(needed+step, pageBytes), j.FileBytes))
	err = f.handle.Allocate(f.allocated, allocated)
	if disk.IsFull(err) {
		allocated = needed
		err = f.handle.Allocate(f.allocated, allocated)
	}
	if err != nil && f.allocated == 0 {
		err = errors.Join(err, f.handle.Close())
	}
	return allocated, err
}

// isGrowthDue reports whether a busy file will soon run out of space. The caller holds j.mu.
func (j *Journal) isGrowthDue() bool {
	f := j.current
	return f != nil && j.stopped == nil && f.tried < f.allocated && f.allocated < j.FileBytes &&
		f.allocated >= maxStepBytes && f.allocated-int64(f.End.Byte()) < maxStepBytes
}

// growAhead allocates the next step before anyone needs it, since all appends would wait for that. An error is left to
// the append that does need it. It is called with j.mu held, and releases it while it works.
func (j *Journal) growAhead() {
	f := j.current
	f.tried = f.allocated
	j.mu.Unlock()
	j.growMu.Lock()
	j.mu.Lock()
	id, from, current := f.ID(), f.allocated, j.current == f
	j.mu.Unlock()

	allocated := from
	if current {
		running := j.Observer.Working()
		if to, err := j.allocate(f, id, from+pageBytes); err == nil {
			allocated = to
		}
		running.Add(-1)
	}
	j.mu.Lock()
	f.allocated = allocated
	j.mu.Unlock()
	j.growMu.Unlock()
	j.Observer.Grew(false)
	j.mu.Lock()
}

// closeFile ends the current file. The caller holds growMu and j.mu.
func (j *Journal) closeFile() {
	if j.open.file != nil {
		j.closeRound()
		j.wakeWriter()
	}
	j.closed = append(j.closed, j.current.File)
	j.current = nil
}

// Rotate closes the current file, unless it is empty.
func (j *Journal) Rotate() {
	j.growMu.Lock()
	defer j.growMu.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.current != nil && j.current.End.Byte() > 0 {
		j.closeFile()
	}
}

// Files describes the closed files, in order, and the current one, whose End is 0 if there is none.
// A closed file is complete on the disk once a Sync has returned.
func (j *Journal) Files() (closed []File, current File) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.current != nil {
		current = j.current.File
	}
	return slices.Clone(j.closed), current
}

// End returns where the last written commit ends.
func (j *Journal) End() datafile.Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.writtenTo
}

// Appended returns the bytes of all batches that this Journal has taken.
func (j *Journal) Appended() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.appended
}

// Forget drops the closed files below one, which a checkpoint has passed.
func (j *Journal) Forget(below datafile.ID) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closed = slices.DeleteFunc(j.closed, func(f File) bool { return f.ID() < below })
}
