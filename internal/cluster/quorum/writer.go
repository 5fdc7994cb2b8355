package quorum

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/partita-log/partita/internal/storage/disk"
)

// fullRetryInterval is how often a write that found no space is tried again.
const fullRetryInterval = 500 * time.Millisecond

// writer is the driver's queue for the table. One batch at a time is written, by a goroutine of its own.
type writer struct {
	queue    []write
	taken    int        // how many of them the batch in progress holds
	done     chan error // nil unless a batch or a compaction is in progress
	since    time.Time  // when that began
	full     bool       // the head of the queue has found no space
	retry    <-chan time.Time
	restored uint64 // the index of the last snapshot that Raft has taken in
}

// enqueue sends the messages that need not wait for the disk, and queues the rest behind what Raft wants stored.
func (d *driver) enqueue(ready raft.Ready) (err error) {
	w := write{entries: ready.Entries, mustSync: ready.MustSync}
	if !raft.IsEmptyHardState(ready.HardState) {
		w.hardState = ready.HardState
	}
	if !raft.IsEmptySnap(ready.Snapshot) {
		w.restored, err = decodeSnapshot(ready.Snapshot)
		if err != nil {
			return d.log.unreadable(err)
		}
		w.snapshot = ready.Snapshot
		w.mustSync = true
		d.writer.restored = w.restored.index
	}
	for _, m := range ready.Messages {
		switch m.GetType() {
		case raftpb.MsgStorageAppend:
			w.then = append(w.then, m.GetResponses()...)
		case raftpb.MsgStorageApply:
			// Once a member is gone, nobody may be left to tell this node again that its removal was committed.
			w.mustSync = w.mustSync || slices.ContainsFunc(m.GetEntries(), func(e *raftpb.Entry) bool {
				return e.GetType() != raftpb.EntryNormal
			})
			w.then = append(w.then, m)
		case raftpb.MsgVote:
			// Else others could elect this node for a term that it forgets in a crash, and then stands for again.
			w.then = append(w.then, m)
		default:
			d.send(m)
		}
	}
	if w.hardState != nil || w.mustSync || len(w.then) > 0 {
		d.writer.queue = append(d.writer.queue, w)
	}
	return nil
}

// startWrite begins the next batch if the table is free, and reports whether it has finished already.
func (d *driver) startWrite() (finished bool, err error) {
	w := &d.writer
	if w.done != nil || w.retry != nil {
		return false, nil
	}
	batch, current := slices.Clone(w.queue), d.state
	w.taken = len(batch)
	switch {
	case len(batch) > 0 && !mustSync(batch):
		return true, d.finishWrite(d.log.save(batch))
	case !w.full && d.log.snapshotDue(current):
		w.taken = 0
		d.inBackground(func() error { return d.log.compact(current) })
	case len(batch) > 0:
		d.inBackground(func() error { return d.log.save(batch) })
	}
	return false, nil
}

func (d *driver) inBackground(work func() error) {
	done := make(chan error, 1)
	d.writer.done, d.writer.since = done, time.Now()
	d.tasks.Go(func() { done <- work() })
}

func (d *driver) finishWrite(err error) error {
	w := &d.writer
	wasFull := w.full
	w.done = nil
	w.full = disk.IsFull(err)
	if w.full {
		if !wasFull {
			d.options.Logger.Error(
				"the disk is full; this node cannot follow changes to topics and settings until some space is freed",
				"file", d.log.path)
		}
		w.retry = time.After(fullRetryInterval)
		return nil
	}
	if err != nil {
		return err
	}
	batch := w.queue[:w.taken]
	w.queue = slices.Clone(w.queue[w.taken:])
	for _, written := range batch {
		if err := d.afterWrite(written); err != nil {
			return err
		}
	}
	return nil
}

// afterWrite does what waited for a write.
func (d *driver) afterWrite(w write) error {
	if w.snapshot != nil {
		d.proposals.overtaken(w.restored)
		if err := d.advanceTo(w.restored, effect{}); err != nil {
			return err
		}
	}
	for _, m := range w.then {
		switch {
		case m.GetType() == raftpb.MsgStorageApply:
			if err := d.applyAll(m.GetEntries()); err != nil {
				return err
			}
			d.step(m.GetResponses()...)
		case m.GetTo() == d.options.RaftID:
			d.step(m)
		default:
			d.send(m)
		}
	}
	return nil
}

// stalled reports whether the disk is full, or has been at one write for so long that another node would do better.
func (d *driver) stalled() bool {
	return d.writer.full || d.writer.done != nil && time.Since(d.writer.since) > stallTimeouts*d.options.timeout()
}

// fallenBehind reports whether this node has long failed to store entries, or to announce them.
func (d *driver) fallenBehind() bool {
	return d.stalled() || d.announcer.stuckFor(stuckTimeouts*d.options.timeout())
}
