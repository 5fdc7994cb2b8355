package objecttest

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/storage/object"
)

func TestConforms(t *testing.T) { Conform(t, New(1), 1100) }

func TestFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, store, data := t.Context(), New(1), Noise(100)
		other := store.Client()
		testutil.Must(t, Put(ctx, store, "a", data))

		for faults, want := range map[Faults]error{
			{Outage: true}: ErrInjected, {Throttled: 1}: ErrInjected, {CutGet: 1}: ErrInjected,
			{Refused: true}: object.ErrRefused, {Latency: time.Hour}: nil,
		} {
			store.SetFaults(faults)
			began := time.Now()
			_, err := Read(ctx, store, "a", 0, -1)
			WantError(t, err, want)
			testutil.Equal(t, time.Since(began) >= faults.Latency/2, true)
			testutil.DeepEqual(t, testutil.Get(Read(ctx, other, "a", 0, -1)), data)
		}

		store.SetFaults(Faults{FlippedGet: 1, CutListing: 1, PartialDelete: 1, LatePut: 1, LateBy: time.Hour})
		testutil.Equal(t, bytes.Equal(testutil.Get(Read(ctx, store, "a", 0, -1)), data), false)
		_, err := List(ctx, store, "")
		WantError(t, err, ErrInjected)
		WantError(t, store.Delete(ctx, []string{"absent"}), ErrInjected)
		WantError(t, Put(ctx, store, "late", data), ErrInjected)
		testutil.DeepEqual(t, store.Search(data), []string{"a"})
		time.Sleep(time.Hour)
		testutil.DeepEqual(t, store.Search(data), []string{"a", "late"})

		testutil.Equal(t, store.Damage("a", -1), true)
		testutil.DeepEqual(t, other.Search(data), []string{"late"})
		store.Lose("late")
		testutil.DeepEqual(t, store.Keys(), []string{"a"})
		testutil.Equal(t, store.Size(), 100)
	})
}

func TestUsage(t *testing.T) {
	ctx, store := t.Context(), New(1)
	pages(t, store, 1002) // 1,002 puts, listings of two pages and of one, and a deletion of 1,001 keys
	testutil.Must(t, Put(ctx, store, "a", Noise(10)))
	WantError(t, store.PutIfAbsent(ctx, "a", Noise(5)), object.ErrExists)
	_, err := Read(ctx, store, "b", 0, -1)
	WantError(t, err, object.ErrNotFound)
	_, err = Read(ctx, store, "a", 3, 8)
	WantError(t, err, io.ErrUnexpectedEOF)
	store.SetFaults(Faults{Outage: true})
	WantError(t, Put(ctx, store, "a", Noise(10)), ErrInjected)

	testutil.Equal(t, store.Usage(), object.Usage{
		object.KindPut: {Requests: 1005, Bytes: 10, Errors: 1}, object.KindGet: {Requests: 2, Bytes: 7, Errors: 1},
		object.KindList: {Requests: 3}, object.KindDelete: {Requests: 2},
	})
}
