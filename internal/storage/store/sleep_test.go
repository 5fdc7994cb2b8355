package store

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
)

// putToSleep follows the last use of log 1.
func (r *rig) putToSleep() {
	r.t.Helper()
	r.finishFile()
	if r.isAwake(1) {
		r.t.Fatal("a log that nobody uses stays awake")
	}
}

type counter struct{ atomic.Int32 }

func (c *counter) Synced() { c.Add(1) }

func TestSleepIsInvisible(t *testing.T) {
	scenario(t, func(r *rig) {
		send := func(l *Log, b *batch.Builder, epoch kafka.Epoch) log.Appended {
			guard := kafka.VerificationGuard{Verification: kafka.Waived}
			at, err := l.AppendGuarded(r.accept(b.Add(r.now, nil, []byte("v"))), guard, epoch, &r.policy, r.now)
			r.must(err)
			synctest.Wait()
			return at
		}
		from := func(id kafka.ProducerID) *batch.Builder { return batch.NewBuilder(batch.None).From(id, 0, 0) }
		describe := func(l *Log) string {
			records := l.Records()
			slice, err := records.Read(log.Query{MaxBytes: 1 << 20, Committed: true})
			r.must(err)
			_, firstEnd := records.EpochEnd(1)
			return fmt.Sprint(slice.Bounds, slice.Stable, slice.Aborted, firstEnd, records.EpochAt(4), l.SyncedEnd(),
				send(l, from(7), 3).Duplicate, send(l, from(10), 3).Duplicate)
		}
		const want = "{0 4 5} 3 [{8 1 2 3}] 2 3 5 true true"
		r.use(1, func(l *Log) {
			send(l, from(7), 1)
			send(l, from(8).InTransaction(), 1)
			abort := kafka.Marker{Producer: 8}
			marker, err := batch.NewMarker(abort, r.now)
			r.must(err)
			_, err = l.AppendMarker(&marker, abort, 2, &r.policy, r.now)
			r.must(err)
			send(l, from(9).InTransaction(), 2)
			send(l, from(10), 3) // it stays above the high watermark
			_, _, err = l.AdvanceHighWatermark(4, r.now)
			r.must(err)
		})
		for range 3 {
			r.use(1, func(l *Log) {
				if got := describe(l); got != want {
					r.t.Fatalf("got %s, want %s", got, want)
				}
			})
			summary := r.Summary(replicaID(1))
			r.putToSleep()
			if asleep := r.Summary(replicaID(1)); asleep.Bounds != summary.Bounds || asleep.Size != summary.Size ||
				!asleep.InTransaction || asleep.LastEpoch != 3 {
				r.t.Fatalf("asleep it is %+v, and awake %+v", asleep, summary)
			}
		}

		var heard counter
		l, err := r.Log(replicaID(1), &heard, r.now)
		r.must(err)
		if at := send(l, from(11), 3); at.Base != 5 || heard.Load() != 1 {
			r.t.Fatalf("an append got %+v, and its listener %d calls", at, heard.Load())
		}
	})
}

func TestAWatermarkThatMovedAloneSurvivesSleep(t *testing.T) {
	scenario(t, func(r *rig) {
		r.use(1, func(l *Log) { r.append(l, small) })
		r.putToSleep()
		r.use(1, func(l *Log) {
			_, _, err := l.AdvanceHighWatermark(math.MaxInt64, r.now)
			r.must(err)
		})
		r.putToSleep()
		if bounds, err := r.log(1).Records().Bounds(); err != nil || bounds.HighWatermark != 1 {
			r.t.Fatalf("got %+v and error %v", bounds, err)
		}
	})
}

// openedFS notes the data files that are opened.
type openedFS struct {
	disk.FS
	mu     sync.Mutex
	opened []string
}

func (o *openedFS) Open(name string) (disk.File, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if strings.HasPrefix(name, datafile.Folder) {
		o.opened = append(o.opened, name)
	}
	return o.FS.Open(name)
}

func (r *rig) watchReads() *openedFS {
	watched := &openedFS{FS: r.fs}
	r.reader.Close()
	r.reader.Files = datafile.NewFiles(watched, 4)
	return watched
}

func TestTheScrubAndSummariesWakeNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		r.policy.RetentionMs = time.Hour.Milliseconds()
		r.put(1, "a")
		r.putToSleep()
		// Waking sets the summary anew.
		g := r.slots.lock(replicaID(1), false)
		g.find(1).lastEpoch = 77
		g.mu.Unlock()

		watched := r.watchReads()
		r.must(r.scrub())
		r.expireAll(r.now)
		r.compactAll(r.now)
		if len(watched.opened) != 1 || len(r.Replicas()) != 1 || r.Size(replicaID(1)) == 0 ||
			r.Summary(replicaID(1)).LastEpoch != 77 {
			r.t.Fatalf("the scrub read %v, and the log is %+v", watched.opened, r.Summary(replicaID(1)))
		}
	})
}

func TestTheScrubKeepsItsPlaceAcrossARestart(t *testing.T) {
	scenario(t, func(r *rig) {
		const files = 4
		r.settings.JournalBytes, r.settings.ScrubBytesPerSecond = 1<<20, scrubStepBytes/100
		r.reopen()
		var all []string
		for id := range datafile.ID(files) {
			r.must(r.tryPut(1, scrubStepBytes, "a"))
			r.finishFile()
			all = append(all, (id + 1).Name())
		}
		run := func(d time.Duration) []string {
			r.reopen()
			synctest.Wait()
			watched := r.watchReads()
			r.maintainers.Go(r.runScrubs)
			r.wait(d)
			watched.mu.Lock()
			defer watched.mu.Unlock()
			return slices.Clone(watched.opened)
		}
		// A file takes 100 s.
		first, second, third := run(firstScrubDelay+250*time.Second), run(time.Hour), run(time.Hour)
		if !slices.Equal(first, all[:3]) || !slices.Equal(second, all[2:]) || len(third) > 0 {
			r.t.Fatalf("three runs read %v, %v and %v", first, second, third)
		}
		if next := run(r.settings.ScrubInterval); !slices.Equal(next, all) {
			r.t.Fatalf("the next pass read %v", next)
		}
	})
}
