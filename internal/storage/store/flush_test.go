package store

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
)

// withoutSync is scenario under log.sync=false.
func withoutSync(t *testing.T, run func(*rig)) {
	t.Helper()
	scenario(t, func(r *rig) {
		r.close()
		r.settings.Sync = false
		run(r.open())
	})
}

func TestFlushedLogSurvivesAPowerLossWithoutLogSync(t *testing.T) {
	withoutSync(t, func(r *rig) {
		r.policy.FlushByCount = true
		r.append(r.log(1), small)
		r.append(r.log(1), large)
		synctest.Wait()
		r.policy.FlushByCount = false
		r.append(r.log(0), small)
		synctest.Wait()

		r.restart(r.fs.Crash(nil))
		r.wantBatches(r.log(0), 0)
		r.wantBatches(r.log(1), 2)
	})
}

// Whatever mix of ways a log was written in, a flushed append that counts is durable with all before it.
func TestFlushSettingsMayChangeAtAnyTime(t *testing.T) {
	for seed := range uint64(200) {
		withoutSync(t, func(r *rig) {
			rng, l := rand.New(rand.NewPCG(seed, 0)), r.log(0)
			const appends = 12
			for i := range appends {
				r.policy.FlushByTime = i == appends-1 || rng.IntN(2) == 0
				at := r.append(l, []int{small, large}[rng.IntN(2)])
				switch rng.IntN(6) {
				case 0:
					r.must(r.checkpoint())
				case 1:
					synctest.Wait()
					r.restart(r.fs.Kill())
					l = r.log(0)
				case 2, 3:
					synctest.Wait()
					if l.SyncedEnd() != at.End {
						r.t.Fatalf("seed %d: the log counts up to %d of %d", seed, l.SyncedEnd(), at.End)
					}
				}
			}
			synctest.Wait()
			r.restart(r.fs.Crash(nil))
			r.wantBatches(r.log(0), appends)
		})
	}
}
