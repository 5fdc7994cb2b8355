package journal

import (
	"slices"
	"time"

	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
)

const (
	// eagerBytes is the size from which a round is written while a sync runs, so that the disk is never idle. A smaller
	// one waits and grows, since it could not be synced any sooner.
	eagerBytes = 256 << 10

	// The first write to allocated space makes its sync commit the file system's own journal too. So while commits are
	// below smallCommitBytes, zeros are written ahead, and that price is paid once for zerosBytes.
	smallCommitBytes = 16 << 10
	zerosBytes       = 256 << 10

	// quietSpan is how long after the last sync an empty commit vouches for it.
	quietSpan = 100 * time.Millisecond
)

var zeros [zerosBytes]byte

// run does whichever stage is due, until the journal has stopped and none is.
func (j *Journal) run() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for {
		switch {
		case j.isSyncDue():
			j.wakeWriter()
			j.sync()
		case j.isWriteDue():
			j.write()
		case j.isGrowthDue():
			j.growAhead()
		case j.stopped != nil && !j.writing && !j.syncing:
			j.work.Broadcast()
			return
		default:
			j.work.Wait()
		}
	}
}

// The methods below are called with j.mu held. Write and sync release it while they work.

func (j *Journal) isSyncDue() bool { return !j.syncing && len(j.written) > 0 }

func (j *Journal) isWriteDue() bool {
	switch r := j.open; {
	case j.writing:
		return false
	case len(j.unwritten) > 0:
		return true
	case r.isEmpty():
		return false
	default:
		return !r.sync || r.size() >= eagerBytes || !j.syncing && len(j.written) == 0
	}
}

func (j *Journal) wakeWriter() {
	if j.isWriteDue() {
		j.work.Signal()
	}
}

// write puts the oldest round into its file.
func (j *Journal) write() {
	if len(j.unwritten) == 0 {
		j.closeRound()
	}
	r := j.unwritten[0]
	j.unwritten = slices.Delete(j.unwritten, 0, 1)
	j.writing = true
	if j.isGrowthDue() {
		j.work.Signal()
	}
	if r.file != nil && j.failure == nil {
		r.header.synced = j.synced
		allocated, overlapsSync := r.file.allocated, j.syncing
		j.unlocked(func() error { return j.writeCommit(r, allocated, overlapsSync) })
		j.writtenTo = r.end
		j.recordsEnd = max(j.recordsEnd, r.recordsEnd())
		j.vouched = r.header.synced
	}
	if r.sync {
		j.written = append(j.written, r)
	} else {
		failure := j.failure
		j.mu.Unlock()
		r.publish(failure)
		j.mu.Lock()
		j.retire(r)
	}
	j.writing = false
}

func (j *Journal) writeCommit(r *round, allocated int64, overlapsSync bool) error {
	var header [commitHeaderBytes]byte
	j.Recent.Put(r.header.at, r.header.appendTo(header[:0], j.Salt))
	// The memory has held other batches, which may have been deleted since.
	//rule:storage-zero-padding
	j.Recent.Put(r.end-datafile.Position(r.header.padding), zeros[:r.header.padding])
	r.copying.Wait()

	f := r.file
	for at := r.header.at; at < r.end; {
		data := j.Recent.Unwritten(at, r.end)
		if err := j.writeAt(f, data, int64(at.Byte())); err != nil {
			return err
		}
		at += datafile.Position(len(data))
	}
	end := int64(r.end.Byte())
	switch {
	case !r.sync:
	case overlapsSync:
		f.handle.StartSync(int64(r.header.at.Byte()), r.size())
	case r.size() < smallCommitBytes && f.zeroed < end && end < allocated:
		f.zeroed = min(end+zerosBytes, allocated)
		return j.writeAt(f, zeros[:f.zeroed-end], end)
	}
	return nil
}

func (j *Journal) writeAt(f *file, data []byte, position int64) error {
	_, err := f.handle.WriteAt(data, position)
	if disk.IsFull(err) {
		j.Observer.OutOfSpace()
		_, err = f.handle.WriteAt(data, position)
	}
	return err
}

// sync makes all that has been written durable, and publishes the rounds that waited for that.
func (j *Journal) sync() {
	rounds, target := j.written, j.writtenTo
	j.written = nil
	j.syncing = true
	if j.failure == nil && target > j.synced {
		files := slices.DeleteFunc(slices.Clone(j.unsynced), func(f *file) bool { return f.ID() > target.File() })
		j.unlocked(func() error { return j.syncFiles(files) })
	}
	var finished []*file
	if j.failure == nil {
		j.synced = target
		finished = j.takeFinished()
		if j.stopped == nil {
			j.quiet.Reset(quietSpan)
		}
	}

	j.mu.Unlock()
	j.publishMu.Lock()
	j.mu.Lock()
	j.syncing = false
	failure := j.failure
	if j.isWriteDue() || j.isSyncDue() {
		j.work.Signal()
	}
	j.mu.Unlock()
	for _, f := range finished {
		_ = f.handle.Close() // it has been synced
	}
	for _, r := range rounds {
		r.publish(failure)
	}
	j.publishMu.Unlock()

	j.mu.Lock()
	for _, r := range rounds {
		j.retire(r)
	}
}

// syncFiles is the only sync of these handles: two at once could hide an error from one of them.
func (j *Journal) syncFiles(files []*file) error {
	defer j.Syncs.Start().Stop()
	linked := true
	for _, f := range files {
		//rule:storage-sync-before-ack
		if err := f.handle.Sync(); err != nil {
			return &disk.SyncError{Cause: err}
		}
		linked = linked && f.linked
		f.linked = true
	}
	//rule:storage-sync-journal-name
	if linked {
		return nil
	}
	if err := j.FS.Sync(datafile.Folder); err != nil {
		return &disk.SyncError{Cause: err}
	}
	return nil
}

// takeFinished returns the closed files that are synced to their end, whose handles are no longer needed.
func (j *Journal) takeFinished() []*file {
	n := 0
	for n < len(j.unsynced) && j.unsynced[n] != j.current && j.unsynced[n].End <= j.synced {
		n++
	}
	finished := j.unsynced[:n:n]
	j.unsynced = j.unsynced[n:]
	return finished
}

// unlocked does I/O without j.mu. A failure is final: after a failed sync the kernel may have dropped the pages, and
// after a failed write the batches that follow could not be replayed.
func (j *Journal) unlocked(io func() error) {
	j.mu.Unlock()
	running := j.Observer.Working()
	err := io()
	running.Add(-1)
	//rule:storage-failed-sync-is-final
	if err != nil {
		j.Stop(err, true)
		j.Observer.Failed(err)
	}
	j.mu.Lock()
}

// vouch writes an empty commit, unless another has told of the last sync. Without it, recovery would take damage in
// the last commits for a torn write, and drop acknowledged records without a word.
func (j *Journal) vouch() {
	//rule:storage-vouch-when-quiet
	if !j.needsVouching() {
		return
	}
	if _, open, err := j.reserve(0); err == nil { // on a full disk, the next checkpoint vouches
		open.copying.Done()
		j.wakeWriter()
		j.mu.Unlock()
	}
}

func (j *Journal) needsVouching() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	// Without a current file, a checkpoint has closed the last one, and vouches for it.
	return j.current != nil && j.open.isEmpty() && j.vouched < min(j.recordsEnd, j.synced)
}
