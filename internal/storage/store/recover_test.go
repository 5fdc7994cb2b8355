package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/log"
)

// tryPut appends one batch with a record for each label, and publishes it. A label's first letter is its key.
func (r *rig) tryPut(n, padding int, labels ...string) error {
	l, err := r.Log(replicaID(n), deaf{}, r.now)
	if err != nil {
		return err
	}
	defer l.Release()
	b := batch.NewBuilder(batch.None)
	for _, label := range labels {
		b.Add(r.now, []byte(label[:1]), []byte(label+strings.Repeat(" ", padding)))
	}
	at, err := l.Append(r.accept(b), 0, r.policies(l.id), r.now)
	if err != nil {
		return err
	}
	synctest.Wait()
	if l.SyncedEnd() != at.End {
		return cmp.Or(r.Err(), errors.New("the batch was not acknowledged"))
	}
	_, _, err = l.AdvanceHighWatermark(at.End, r.now)
	return err
}

func (r *rig) put(n int, labels ...string) {
	r.t.Helper()
	r.must(r.tryPut(n, small, labels...))
}

// truncateAt truncates log 1.
func (r *rig) truncateAt(offset kafka.Offset) error {
	return r.visit(replicaID(1), func(l *Log) error { return l.Truncate(offset, r.now) })
}

// deleteBelow deletes records of log 1.
func (r *rig) deleteBelow(offset kafka.Offset) error {
	return r.visit(replicaID(1), func(l *Log) error {
		_, err := l.DeleteBefore(offset)
		return err
	})
}

// compactAllOf compacts a log up to its end.
func (r *rig) compactAllOf(n int) error {
	policy := r.policy
	policy.Compact, policy.SegmentMs = true, 0
	return r.visit(replicaID(n), func(l *Log) error {
		return r.rewrite(0, func(out *packer) error { return l.compact(&policy, r.now, out) })
	})
}

// contents lists each log that has records by its number, and then their offsets and labels.
func (r *rig) contents() string {
	r.t.Helper()
	var all []string
	for _, id := range slices.SortedFunc(slices.Values(r.Replicas()), ReplicaID.compare) {
		var records []string
		r.must(r.visit(id, func(l *Log) error {
			_, _, err := l.AdvanceHighWatermark(math.MaxInt64, r.now)
			return errors.Join(err, l.Records().Scan(func(record *batch.Record) bool {
				records = append(records, fmt.Sprint(record.Offset, strings.TrimSpace(string(record.Value))))
				return true
			}))
		}))
		if len(records) > 0 {
			all = append(all, fmt.Sprint(id.Partition, records))
		}
	}
	return strings.Join(all, ", ")
}

func (r *rig) wantContents(oneOf ...string) {
	r.t.Helper()
	if got := r.contents(); !slices.Contains(oneOf, got) {
		r.t.Fatalf("the store holds %q, want one of %q", got, oneOf)
	}
}

func (r *rig) tryFinishFile() error {
	r.journal.Rotate()
	return r.checkpoint()
}

// life has every kind of change, each with what the store holds once it has returned. Nothing means as before.
var life = []struct {
	do    func(*rig) error
	holds string
}{
	{func(r *rig) error { return r.tryPut(1, small, "a", "b") }, "1 [0a 1b]"},
	{func(r *rig) error { return r.tryPut(2, large, "c") }, "1 [0a 1b], 2 [0c]"},
	{func(r *rig) error { return r.tryPut(1, small, "d") }, "1 [0a 1b 2d], 2 [0c]"},
	{func(r *rig) error { return r.checkpoint() }, ""},
	{func(r *rig) error { return r.truncateAt(2) }, "1 [0a 1b], 2 [0c]"},
	{func(r *rig) error { return r.tryPut(1, small, "e") }, "1 [0a 1b 2e], 2 [0c]"},
	{func(r *rig) error { return r.tryPut(3, large, "f") }, "1 [0a 1b 2e], 2 [0c], 3 [0f]"}, // in the next file
	{func(r *rig) error { return r.deleteBelow(1) }, "1 [1b 2e], 2 [0c], 3 [0f]"},
	{func(r *rig) error { return r.tryPut(2, small, "cc") }, "1 [1b 2e], 2 [0c 1cc], 3 [0f]"},
	{func(r *rig) error { return r.repackAll() }, ""},
	{func(r *rig) error { return r.Remove(replicaID(3)) }, "1 [1b 2e], 2 [0c 1cc]"},
	{(*rig).tryFinishFile, ""},
	{func(r *rig) error { return cmp.Or(r.compactAllOf(2), r.checkpoint()) }, "1 [1b 2e], 2 [1cc]"},
	{func(r *rig) error { return r.truncateAt(2) }, "1 [1b], 2 [1cc]"},
	{func(r *rig) error { return r.repackAll() }, ""},
	{func(r *rig) error { return r.tryPut(1, small, "g") }, "1 [1b 2g], 2 [1cc]"},
}

// live runs the first steps of life until the disk stops, and returns what the store may then hold.
func (r *rig) live(steps int) (before, after string) {
	r.t.Helper()
	for _, step := range life[:steps] {
		after = cmp.Or(step.holds, before)
		err := step.do(r)
		if err != nil && r.fs.Stopped() {
			break
		}
		r.must(err)
		before = after
		synctest.Wait() // for the merges
	}
	return before, after
}

// endings are the ways in which a run may end at a call.
func endings(seed int) map[string]func(*disktest.FS) *disktest.FS {
	return map[string]func(*disktest.FS) *disktest.FS{
		"all is lost":  func(fs *disktest.FS) *disktest.FS { return fs.Crash(nil) },
		"some is lost": func(fs *disktest.FS) *disktest.FS { return fs.Crash(rand.New(rand.NewPCG(uint64(seed), 0))) },
		"a kill":       (*disktest.FS).Kill,
	}
}

// atEachStop runs a scenario for each n that stops the file system, until one no longer does.
func atEachStop(t *testing.T, run func(r *rig, n int, end func(*disktest.FS) *disktest.FS) (stopped bool)) {
	t.Helper()
	for name := range endings(0) {
		for n, stopped := 1, true; stopped && !t.Failed(); n++ {
			scenario(t, func(r *rig) { stopped = run(r, n, endings(n)[name]) })
			if t.Failed() {
				t.Logf("at call %d, after which %s", n, name)
			}
		}
	}
}

// wantSettled checks that what a start serves stays as it is, whatever follows, and that no file leaks.
func (r *rig) wantSettled(oneOf ...string) {
	r.t.Helper()
	r.wantContents(oneOf...)
	served := r.contents()
	r.restart(r.fs.Crash(nil))
	r.wantContents(served)
	r.finishFile()
	r.must(r.repackAll())
	r.restart(r.fs.Crash(nil))
	r.wantContents(served)
	r.must(r.Remove(r.Replicas()...))
	r.finishFile()
	r.must(r.repackAll())
	r.wantFiles()
	r.checkpointer.turn.take()
	defer r.checkpointer.turn.release()
	if left := r.checkpointer.files.byID; len(left) > 0 {
		r.t.Fatalf("the manifest still has %v", left)
	}
}

func TestACrashAtAnyCallLosesNothingAndBringsNothingBack(t *testing.T) {
	atEachStop(t, func(r *rig, n int, end func(*disktest.FS) *disktest.FS) bool {
		r.fs.StopAfter(n)
		before, after := r.live(len(life))
		stopped := r.fs.Stopped()
		r.restart(end(r.fs))
		r.wantSettled(before, after)
		return stopped
	})
}

func TestAStartMayBeInterruptedAtAnyCall(t *testing.T) {
	for _, steps := range []int{6, 11} {
		atEachStop(t, func(r *rig, n int, end func(*disktest.FS) *disktest.FS) bool {
			_, holds := r.live(steps)
			r.fs.StopAfter(2) // the append is written, and not synced
			r.wantError(r.tryPut(4, small, "z"), "stopped")
			r.abandon(end(r.fs))

			r.fs.StopAfter(n)
			err := r.tryOpen()
			synctest.Wait()
			stopped := r.fs.Stopped()
			if !stopped {
				r.must(err)
			}
			r.restart(end(r.fs))
			r.wantSettled(holds, holds+", 4 [0z]")
			return stopped
		})
	}
}

// A new batch of the same size would mend the chain to the old ones behind it, unless those are gone for good.
func TestWhatFollowedATornCommitStaysGone(t *testing.T) {
	atEachStop(t, func(r *rig, n int, end func(*disktest.FS) *disktest.FS) bool {
		r.settings.Sync = false
		r.reopen()
		r.put(1, "a")
		r.must(r.checkpoint())
		torn := r.journal.End()
		r.put(1, "b")
		r.put(1, "c")
		r.flip(torn.File().Name(), int64(torn.Byte())+200)
		r.must(r.fs.Sync(torn.File().Name()))
		r.abandon(r.fs.Crash(nil))

		r.settings.Sync = true
		r.fs.StopAfter(n)
		_ = r.tryOpen() // it may be stopped
		stopped := r.fs.Stopped()
		r.restart(end(r.fs))
		r.put(1, "d")
		r.restart(r.fs.Crash(nil))
		r.wantContents("1 [0a 1d]")
		return stopped
	})
}

func TestNoTableDescribesUnsyncedBytes(t *testing.T) {
	withoutSync(t, func(r *rig) {
		r.put(1, "a")
		r.must(r.checkpoint())
		r.put(1, "b")
		r.restart(r.fs.Crash(nil))
		r.wantContents("1 [0a]")
	})
}

// A process that was killed may have left its last manifest in the system's cache alone.
func TestAStartSyncsTheManifestBeforeItDeletesOnItsWord(t *testing.T) {
	for _, stray := range []string{"tables/0000000099.table", datafile.FirstPack.Name()} {
		scenario(t, func(r *rig) {
			r.put(1, "a")
			r.close()
			r.writeFile(stray, []byte("x"))
			var calls []string
			r.fs.Intercept(func(op, name string) error {
				if op == "remove" || op == "sync" && name == manifestFile {
					calls = append(calls, name)
				}
				return nil
			})
			r.open().close()
			if !slices.Contains(calls, stray) || calls[0] != manifestFile {
				r.t.Fatalf("it synced and removed %v", calls)
			}
		})
	}
}

func TestALogThatIsRemovedDuringACheckpointLeavesNoRows(t *testing.T) {
	scenario(t, func(r *rig) {
		r.put(1, "a")
		r.put(2, "b")
		r.must(r.checkpoint())
		r.put(1, "c")
		first, second := r.log(1), r.log(2)
		r.journal.Rotate()

		// The checkpoint has taken the removals, and waits for the first log, when the second goes.
		first.mu.Lock()
		r.removals.ids = []ReplicaID{replicaID(9)}
		var running sync.WaitGroup
		running.Go(func() { r.must(r.checkpoint()) })
		for waiting := true; waiting; runtime.Gosched() {
			r.removals.mu.Lock()
			waiting = len(r.removals.ids) > 0
			r.removals.mu.Unlock()
		}
		r.append(second, small)
		r.must(r.Remove(second.id))
		first.mu.Unlock()
		running.Wait()
		r.restart(r.fs.Crash(nil))
		r.wantSettled("1 [0a 1c]")
	})
}

func TestALogMayBeNamedTwiceForRemoval(t *testing.T) {
	scenario(t, func(r *rig) {
		r.put(1, "a")
		r.put(2, "b")
		r.must(r.Remove(replicaID(1), replicaID(3), replicaID(1)))
		r.wantSettled("2 [0b]")
	})
}

func TestWrongCountsOfLiveBytesDeleteNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		r.put(1, "a")
		r.put(2, "b")
		r.finishFile()
		r.checkpointer.turn.take()
		r.checkpointer.files.edit(datafile.FirstJournal).Live = 0
		r.checkpointer.turn.release()
		r.reopen()
		r.maintain()
		r.wait(time.Minute)
		r.restart(r.fs.Crash(nil))
		r.wantContents("1 [0a], 2 [0b]")
	})
}

func TestAChangeDuringARepackWins(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*rig) error
		want   string
	}{
		"truncation": {
			func(r *rig) error { return cmp.Or(r.truncateAt(1), r.tryPut(1, small, "x")) }, "1 [0a 1x], 2 [0c]",
		},
		"deletion": {func(r *rig) error { return r.deleteBelow(1) }, "1 [1b], 2 [0c]"},
		"removal":  {func(r *rig) error { return r.Remove(replicaID(1)) }, "2 [0c]"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.put(1, "a")
				r.put(1, "b")
				r.put(2, "c")
				r.finishFile()
				r.fs.Intercept(func(op, name string) error {
					if op == "sync" && name == datafile.FirstPack.Name() {
						return cmp.Or(c.change(r), r.checkpoint())
					}
					return nil
				})
				r.must(r.repackAll())
				r.wantContents(c.want)
				r.restart(r.fs.Crash(nil))
				r.wantSettled(c.want)
			})
		})
	}
}

func TestAReplyIsReadAfterItsFileIsRepackedAndItsLogHasSlept(t *testing.T) {
	scenario(t, func(r *rig) {
		r.put(1, "a")
		r.put(1, "b")
		r.reopen()
		var slice log.Slice
		var err error
		r.use(1, func(l *Log) { slice, err = l.Records().Read(log.Query{MaxBytes: 1 << 20}) })
		want, readErr := slice.Bytes()
		r.must(errors.Join(err, readErr, r.repackAll()))
		r.wantFiles("0000000001.pack")
		if got, err := slice.Bytes(); err != nil || len(got) == 0 || !slices.Equal(got, want) {
			r.t.Fatalf("the reply has changed, with error %v", err)
		}
	})
}

func TestALostManifestOrRecordOfItIsRefused(t *testing.T) {
	for _, key := range [][]byte{nil, stateKey, tablesKey, fileKey(datafile.FirstJournal)} {
		scenario(t, func(r *rig) {
			r.put(1, "a")
			r.close()
			db, err := r.fs.OpenTable(manifestFile)
			r.must(errors.Join(err, db.Update(func(w disk.Writer) error { return w.DeletePrefix(key) })))
			r.wantError(r.tryOpen(), manifestFile, "backup")
			r.wantFiles("0000000001.journal")
		})
	}
}

// Damage must never pass for a torn write once a later commit, a moment of quiet or a checkpoint has vouched for it.
func TestDamageVersusATornTail(t *testing.T) {
	const page, inCommitHeader, inRecordHeader, inBatchHeader, inValue = 4096, 10, 50, 90, 200
	for name, vouch := range map[string]func(*rig){
		"nothing":        nil,
		"a later commit": func(r *rig) { r.put(2, "z") },
		"quiet":          func(r *rig) { r.wait(200 * time.Millisecond) },
		"a checkpoint":   func(r *rig) { r.must(r.checkpoint()) },
	} {
		for _, within := range []int64{inCommitHeader, inRecordHeader, inBatchHeader, inValue} {
			t.Run(fmt.Sprint(name, " ", within), func(t *testing.T) {
				scenario(t, func(r *rig) {
					r.put(1, "a")
					r.put(1, "b")
					if vouch != nil {
						vouch(r)
					}
					file := datafile.FirstJournal.Name()
					r.abandon(r.fs.Kill())
					r.flip(file, page+within)
					switch {
					case vouch == nil:
						r.open().wantContents("1 [0a]")
					case within == inValue:
						batches, err := r.open().readAll(r.log(1), 1)
						if damage, ok := errors.AsType[*log.Damage](err); !ok || damage.From != 1 || damage.To != 2 {
							r.t.Fatalf("got %d batches and error %v", len(batches), err)
						}
					default:
						r.wantError(r.tryOpen(), file, "at byte 4096", "partita repair")
						r.flip(file, page+within)
						r.open().wantBatches(r.log(1), 2)
					}
				})
			})
		}
	}
}

// The commit that vouches for a damaged one may itself be torn, and then a start cuts it off.
func TestADamagedCommitOutlivesItsVoucher(t *testing.T) {
	atEachStop(t, func(r *rig, n int, end func(*disktest.FS) *disktest.FS) bool {
		const page, inValue = 4096, 200
		r.put(1, "a")
		r.put(2, "b")
		r.abandon(r.fs.Kill())
		r.flip(datafile.FirstJournal.Name(), inValue)
		r.flip(datafile.FirstJournal.Name(), page+inValue)
		r.must(r.fs.Sync(datafile.FirstJournal.Name()))

		r.fs.StopAfter(n)
		_ = r.tryOpen() // it may be stopped
		synctest.Wait()
		stopped := r.fs.Stopped()
		r.restart(end(r.fs))
		if _, err := r.readAll(r.log(1), 1); !errors.As(err, new(*log.Damage)) {
			r.t.Fatalf("an acknowledged batch is gone without a word; error %v", err)
		}
		return stopped
	})
}

func TestAMissingJournalFileIsRefused(t *testing.T) {
	scenario(t, func(r *rig) {
		r.put(1, "a")
		r.wait(2 * garbageDelay)
		r.abandon(r.fs.Crash(nil))
		r.must(r.fs.Remove(datafile.FirstJournal.Name()))
		r.wantError(r.tryOpen(), datafile.FirstJournal.Name(), "missing")
	})
}
