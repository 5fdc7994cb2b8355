package store

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/log"
)

// The logs with these numbers are each a topic of its own, with such a policy. All others keep everything.
const compacted, expiring = 100, 101

func (r *rig) mixedPolicies() Policies {
	kept, compacts, expires := r.policy, r.policy, r.policy
	compacts.Compact, compacts.Delete, compacts.SegmentMs = true, false, 1000
	expires.RetentionMs, expires.SegmentBytes = 1000, 1
	return func(id ReplicaID) *log.Config {
		switch id.Topic[1] {
		case compacted:
			return &compacts
		case expiring:
			return &expires
		}
		return &kept
	}
}

func (r *rig) maintainMixed() { r.Maintain(r.mixedPolicies(), func(ReplicaID) {}) }

// onVolume begins again on an empty volume.
func (r *rig) onVolume(bytes int64) {
	r.abandon(disktest.New())
	r.fs.SetFree(bytes)
	r.open()
}

func (r *rig) usedBytes() int64 {
	total, free, err := r.fs.Space()
	r.must(err)
	return total - free
}

// fillShared lets logs take turns until the disk is full, and returns the number of rounds that all of them had.
func (r *rig) fillShared(size int, label func(round int) []string, logs ...int) (rounds int) {
	r.t.Helper()
	for ; ; rounds++ {
		for _, n := range logs {
			err := r.tryPut(n, size, label(rounds)...)
			if errors.Is(err, ErrFull) {
				return rounds
			}
			r.must(err)
		}
	}
}

func oneKey(int) []string { return []string{"k"} }

func (r *rig) wantAtLeast(n, batches int) {
	r.t.Helper()
	if got, err := r.readAll(r.log(n), 1<<20); err != nil || len(got) < batches {
		r.t.Fatalf("log %d has %d batches and error %v, want %d", n, len(got), err, batches)
	}
}

var restarts = map[string]func(*rig){
	"running":       func(*rig) {},
	"after a stop":  (*rig).reopen,
	"after a crash": func(r *rig) { r.restart(r.fs.Crash(nil)) },
}

func TestDeletingFreesAFullDiskWhoseFilesAreAllShared(t *testing.T) {
	for name, free := range map[string]func(r *rig, rounds int) error{
		"a topic": func(r *rig, _ int) error { return r.Remove(replicaID(1)) },
		"records": func(r *rig, rounds int) error { return r.deleteBelow(kafka.Offset(rounds - 1)) },
	} {
		for how, restart := range restarts {
			t.Run(name+" "+how, func(t *testing.T) {
				scenario(t, func(r *rig) {
					r.settings.JournalBytes = 256 << 10
					r.onVolume(4 << 20)
					rounds := r.fillShared(20_000, oneKey, 1, 2, 3)
					r.wait(time.Minute)
					restart(r)
					r.maintainMixed()
					r.must(free(r, rounds))
					r.wait(10 * time.Second)
					for range rounds / 2 {
						r.must(r.tryPut(4, 20_000, "k"))
					}
					r.restart(r.fs.Crash(nil))
					r.wantAtLeast(2, rounds)
					r.wantAtLeast(3, rounds)
				})
			})
		}
	}
}

func TestAFullNodeStillCompacts(t *testing.T) {
	scenario(t, func(r *rig) {
		r.settings.JournalBytes = 256 << 10
		r.onVolume(4 << 20)
		rounds := r.fillShared(20_000, oneKey, 1, compacted)
		r.maintainMixed()
		r.wait(5 * time.Minute)
		r.wantBatches(r.log(compacted), 1)
		r.wantAtLeast(1, rounds)
		r.must(r.tryPut(1, 20_000, "k"))
	})
}

// Here compaction rewrites every batch, and frees next to nothing.
func TestCompactionLeavesAFullDiskTheRoomToRepack(t *testing.T) {
	scenario(t, func(r *rig) {
		r.settings.JournalBytes = 256 << 10
		r.onVolume(8 << 20)
		for round := 0; !r.Full(); round++ {
			b := batch.NewBuilder(batch.None).Add(r.now, []byte("k"), nil)
			b.Add(r.now, fmt.Append(nil, round), make([]byte, 8000))
			r.use(compacted, func(l *Log) {
				at, _ := l.Append(r.accept(b), 0, &r.policy, r.now) // the disk may be full
				synctest.Wait()
				_, _, err := l.AdvanceHighWatermark(at.End, r.now)
				r.must(err)
			})
			_, _ = r.tryPut(1, 20_000, "k"), r.tryPut(2, 30_000, "k")
		}
		r.wait(time.Minute)
		r.policies = r.mixedPolicies()
		r.compactAll(r.now)
		r.settings.CleanerEnable = false
		r.reopen()
		r.maintainMixed()
		r.must(r.deleteBelow(r.Summary(replicaID(1)).HighWatermark))
		r.wait(time.Minute)
		r.must(r.tryPut(3, 20_000, "k"))
	})
}

func TestASmallVolumeHoldsMostlyData(t *testing.T) {
	scenario(t, func(r *rig) {
		const volume, size = 80 << 20, 1 << 20
		r.settings.JournalBytes, r.reserveBytes = 256<<20, 512<<20
		r.onVolume(volume)
		r.maintainMixed()
		r.put(1, "a")
		r.wait(time.Minute)
		if used := r.usedBytes(); used > 3<<20 {
			r.t.Fatalf("a node with one record takes %d bytes", used)
		}
		rounds := r.fillShared(size, oneKey, 1, 2)
		if 2*rounds*size < volume*2/3 {
			r.t.Fatalf("it was full after %d bytes", 2*rounds*size)
		}
		r.must(r.Remove(replicaID(1)))
		r.wait(10 * time.Second)
		r.must(r.tryPut(3, size, "k"))
		r.must(r.Remove(replicaID(2), replicaID(3)))
		r.wait(10 * time.Second)
		if used := r.usedBytes(); used > 3<<20 {
			r.t.Fatalf("an emptied node takes %d bytes", used)
		}
	})
}

func TestSizes(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct{ journal, reserve, volume, wantFile, wantReserve int64 }{
		{256 * mib, 512 * mib, 1 << 40, 256 * mib, 512 * mib},
		{256 * mib, 512 * mib, 80 * mib, 5 * mib, 20 * mib},
		{256 * mib, 1, 1 << 40, 256 * mib, 512 * mib},
		{256 * mib, 0, 1 << 40, 256 * mib, 0},
		{1 << 40, 512 * mib, 1 << 50, maxFileBytes, 2 * maxFileBytes},
		{256 * mib, 512 * mib, 0, minFileBytes, 2 * minFileBytes},
	} {
		s := sizesFor(c.journal, c.reserve, c.volume)
		if s.file != c.wantFile || s.reserveFor(1<<40) != c.wantReserve || s.reserveFor(0) > minReserveBytes {
			t.Errorf("%+v gave %+v", c, s)
		}
	}
}

const secret = "secret"

// deletions each write the secret to a log, and return what deletes it.
var deletions = map[string]func(r *rig) func() error{
	"a topic": func(r *rig) func() error {
		r.put(1, secret)
		return func() error { return r.Remove(replicaID(1)) }
	},
	"a batch": func(r *rig) func() error {
		r.put(1, secret)
		r.put(1, "a")
		return func() error { return r.deleteBelow(1) }
	},
	"half a batch": func(r *rig) func() error {
		r.put(1, secret, "a")
		return func() error { return r.deleteBelow(1) }
	},
	"truncation": func(r *rig) func() error {
		r.put(1, "a")
		r.put(1, secret)
		return func() error { return r.truncateAt(1) }
	},
	"retention": func(r *rig) func() error {
		r.put(expiring, secret)
		return func() error {
			r.expireAll(r.now + 2000)
			return nil
		}
	},
	"compaction": func(r *rig) func() error {
		r.put(compacted, secret, "a", "s")
		return func() error { return errors.Join(r.compactAllOf(compacted), r.checkpoint()) }
	},
}

func TestWhatIsDeletedIsErasedInTime(t *testing.T) {
	places := map[string]func(*rig){
		"the open file": func(*rig) {},
		"a pack":        func(r *rig) { r.finishFile(); r.must(r.repackAll()) },
	}
	for what, write := range deletions {
		for where, move := range places {
			for how, restart := range restarts {
				t.Run(what+" in "+where+" "+how, func(t *testing.T) {
					scenario(t, func(r *rig) {
						r.settings.EraseMax, r.settings.JournalBytes = 4*time.Minute, 1<<20
						r.reopen()
						r.policies = r.mixedPolicies()
						del := write(r)
						for _, n := range []int{2, compacted, expiring} { // so that no file is half dead
							r.now += 3_600_000
							r.must(r.tryPut(n, large, "k"))
							r.now -= 3_600_000
						}
						move(r)
						if !r.stores(secret) {
							r.t.Fatal("the search does not find what is there")
						}
						r.must(del())
						var maintained *Store
						for range 3 { // a restart must not set the clock back
							restart(r)
							if maintained != r.Store {
								maintained = r.Store
								r.maintainMixed()
							}
							r.wait(r.settings.EraseMax / 3)
						}
						if r.stores(secret) || !r.Usage().DeadSince.IsZero() {
							r.t.Fatalf("it is still there, or said to be: %+v", r.Usage())
						}
						r.wantBatches(r.log(2), 1)
					})
				})
			}
		}
	}
}

func TestErasureUsesTheReserveOnANearlyFullDisk(t *testing.T) {
	scenario(t, func(r *rig) {
		r.settings.EraseMax = 4 * time.Minute
		r.reopen()
		r.put(1, secret)
		r.must(r.tryPut(2, large, "k"))
		r.must(r.Remove(replicaID(1)))
		r.finishFile()
		r.fs.SetFree(large)
		r.maintainMixed()
		r.wait(r.settings.EraseMax)
		if r.stores(secret) {
			r.t.Fatal("it is still there")
		}
		r.wantBatches(r.log(2), 1)
	})
}

// Commits are put together in memory that has held others.
func TestPaddingHoldsNoOldRecords(t *testing.T) {
	scenario(t, func(r *rig) {
		r.must(r.tryPut(1, 0, strings.Repeat(secret, large/len(secret))))
		r.finishFile()
		for range 2 * r.settings.JournalBytes / 4096 {
			r.put(2, "a")
		}
		r.inEachFile(func(name string, data []byte) {
			if name != datafile.FirstJournal.Name() && strings.Contains(string(data), secret) {
				r.t.Errorf("%s has a copy", name)
			}
		})
	})
}

func TestSmallFilesMergeAndFewRemain(t *testing.T) {
	scenario(t, func(r *rig) {
		const files = mergeFanIn*mergeFanIn + 1
		r.settings.JournalBytes = 16 << 20
		r.reopen()
		var packs atomic.Int32
		r.fs.Intercept(func(op, name string) error {
			if op == "create" && strings.HasSuffix(name, ".pack") {
				packs.Add(1)
			}
			return nil
		})
		r.maintainMixed()
		for range files {
			r.put(1, "a")
			r.finishFile()
			synctest.Wait()
		}
		left := r.finishedFiles()
		if len(left) != 2 || left[1].Level != 2 || packs.Load() != mergeFanIn+1 {
			r.t.Fatalf("after %d packs the files are %+v", packs.Load(), left)
		}
		r.wantBatches(r.log(1), files)
	})
}
