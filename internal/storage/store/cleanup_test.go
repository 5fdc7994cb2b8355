package store

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// maintain starts retention and the log cleaner, and returns the place where they look up the policy of every log.
func (r *rig) maintain() *atomic.Pointer[log.Config] {
	var policy atomic.Pointer[log.Config]
	policy.Store(new(r.policy))
	r.Maintain(func(ReplicaID) *log.Config { return policy.Load() }, func(ReplicaID) {})
	return &policy
}

func (r *rig) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
	r.now = kafka.TimestampOf(time.Now())
}

func (r *rig) wantStart(want kafka.Offset) {
	r.t.Helper()
	if bounds, err := r.log(1).Records().Bounds(); err != nil || bounds.Start != want {
		r.t.Fatalf("got %+v and error %v, want start %d", bounds, err, want)
	}
}

func TestRetentionByTimeKeepsItsScheduleAcrossARestart(t *testing.T) {
	scenario(t, func(r *rig) {
		r.policy.SegmentMs, r.policy.RetentionMs = 1000, time.Hour.Milliseconds()
		r.commit(r.log(1), small)
		r.wait(30 * time.Minute)
		r.commit(r.log(1), small)
		r.reopen()
		r.maintain()

		r.wait(29 * time.Minute)
		if r.isAwake(1) {
			r.t.Fatal("a log was opened before it was due")
		}
		r.wait(3 * time.Minute)
		if start := r.Summary(replicaID(1)).Start; start != 1 {
			r.t.Fatalf("the log starts at %d", start)
		}
		r.wait(30 * time.Minute)
		if r.stores("vvvv") {
			r.t.Fatal("an expired record is still in a file")
		}

		r.restart(r.fs.Crash(nil))
		r.wantStart(2)
		if at := r.commit(r.log(1), small); at.Base != 2 {
			r.t.Fatalf("an emptied log went on at offset %d", at.Base)
		}
	})
}

func TestRetentionBySizeFollowsAChangeOfPolicy(t *testing.T) {
	scenario(t, func(r *rig) {
		r.policy.SegmentBytes = 1
		for range 10 {
			r.commit(r.log(1), small)
		}
		segmentBytes := r.Size(replicaID(1)) / 10
		policy := r.maintain()
		r.wait(time.Hour)
		r.wantStart(0)

		r.policy.RetentionBytes = 3*segmentBytes + 1 // a log never falls below its limit
		policy.Store(new(r.policy))
		r.wait(2 * time.Minute)
		r.wantStart(6)

		r.commit(r.log(1), small)
		r.wait(2 * time.Minute)
		r.wantStart(7)
	})
}

func TestRetentionStopsAtTheWatermark(t *testing.T) {
	scenario(t, func(r *rig) {
		r.policy.SegmentBytes, r.policy.RetentionMs = 1, 0
		r.commit(r.log(1), small)
		r.append(r.log(1), small)
		r.maintain()
		r.wait(time.Hour)
		r.wantStart(1)
	})
}

func TestTheCleanerCompactsALogThatNobodyOpens(t *testing.T) {
	scenario(t, func(r *rig) {
		r.policy.Delete = false
		r.policy.Compact = true
		r.policy.SegmentMs = time.Hour.Milliseconds()
		for range 5 {
			r.commit(r.log(1), small)
		}
		r.reopen()
		r.maintain()
		r.wait(62 * time.Minute)
		r.wantFiles("0000000002.pack")
		r.wantBatches(r.log(1), 1)
	})
}
