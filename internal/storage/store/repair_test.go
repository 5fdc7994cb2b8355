package store

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/log"
)

const repairedLogs = 3

// toRepair leaves a killed store with a pack, a finished journal file and an unfinished one, and returns its batches.
func (r *rig) toRepair() map[int][]string {
	write := func() {
		for range 3 {
			for n := range repairedLogs {
				r.use(n, func(l *Log) { r.commit(l, 100) })
			}
		}
	}
	write()
	r.finishFile()
	r.must(r.repackAll())
	write()
	r.use(1, func(l *Log) { r.must(l.Truncate(4, r.now)) })
	r.use(2, func(l *Log) {
		_, err := l.DeleteBefore(2)
		r.must(err)
	})
	r.use(repairedLogs, func(l *Log) { r.commit(l, 100) })
	r.must(r.Remove(replicaID(repairedLogs)))
	write()
	r.finishFile()
	write()
	r.must(r.checkpoint())
	write()
	want := r.batchesByLog()
	r.abandon(r.fs.Kill())
	return want
}

// batchesByLog has a line for each batch, and for each damaged range.
func (r *rig) batchesByLog() map[int][]string {
	all := map[int][]string{}
	for _, id := range r.Replicas() {
		n := int(id.Partition)
		r.use(n, func(l *Log) {
			bounds, err := l.Records().Bounds()
			r.must(err)
			for c := (log.Copier{Next: bounds.Start}); c.Next < bounds.End; {
				found, err := l.Records().Copy(&c, 1)
				if damage, ok := err.(*log.Damage); ok { //nolint:errorlint // Copy does not wrap it
					all[n], c.Next = append(all[n], "damaged"), damage.To
					continue
				}
				r.must(err)
				data, err := found.Bytes()
				r.must(err)
				all[n] = append(all[n], string(data))
			}
		})
	}
	return all
}

func (r *rig) lastFile(folder, suffix string) string {
	names, err := r.fs.List(folder)
	r.must(err)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, suffix) })
	return folder + "/" + slices.Max(names)
}

// recordOf returns the position of one of a log's records in a journal file.
func (r *rig) recordOf(file string, n, nth int) int64 {
	data, owner, at := r.readFile(file), replicaID(n).Owner(), -1
	for range nth + 1 {
		at += 1 + bytes.Index(data[at+1:], owner[:])
	}
	return int64(at)
}

var harms = map[string]struct {
	do   func(*rig)
	lost map[int]int // for a log, which batch from its end
}{
	"no manifest":   {do: func(r *rig) { r.must(r.fs.Remove(manifestFile)) }},
	"no tables":     {do: func(r *rig) { r.must(r.fs.Remove("tables")) }},
	"no last table": {do: func(r *rig) { r.must(r.fs.Remove(r.lastFile("tables", ".table"))) }},
	"a bad block":   {do: func(r *rig) { r.flip(r.lastFile("tables", ".table"), 40) }},
	"only data files": {do: func(r *rig) {
		r.must(r.fs.Remove(manifestFile))
		r.must(r.fs.Remove("tables"))
	}},
	"a bad commit header": {do: func(r *rig) { r.flip(r.lastFile("data", ".journal"), 4096+10) }},
	"a bad record that rows name": {lost: map[int]int{1: 5}, do: func(r *rig) {
		file := r.lastFile("data", ".journal")
		r.flip(file, r.recordOf(file, 1, 1))
	}},
	"a bad record after the checkpoint": {lost: map[int]int{0: 2}, do: func(r *rig) {
		file := r.lastFile("data", ".journal")
		r.flip(file, r.recordOf(file, 0, 4))
	}},
}

func (r *rig) wantRepaired(want map[int][]string, lost map[int]int) {
	r.t.Helper()
	want = maps.Clone(want)
	for n, back := range lost {
		want[n] = slices.Clone(want[n])
		want[n][len(want[n])-back] = "damaged"
	}
	r.open()
	if got := r.batchesByLog(); !reflect.DeepEqual(got, want) || !r.MayHaveLost() {
		r.t.Fatalf("may have lost: %t; got\n%#v, want\n%#v", r.MayHaveLost(), got, want)
	}
}

func TestRepairSalvagesWhatTheFilesTell(t *testing.T) {
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.settings.JournalBytes = 1 << 20
				r.reopen()
				want := r.toRepair()
				harm.do(r)
				journal := r.lastFile("data", ".journal")
				before := r.readFile(journal)
				report, err := Repair(t.Context(), r.fs, nil)
				r.must(err)
				if len(report.Findings) == 0 || !bytes.Equal(r.readFile(report.Aside+"/"+journal), before) {
					t.Fatalf("the journal is not aside, or nothing was found: %+v", report)
				}
				for n := range harm.lost {
					if d := report.Doubted; len(d) != 1 || d[0].ID != replicaID(n) || len(d[0].Lost) != 1 {
						t.Fatalf("the report doubts %+v", d)
					}
				}
				r.wantRepaired(want, harm.lost)

				// It goes on as any store does.
				r.use(2, func(l *Log) { r.commit(l, 100) })
				want = r.batchesByLog()
				r.finishFile()
				if harm.lost == nil {
					r.must(r.repackAll())
				}
				r.close()
				r.wantRepaired(want, nil)
			})
		})
	}
}

func TestRepairSurvivesAnInterruptionAtEveryStep(t *testing.T) {
	for _, name := range []string{"no manifest", "a bad block", "a bad record that rows name"} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.settings.JournalBytes = 1 << 20
				r.reopen()
				want := r.toRepair()
				harms[name].do(r)
				harmed, random := r.fs, rand.New(rand.NewPCG(1, 1))
				r.must(syncTree(harmed, "."))
				for step, finished := 1, false; !finished; step++ {
					for _, kill := range []bool{false, true} {
						r.fs = harmed.Crash(nil)
						for round, after := range []int{step, 1 + random.IntN(40)} {
							r.fs.StopAfter(after)
							_, err := Repair(t.Context(), r.fs, nil)
							finished = finished || round == 0 && err == nil
							if kill && round == 0 {
								r.fs = r.fs.Kill()
							} else {
								r.fs = r.fs.Crash(random)
							}
						}
						_, err := Repair(t.Context(), r.fs, nil)
						r.must(err)
						r.fs = r.fs.Crash(random)
						r.wantRepaired(want, harms[name].lost)
						r.close()
					}
				}
			})
		})
	}
}

func syncTree(fsys disk.FS, name string) error {
	names, _ := fsys.List(name) // none for a file
	for _, entry := range names {
		if err := syncTree(fsys, name+"/"+entry); err != nil {
			return err
		}
	}
	return fsys.Sync(name)
}

func TestRepairAndInspectionChangeNothingInASoundStore(t *testing.T) {
	scenario(t, func(r *rig) {
		r.toRepair()
		r.fs.Intercept(func(op, name string) error {
			if op != "open" {
				t.Errorf("%s %s", op, name)
			}
			return nil
		})
		report, err := Repair(t.Context(), r.fs, nil)
		if err != nil || !reflect.DeepEqual(report, &Repaired{Logs: repairedLogs}) {
			t.Errorf("got %+v, %v", report, err)
		}
	})
}

func TestAHalfRepairedStoreDoesNotOpen(t *testing.T) {
	scenario(t, func(r *rig) {
		r.toRepair()
		r.must(r.fs.Remove(manifestFile))
		r.fs.Intercept(func(op, name string) error {
			if op == "rename" && name == repairFolder {
				return disktest.ErrStopped
			}
			return nil
		})
		_, err := Repair(t.Context(), r.fs, nil)
		r.wantError(err, repairFolder)
		r.wantError(r.tryOpen(), "a repair was interrupted", "partita repair --data")
	})
}

func TestTheHigherEpochWinsAndThenTheLaterCopy(t *testing.T) {
	of := func(file datafile.ID, epoch kafka.Epoch, from, to kafka.Offset) claim {
		return claim{piece{StoredExtent: log.StoredExtent{At: file.At(0), Base: from, End: to}}, epoch, from}
	}
	var got []string
	for _, p := range settleClaims([]claim{
		of(1, 1, 0, 10), of(2, 1, 10, 20), of(datafile.FirstPack, 1, 2, 6), of(3, 2, 12, 14), of(4, 2, 13, 15),
	}) {
		got = append(got, fmt.Sprintf("%d-%d in %s", p.Base, p.End, strings.TrimLeft(p.At.File().Name(), "dat/0")))
	}
	want := []string{
		"0-2 in 1.journal", "2-6 in 1.pack", "6-10 in 1.journal", "10-12 in 2.journal", "12-13 in 3.journal",
		"13-15 in 4.journal",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Whatever is overwritten in whichever files, a repair leaves a store that opens, and whose logs load.
func FuzzRepair(f *testing.F) {
	for seed := range uint64(40) {
		f.Add(seed, []byte{byte(seed), 0xff})
	}
	f.Fuzz(func(t *testing.T, seed uint64, noise []byte) {
		scenario(t, func(r *rig) {
			r.toRepair()
			random := rand.New(rand.NewPCG(seed, 0))
			for range 1 + random.IntN(4) {
				folder := []string{"data", "tables"}[random.IntN(2)]
				names, err := r.fs.List(folder)
				r.must(err)
				name := folder + "/" + names[random.IntN(len(names))]
				data := r.readFile(name)
				at := random.IntN(len(data))
				if random.IntN(2) == 0 { // most of a journal file is padding
					at -= at%4096 - min(at%4096, random.IntN(200))
				}
				copy(data[at:], noise)
				r.writeFile(name, data)
			}
			if random.IntN(3) == 0 {
				r.must(r.fs.Remove(manifestFile))
			}
			_, err := Repair(context.Background(), r.fs, nil)
			r.must(err)
			r.open()
			for _, id := range r.Replicas() {
				r.use(int(id.Partition), func(l *Log) {
					everywhere := func(datafile.ID) bool { return true }
					r.must(l.records.Load().Verify(everywhere, func(int) bool { return true }))
				})
			}
		})
	})
}
