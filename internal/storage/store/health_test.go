package store

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestEssentialLogsUseAQuarterOfTheReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).open()
		defer r.close()
		l := r.log(1)
		r.fs.SetFree(0)
		for range 2 {
			if _, err := r.tryAppend(l, 1000); !errors.Is(err, ErrFull) {
				t.Fatalf("an ordinary append got %v", err)
			}
		}
		r.policy.Essential = true
		appends := 0
		for ; appends < 100; appends++ {
			if _, err := r.tryAppend(l, 1000); err != nil {
				break
			}
		}
		_, free, _ := r.fs.Space()
		if held := r.reserve.held.Load(); appends == 0 || free > held*3/4 || free < held*2/3 {
			t.Fatalf("%d essential appends got in, and left %d of %d bytes", appends, free, held)
		}
	})
}

func TestStallMeterAgesOnlyAWriteThatStays(t *testing.T) {
	var m stallMeter
	at := func(seconds int) time.Duration { return m.age(time.Unix(int64(seconds), 0)) }
	running := m.begin()
	for second := range 5 { // some write is always running, but never the same
		if age := at(second); age != 0 {
			t.Fatalf("writes that finish have the age %v", age)
		}
		next := m.begin()
		running.Add(-1)
		running = next
	}
	at(5)
	if at(15) != 10*time.Second {
		t.Fatalf("a stuck write has the age %v, want 10s", at(15))
	}
}

func TestOnlyACrashWithoutSyncMayHaveLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		want := func(lost bool) {
			t.Helper()
			if r.MayHaveLost() != lost {
				t.Errorf("MayHaveLost is %v", !lost)
			}
		}
		r.settings.Sync = false
		r.must(r.open().LossReported())
		r.close()
		r.must(r.open().LossReported())
		want(false)

		r.settings.Sync = true
		r.restart(r.fs.Crash(nil))
		want(true)
		r.close() // before the cluster has heard
		r.open()
		want(true)
		r.must(r.LossReported())
		r.restart(r.fs.Kill())
		want(false)
		r.close()
	})
}
