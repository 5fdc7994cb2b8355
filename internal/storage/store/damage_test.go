package store

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
)

// wantDamage opens log 1.
func (r *rig) wantDamage(file string, position int64, messageParts ...string) {
	r.t.Helper()
	_, err := r.Log(replicaID(1), deaf{}, r.now)
	damage, ok := errors.AsType[*log.Damage](err)
	if !ok || damage.File != file || damage.Position != position {
		r.t.Fatalf("got error %v, want damage to %s at byte %d", err, file, position)
	}
	r.wantError(damage, messageParts...)
}

func TestDamageToWhatWasSyncedInPlace(t *testing.T) {
	// Each harms the second of three batches, and returns the position to be named.
	harms := map[string]func(r *rig, file string, at int64) int64{
		"a value":       func(r *rig, file string, at int64) int64 { r.flip(file, at+500); return at },
		"a length":      func(r *rig, file string, at int64) int64 { r.flip(file, at+9); return at },
		"a base offset": func(r *rig, file string, at int64) int64 { r.flip(file, at+6); return at },
		"half a batch": func(r *rig, file string, at int64) int64 {
			r.writeFile(file, r.readFile(file)[:at+500])
			return at
		},
		"whole batches": func(r *rig, file string, at int64) int64 {
			r.writeFile(file, r.readFile(file)[:at])
			return at
		},
		"the whole file": func(r *rig, file string, _ int64) int64 { r.must(r.fs.Remove(file)); return 0 },
	}
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				l := r.log(1)
				r.commit(l, inPlace)
				second := r.commit(l, inPlace)
				r.commit(l, inPlace)
				r.commit(r.log(2), journaled)
				r.abandon(r.fs.Crash(nil))
				file := segmentFile(second)
				backup := r.readFile(file)
				position := harm(r, file, second.Position)

				for range 2 { // a clean stop must not make the store forget
					r.open()
					r.wantDamage(file, position)
					r.commit(r.log(2), journaled)
					r.close()
				}
				r.writeFile(file, backup)
				r.open()
				r.wantBatches(r.log(1), 3)
				r.wantBatches(r.log(2), 3)
			})
		})
	}
}

func TestTheJournalMendsWhatItHolds(t *testing.T) {
	for name, harm := range map[string]func(r *rig, file string){
		"flipped": func(r *rig, file string) { r.flip(file, 80) },
		"short":   func(r *rig, file string) { r.writeFile(file, r.readFile(file)[:80]) },
		"missing": func(r *rig, file string) { r.must(r.fs.Remove(file)) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.commit(r.log(1), journaled)
				file := segmentFile(r.commit(r.log(1), journaled))
				r.abandon(r.fs.Kill())
				want := r.readFile(file)
				harm(r, file)
				r.open().wantBatches(r.log(1), 2)
				if !bytes.Equal(r.readFile(file), want) {
					r.t.Fatal("the segment differs from what was written")
				}
			})
		})
	}
}

func TestReplayDoesNotHideAShortFileBehindAHole(t *testing.T) {
	scenario(t, func(r *rig) {
		file := segmentFile(r.commit(r.log(1), journaled))
		r.reopen()
		r.commit(r.log(1), journaled)
		r.abandon(r.fs.Kill())
		r.writeFile(file, r.readFile(file)[:70])
		r.open().wantDamage(file, 70)
	})
}

func TestAMissingSegmentIsNamed(t *testing.T) {
	scenario(t, func(r *rig) {
		r.policy.SegmentBytes = 1
		first, second := r.commit(r.log(1), inPlace), r.commit(r.log(1), inPlace)
		r.abandon(r.fs.Crash(nil))
		backup := r.readFile(segmentFile(second))
		r.must(r.fs.Remove(segmentFile(second)))
		r.open().wantDamage(segmentFile(first), int64(len(backup)), "00000000000000000001.log is missing")

		r.writeFile(segmentFile(second), backup)
		r.reopen()
		r.wantBatches(r.log(1), 2)
		r.close()
		r.must(r.fs.Remove(segmentFile(first))) // now one that the catalogue lists
		r.open().wantDamage(segmentFile(first), 0)
	})
}

func TestALostCatalogueKeyDeletesNoFile(t *testing.T) {
	for _, key := range [][]byte{
		logKey(replicaID(1), tagHead), log.SegmentID{}.AppendTo(logKey(replicaID(1), tagSegment)),
	} {
		scenario(t, func(r *rig) {
			r.policy.SegmentBytes = 1
			r.commit(r.log(1), journaled)
			r.commit(r.log(1), journaled)
			r.reopen()
			r.must(r.catalogue.Update(func(w disk.Writer) error { return w.Delete(key) }))
			_, err := r.Log(replicaID(1), deaf{}, r.now)
			r.wantError(err, replicaID(1).dir(), "backup")
			r.wantFiles(replicaID(1).dir(), "00000000000000000000.log", "00000000000000000001.log")
		})
	}
}

func TestALostCatalogueIsRefused(t *testing.T) {
	scenario(t, func(r *rig) {
		r.commit(r.log(1), journaled)
		r.close()
		r.must(r.fs.Remove(catalogueFile))
		r.wantError(r.tryOpen(), catalogueFile, "backup")
	})
}

func TestJournalDamageVersusATornTail(t *testing.T) {
	const commits = 3
	for commit := range int64(commits) {
		for _, within := range []int64{10, commitHeaderBytes + 10} {
			t.Run(fmt.Sprintf("commit %d byte %d", commit, within), func(t *testing.T) {
				scenario(t, func(r *rig) {
					for range commits {
						r.commit(r.log(1), journaled)
					}
					file, position := r.committer.journal.current.file(), commit*blockBytes
					r.abandon(r.fs.Crash(nil))
					r.flip(file, position+within)
					if commit == commits-1 {
						r.open().wantBatches(r.log(1), commits-1)
						return
					}
					r.wantError(r.tryOpen(), fmt.Sprintf("%s is damaged at byte %d:", file, position))
					r.flip(file, position+within)
					r.open().wantBatches(r.log(1), commits)
				})
			})
		}
	}
}
