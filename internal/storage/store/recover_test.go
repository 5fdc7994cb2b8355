package store

import (
	"slices"
	"testing"

	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

// These are sequences of faults that random ones rarely reach.

// atEachStop runs a scenario for each n that stops the file system, until one no longer does.
func atEachStop(t *testing.T, run func(r *rig, n int) (stopped bool)) {
	t.Helper()
	for n, stopped := 1, true; stopped && !t.Failed(); n++ {
		scenario(t, func(r *rig) { stopped = run(r, n) })
	}
}

// interrupt stops the file system at the nth change of work, and goes on with what end leaves of it.
func (r *rig) interrupt(n int, work func() error, end func(*disktest.FS) *disktest.FS) (stopped bool) {
	r.t.Helper()
	r.fs.StopAfter(n)
	err := work()
	stopped = r.fs.Stopped()
	if !stopped {
		r.must(err)
	}
	r.abandon(end(r.fs))
	return stopped
}

func powerLoss(fs *disktest.FS) *disktest.FS { return fs.Crash(nil) }

// wantNoResurrection recovers log 1 to its first batch, is killed at the nth step of that, adds a
// batch and loses power.
func (r *rig) wantNoResurrection(n int) (stopped bool) {
	r.t.Helper()
	r.settings.Sync, r.policy.SegmentBytes = true, 1<<20
	r.restart(r.fs.Crash(nil))
	stopped = r.interrupt(n, func() error {
		_, err := r.Log(replicaID(1), deaf{}, r.now)
		return err
	}, (*disktest.FS).Kill)
	r.open().commit(r.log(1), journaled)
	r.restart(r.fs.Crash(nil))
	r.wantBatches(r.log(1), 2)
	return stopped
}

// A new batch of the same size mends the chain to the old ones behind it, unless those are gone for good.
func TestWhatFollowedATornBatchStaysGone(t *testing.T) {
	atEachStop(t, func(r *rig, n int) bool {
		r.settings.Sync = false
		r.reopen()
		r.commit(r.log(1), journaled)
		r.must(r.checkpoint(false))
		torn := r.append(r.log(1), journaled)
		r.append(r.log(1), journaled)
		r.flip(segmentFile(torn), torn.Position+80)
		r.must(r.fs.Sync(segmentFile(torn)))
		return r.wantNoResurrection(n)
	})
}

// The stray is a segment whose predecessor was lost, and at whose offset the log later arrives.
func TestAStraySegmentStaysGone(t *testing.T) {
	atEachStop(t, func(r *rig, n int) bool {
		r.settings.Sync = false
		r.reopen()
		r.commit(r.log(1), journaled)
		r.must(r.checkpoint(false))
		r.append(r.log(1), journaled)
		r.policy.SegmentBytes = 1
		stray := r.append(r.log(1), journaled)
		r.must(r.fs.Sync(segmentFile(stray), replicaID(1).dir()))
		return r.wantNoResurrection(n)
	})
}

// Replay acts on a commit that was written but never synced, and is then cut short by a power loss.
func TestARemovalHappensWhollyOrNotAtAll(t *testing.T) {
	atEachStop(t, func(r *rig, n int) bool {
		r.commit(r.log(1), journaled)
		r.reopen()
		const journalSync = 2 // it follows the write
		r.interrupt(journalSync, func() error { return r.Remove(replicaID(1)) }, (*disktest.FS).Kill)
		stopped := r.interrupt(n, r.tryOpen, powerLoss)
		if slices.Contains(r.open().Replicas(), replicaID(1)) {
			r.wantBatches(r.log(1), 1)
		}
		return stopped
	})
}

// Shrinking the journal cuts off commits, and a later start must not take their absence for damage.
func TestAStartThatShrinksTheJournalMayBeInterrupted(t *testing.T) {
	atEachStop(t, func(r *rig, n int) bool {
		const commits = 6
		for i := range commits {
			if i == commits-1 {
				r.committer.beginCheckpoint() // so that both files are in use
			}
			r.commit(r.log(1), journaled)
		}
		r.abandon(r.fs.Crash(nil))
		r.settings.JournalBytes = 2 * blockBytes
		stopped := r.interrupt(n, r.tryOpen, (*disktest.FS).Kill)
		r.open().wantBatches(r.log(1), commits)
		return stopped
	})
}
