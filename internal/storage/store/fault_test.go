package store

import (
	"cmp"
	"errors"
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
	_, appendErr := r.tryAppend(l, small)
	for _, err := range []error{appendErr, l.Truncate(0, r.now), r.Remove(l.id), r.Close()} {
		if !errors.Is(err, syscall.EIO) {
			r.t.Fatalf("a stopped store answered %v", err)
		}
	}
	r.Store = nil
}

// The next process can read what the failed sync lost. If it serves that, it must first make it durable.
func TestAFailedSyncStopsTheStore(t *testing.T) {
	for name, size := range map[string]int{"small": small, "large": large} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				l := r.log(1)
				r.commit(l, small)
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

func TestAFailedSyncOfACheckpointOrRepackStopsTheStore(t *testing.T) {
	for n, failed := 1, true; failed; n++ {
		scenario(t, func(r *rig) {
			l := r.log(1)
			r.commit(l, small)
			var syncs atomic.Int32
			files := r.fs
			files.Intercept(func(op, _ string) error {
				if op == "sync" && int(syncs.Add(1)) == n {
					files.FailNextSync()
				}
				return nil
			})
			r.journal.Rotate()
			err := cmp.Or(r.checkpoint(), r.repackAll())
			failed = int(syncs.Load()) >= n
			if !failed {
				r.must(err)
				files.Intercept(nil)
				return
			}
			r.wantStopped(l, 1)
			r.restart(r.fs.Kill())
			r.finishFile()
			r.restart(r.fs.Crash(nil))
			r.wantBatches(r.log(1), 1)
		})
	}
}

func (r *rig) wantFull(l *Log) {
	r.t.Helper()
	if _, err := r.tryAppend(l, large); !errors.Is(err, ErrFull) {
		r.t.Fatalf("got error %v, want %v", err, ErrFull)
	}
}

// fill leaves log 1 with five batches, on a disk that has no room for a sixth.
func (r *rig) fill() {
	r.t.Helper()
	r.policy.SegmentBytes = 1
	for range 5 {
		r.commit(r.log(1), large)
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
		for how, restart := range restarts {
			t.Run(name+" "+how, func(t *testing.T) {
				scenario(t, func(r *rig) {
					r.fill()
					restart(r)
					r.maintain()
					time.Sleep(time.Minute)
					r.wantFull(r.log(2))
					r.wantBatches(r.log(1), 5)

					free(r)
					time.Sleep(2*garbageDelay + 2*spaceCheckInterval)
					r.commit(r.log(2), large)
					r.restart(r.fs.Crash(nil))
					r.wantBatches(r.log(2), 1)
				})
			})
		}
	}
}

func TestAppendsWaitWhileTwoFilesAwaitACheckpoint(t *testing.T) {
	scenario(t, func(r *rig) {
		slowDisk := make(chan struct{})
		r.before = func(op, name string) error {
			if op == "sync" && name == "tables" {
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
		// Beside the closed files there is the one that the last append began.
		if n := appended.Load(); n*size > (maxClosedFiles+1)*r.settings.JournalBytes {
			r.t.Errorf("%d batches were taken and %d synced without a checkpoint", n, l.SyncedEnd())
		}
		close(slowDisk)
		synctest.Wait()
		r.restart(r.fs.Crash(nil))
		r.wantBatches(r.log(1), batches)
	})
}

func TestGarbageThatCouldNotBeDeletedGoesLater(t *testing.T) {
	for name, later := range map[string]func(*rig){
		"at the next checkpoint": (*rig).finishFile,
		"at the next start":      func(r *rig) { r.restart(r.fs.Kill()) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.fs.Intercept(failing("remove", ".journal", syscall.EPERM))
				_, err := r.log(1).DeleteBefore(r.commit(r.log(1), small).End)
				r.must(err)
				r.finishFile()
				r.must(r.repackAll())
				r.wantFiles("0000000001.journal")
				r.fs.Intercept(nil)
				later(r)
				r.wantFiles()
			})
		})
	}
}
