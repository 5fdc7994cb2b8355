package objecttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/storage/object"
)

// Conform runs the cases that every store must pass. The store must be empty.
// The longest listing has this many keys; above a thousand, S3 needs a second page.
func Conform(t *testing.T, store object.Store, listedKeys int) {
	for name, run := range map[string]func(*testing.T, object.Store){
		"ranges": ranges, "replace": replace, "short body": shortBody, "absent": absent, "one winner": oneWinner,
		"key order": keyOrder, "bad keys": badKeys, "cancelled": cancelled,
		"pages": func(t *testing.T, store object.Store) { pages(t, store, listedKeys) },
	} {
		t.Run(name, func(t *testing.T) { run(t, store) })
	}
}

// Put stores an object that is in memory.
func Put(ctx context.Context, store object.Store, key string, data []byte) error {
	return store.Put(ctx, key, bytes.NewReader(data), int64(len(data)))
}

// Read returns a range of an object, or as much of it as came before an error.
func Read(ctx context.Context, store object.Store, key string, from, length int64) ([]byte, error) {
	body, err := store.Get(ctx, key, from, length)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

// List returns the keys with a prefix, or as many as came before an error.
func List(ctx context.Context, store object.Store, prefix string) ([]string, error) {
	var keys []string
	for info, err := range store.List(ctx, prefix) {
		if err != nil {
			return keys, err
		}
		keys = append(keys, info.Key)
	}
	return keys, nil
}

// Noise returns bytes in which no two ranges are alike.
func Noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // which never fails
	return data
}

// WantError fails the test unless err is target.
func WantError(t testing.TB, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("got the error %v, want %v", err, target)
	}
}

func wantBytes(t *testing.T, store object.Store, key string, from, length int64, want []byte) {
	t.Helper()
	got, err := Read(t.Context(), store, key, from, length)
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("%d bytes of %s from %d: got %d bytes and %v, want %d others",
			length, key, from, len(got), err, len(want))
	}
}

func wantKeys(t *testing.T, store object.Store, prefix string, want ...string) {
	t.Helper()
	got, err := List(t.Context(), store, prefix)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("listing %q gave %q and %v, want %q", prefix, got, err, want)
	}
}

func ranges(t *testing.T, store object.Store) {
	const key, size = "ranges/a", 600_000
	data := Noise(size + 1)
	testutil.Must(t, store.Put(t.Context(), key, bytes.NewReader(data), size))
	for _, r := range [][2]int64{{0, 1}, {1, 1}, {0, size}, {7, 300_000}, {size - 1, 1}, {5, 0}} {
		wantBytes(t, store, key, r[0], r[1], data[r[0]:r[0]+r[1]])
	}
	wantBytes(t, store, key, 0, -1, data[:size])
	wantBytes(t, store, key, 9, -1, data[9:size])
	for _, r := range [][2]int64{{0, size + 1}, {size - 1, 2}, {size, 1}, {size, -1}, {2 * size, 1}} {
		_, err := Read(t.Context(), store, key, r[0], r[1])
		WantError(t, err, io.ErrUnexpectedEOF)
	}
}

func replace(t *testing.T, store object.Store) {
	const key = "replace/a"
	for _, data := range []string{"the first", "second", ""} {
		testutil.Must(t, Put(t.Context(), store, key, []byte(data)))
		wantBytes(t, store, key, 0, -1, []byte(data))
		for info, err := range store.List(t.Context(), key) {
			testutil.Must(t, err)
			testutil.Equal(t, info.Size, int64(len(data)))
			testutil.Equal(t, time.Since(info.Modified).Abs() < time.Hour, true)
		}
		wantKeys(t, store, key, key)
	}
}

func shortBody(t *testing.T, store object.Store) {
	WantError(t, store.Put(t.Context(), "short/a", strings.NewReader("four"), 5), io.ErrUnexpectedEOF)
	wantKeys(t, store, "short/")
}

func absent(t *testing.T, store object.Store) {
	testutil.Must(t, Put(t.Context(), store, "absent/a", []byte("a")))
	for _, key := range []string{"absent/b", "absent/b/c", "elsewhere"} {
		_, err := Read(t.Context(), store, key, 0, 1)
		WantError(t, err, object.ErrNotFound)
	}
	testutil.Must(t, store.Delete(t.Context(), nil))
	testutil.Must(t, store.Delete(t.Context(), []string{"absent/b", "absent/a", "absent/a", "elsewhere/a"}))
	_, err := Read(t.Context(), store, "absent/a", 0, -1)
	WantError(t, err, object.ErrNotFound)
	wantKeys(t, store, "absent/")
}

func oneWinner(t *testing.T, store object.Store) {
	const key = "winner/a"
	outcomes := make([]error, 3) // SeaweedFS keeps each loser waiting for a second
	var writers sync.WaitGroup
	for i := range outcomes {
		writers.Go(func() { outcomes[i] = store.PutIfAbsent(t.Context(), key, []byte{byte(i)}) })
	}
	writers.Wait()
	winner := slices.Index(outcomes, nil)
	for i, err := range outcomes {
		if i != winner {
			WantError(t, err, object.ErrExists)
		}
	}
	wantBytes(t, store, key, 0, -1, []byte{byte(winner)})
	testutil.Must(t, store.Delete(t.Context(), []string{key}))
	testutil.Must(t, store.PutIfAbsent(t.Context(), key, []byte("again")))
}

func keyOrder(t *testing.T, store object.Store) {
	keys := []string{"order/a/1", "order/a/2/x", "order/a0", "order/b +%&<é", "order/c/d/e", "orders"}
	for _, key := range slices.Backward(keys) {
		testutil.Must(t, Put(t.Context(), store, key, []byte(key)))
		wantBytes(t, store, key, 0, -1, []byte(key))
	}
	wantKeys(t, store, "order", keys...)
	wantKeys(t, store, "order/", keys[:5]...)
	wantKeys(t, store, "order/a", keys[:3]...)
	wantKeys(t, store, "order/a/2", keys[1])
	wantKeys(t, store, "order/z/")
	for range store.List(t.Context(), "order/") {
		break // which must not panic
	}
	testutil.Must(t, store.Delete(t.Context(), keys))
	wantKeys(t, store, "order")
}

func badKeys(t *testing.T, store object.Store) {
	for _, key := range []string{"", ".", "../a", "/a", "a//b", "a/", ".drafts/a", strings.Repeat("a/", 300) + "a"} {
		if Put(t.Context(), store, key, nil) == nil || store.PutIfAbsent(t.Context(), key, nil) == nil {
			t.Errorf("%q was taken as a key", key)
		}
	}
}

func cancelled(t *testing.T, store object.Store) {
	testutil.Must(t, Put(t.Context(), store, "cancelled/a", []byte("a")))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	WantError(t, Put(ctx, store, "cancelled/b", nil), context.Canceled)
	WantError(t, store.Delete(ctx, []string{"cancelled/a"}), context.Canceled)
	_, err := Read(ctx, store, "cancelled/a", 0, -1)
	WantError(t, err, context.Canceled)
	_, err = List(ctx, store, "cancelled/")
	WantError(t, err, context.Canceled)
	wantKeys(t, store, "cancelled/", "cancelled/a")
}

func pages(t *testing.T, store object.Store, count int) {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprintf("pages/%d/%05d", 3*i/count, i)
	}
	var writers sync.WaitGroup
	for part := range slices.Chunk(keys, count/8+1) {
		writers.Go(func() {
			for _, key := range part {
				if err := Put(t.Context(), store, key, nil); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
	wantKeys(t, store, "pages/", keys...)
	testutil.Must(t, store.Delete(t.Context(), keys[1:]))
	wantKeys(t, store, "pages/", keys[0])
}
