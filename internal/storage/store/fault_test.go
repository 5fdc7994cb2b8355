package store

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/kafka"
)

func (r *rig) wantStopped(l *Log, syncedEnd kafka.Offset) {
	r.t.Helper()
	synctest.Wait()
	if len(r.fatal) != 1 || !errors.Is(<-r.fatal, syscall.EIO) || l.SyncedEnd() != syncedEnd {
		r.t.Fatalf("the store has error %v and is synced to %d, want EIO and %d", r.Err(), l.SyncedEnd(), syncedEnd)
	}
	_, appendErr := r.tryAppend(l, journaled)
	for _, err := range []error{appendErr, l.Truncate(0, r.now), r.Remove(l.id), r.Close()} {
		if !errors.Is(err, syscall.EIO) {
			r.t.Fatalf("a stopped store answered %v", err)
		}
	}
	r.Store = nil
}

// The next process can read what the failed sync lost. If it serves that, it must first make it durable.
func TestAFailedSyncStopsTheStore(t *testing.T) {
	for name, size := range map[string]int{"journaled": journaled, "in place": inPlace} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				l := r.log(1)
				r.commit(l, journaled)
				r.fs.FailNextSync()
				r.append(l, size)
				r.wantStopped(l, 1)

				r.restart(r.fs.Kill())
				r.wantBatches(r.log(1), 2)
				r.restart(r.fs.Crash(nil))
				r.wantBatches(r.log(1), 2)
			})
		})
	}
}

func TestReplayRewritesWhatAFailedCheckpointLost(t *testing.T) {
	scenario(t, func(r *rig) {
		file := segmentFile(r.commit(r.log(1), journaled))
		r.fs.FailNextSync() // the checkpoint fails at its first name, a folder, so the segment is failed here
		r.wantError(r.fs.Sync(file), "input/output")
		r.fs.FailNextSync()
		r.wantError(r.checkpoint(false), "a sync failed")
		r.wantStopped(r.log(1), 1)

		r.restart(r.fs.Kill())
		r.restart(r.fs.Crash(nil))
		r.wantBatches(r.log(1), 1)
	})
}

func (r *rig) wantFull(l *Log) {
	r.t.Helper()
	if _, err := r.tryAppend(l, inPlace); !errors.Is(err, ErrFull) {
		r.t.Fatalf("got error %v, want %v", err, ErrFull)
	}
}

// fill leaves log 1 with five segments, on a disk that has no room for a sixth.
func (r *rig) fill() {
	r.t.Helper()
	r.policy.SegmentBytes = 1
	for range 5 {
		r.commit(r.log(1), inPlace)
	}
	r.fs.SetFree(1000)
	r.wantFull(r.log(1))
}

func TestAFullDiskRecovers(t *testing.T) {
	for name, free := range map[string]func(*rig){
		"the disk grows":      func(r *rig) { r.fs.SetFree(1 << 20) },
		"records are deleted": func(r *rig) { _, err := r.log(1).DeleteBefore(4); r.must(err) },
		"a log is removed":    func(r *rig) { r.must(r.Remove(replicaID(1))) },
	} {
		for how, restart := range map[string]func(*rig){
			"running":       func(*rig) {},
			"after a stop":  (*rig).reopen,
			"after a crash": func(r *rig) { r.restart(r.fs.Crash(nil)) },
		} {
			t.Run(name+" "+how, func(t *testing.T) {
				scenario(t, func(r *rig) {
					r.fill()
					restart(r)
					time.Sleep(time.Minute)
					r.wantFull(r.log(2))
					r.wantBatches(r.log(1), 5)

					free(r)
					time.Sleep(garbageDelay + 2*spaceCheckInterval)
					r.commit(r.log(2), inPlace)
					r.restart(r.fs.Crash(nil))
					r.wantBatches(r.log(2), 1)
				})
			})
		}
	}
}

func TestAppendsWaitWhileBothJournalsAreFull(t *testing.T) {
	scenario(t, func(r *rig) {
		slowDisk := make(chan struct{})
		r.before = func(op, name string) error {
			if op == "sync" && strings.HasSuffix(name, ".log") {
				<-slowDisk
			}
			return nil
		}
		r.reopen()
		const batches, size = 100, 8000
		l := r.log(1)
		var appended atomic.Int64
		go func() {
			for range batches {
				if _, err := r.tryAppend(l, size); err == nil {
					appended.Add(1)
				}
			}
		}()
		synctest.Wait()
		// Beside the journals there is the round that waits for one, and the open round.
		if n := appended.Load(); n*size > 3*r.settings.JournalBytes || kafka.Offset(n) == l.SyncedEnd() {
			r.t.Errorf("%d batches were taken and %d synced without a checkpoint", n, l.SyncedEnd())
		}
		close(slowDisk)
		synctest.Wait()
		r.restart(r.fs.Crash(nil))
		r.wantBatches(r.log(1), batches)
	})
}

func TestGarbageThatCouldNotBeDeletedGoesAtTheNextStart(t *testing.T) {
	scenario(t, func(r *rig) {
		r.before = func(op, _ string) error {
			if op == "remove" {
				return syscall.EPERM
			}
			return nil
		}
		r.reopen()
		_, err := r.log(1).DeleteBefore(r.commit(r.log(1), journaled).End)
		r.must(err)
		r.before = nil
		r.reopen()
		r.maintain()
		synctest.Wait()
		r.wantFiles(replicaID(1).dir())
	})
}
