package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

func wantNothingLeft(t *testing.T, fsys *disktest.FS) {
	t.Helper()
	wantFiles(t, fsys, 0)
	if n := fsys.OpenFiles(); n != 0 {
		t.Fatalf("%d files are open", n)
	}
}

func TestWriteOnAFullDisk(t *testing.T) {
	rows := span(0, 10_000, "value")
	fsys := disktest.New()
	s := open(t, fsys, nil)
	d, err := s.Write(rows.rows())
	must(t, err)
	size := d.adds[0].Bytes
	d.Discard()
	for _, free := range []int64{0, 100, writeBufferBytes + 1, size - trailerBytes, size - 1} {
		fsys.SetFree(free)
		if _, err := s.Write(rows.rows()); !disk.IsFull(err) {
			t.Fatalf("with %d bytes free, Write returns %v", free, err)
		}
		wantNothingLeft(t, fsys)
	}
	fsys.SetFree(size)
	add(t, s, rows)
	wantRange(t, s, rows, nil, nil)
}

func TestFailedSyncIsASyncError(t *testing.T) {
	for _, failing := range []string{ID(1).file(), folder} {
		fsys := disktest.New()
		s := open(t, fsys, nil)
		fsys.Intercept(func(op, name string) error {
			if op == "sync" && name == failing {
				return syscall.EIO
			}
			return nil
		})
		_, err := s.Write(span(0, 5, "value").rows())
		if _, is := errors.AsType[*disk.SyncError](err); !is || !errors.Is(err, syscall.EIO) {
			t.Fatalf("when the sync of %s fails, Write returns %v", failing, err)
		}
		wantNothingLeft(t, fsys)
	}
}

func TestWriteRefusesBadRows(t *testing.T) {
	fsys := disktest.New()
	s := open(t, fsys, nil)
	for _, valueBytes := range []int{1, minBlockBytes} {
		value := make([]byte, valueBytes)
		for _, second := range []Row{{key(0), value}, {key(1), value}, {key(2), []byte{}}} {
			if _, err := s.Write(slices.Values([]Row{{key(1), value}, second})); err == nil {
				t.Fatalf("Write takes %v", second)
			}
			wantNothingLeft(t, fsys)
		}
	}
}

func TestInstallMayBeTriedAgainOrGivenUp(t *testing.T) {
	fsys := disktest.New()
	s := open(t, fsys, nil)
	rows := span(0, 5, "value")
	refused := func() *Draft {
		d, err := s.Write(rows.rows())
		must(t, err)
		if err := s.Install(d, func([]Info) error { return syscall.ENOSPC }); !disk.IsFull(err) {
			t.Fatalf("Install returns %v", err)
		}
		wantValue(t, s, key(1), nil)
		return d
	}
	refused().Discard()
	wantNothingLeft(t, fsys)

	d := refused()
	must(t, s.Install(d, stored))
	if s.Install(d, stored) == nil {
		t.Error("a draft was installed twice")
	}
	d.Discard()
	wantRange(t, s, rows, nil, nil)
	wantFiles(t, fsys, 1)
}

func TestOvertakenMergeIsRefused(t *testing.T) {
	s := open(t, disktest.New(), nil)
	add(t, s, span(0, 5, "old"), span(0, 5, "new"))
	late, err := s.Merge(t.Context())
	must(t, err)
	defer late.Discard()
	mergeOnce(t, s)
	if s.Install(late, stored) == nil {
		t.Error("two merges of one run were installed")
	}
}

func TestCancellation(t *testing.T) {
	fsys := disktest.New()
	s := open(t, fsys, nil)
	add(t, s, span(0, 5, "old"), span(0, 5, "new"))
	ctx, cancel := context.WithCancel(t.Context())
	fsys.Intercept(func(string, string) error {
		cancel()
		return nil
	})
	if _, err := s.Merge(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("Merge returns %v", err)
	}
	wantFiles(t, fsys, 2)
	if err := s.Verify(ctx, func(int) {}); !errors.Is(err, context.Canceled) {
		t.Errorf("Verify returns %v", err)
	}
}

func TestDeletingEverythingFreesAFullDisk(t *testing.T) {
	fsys := disktest.New()
	s := open(t, fsys, nil)
	add(t, s, span(0, 1000, "value"), span(0, 1000, ""))
	fsys.SetFree(0)
	mergeOnce(t, s)
	wantNothingLeft(t, fsys)
}

func TestScanOutlastsAMergeAndClose(t *testing.T) {
	fsys := disktest.New()
	s := open(t, fsys, nil)
	want := span(0, 200, "new")
	add(t, s, span(0, 200, "old"), want)
	scanDuring := func(event func()) {
		var got []Row
		must(t, s.Scan(nil, nil, func(k, v []byte) bool {
			if got == nil {
				event()
			}
			got = append(got, Row{bytes.Clone(k), bytes.Clone(v)})
			return len(got) < 150
		}))
		if !sameRows(got, want.live(nil, key(150))) {
			t.Fatalf("the scan's %d rows are wrong", len(got))
		}
	}
	scanDuring(func() {
		mergeOnce(t, s)
		wantRange(t, s, want, nil, nil)
		wantFiles(t, fsys, 3)
	})
	wantFiles(t, fsys, 1)

	scanDuring(func() { must(t, s.Close()) })
	if _, err := s.Get(key(0)); !errors.Is(err, fs.ErrClosed) || fsys.OpenFiles() != 0 {
		t.Errorf("after Close, Get returns %v, and %d files are open", err, fsys.OpenFiles())
	}
}

func TestVerifyPacesEveryByte(t *testing.T) {
	s := open(t, disktest.New(), nil)
	add(t, s, span(0, 10_000, "old"), span(0, 5, "new"))
	var paced int64
	must(t, s.Verify(t.Context(), func(n int) { paced += int64(n) }))
	if want := total(sizes(s.installed())).bytes; paced != want {
		t.Errorf("%d bytes were paced, of %d", paced, want)
	}
}

// Each table rewrites every key, so a scan that mixes two lists of tables sees two rounds.
func TestReadersBesideWritesAndMerges(t *testing.T) {
	const keys = 50
	fsys := disktest.New()
	s := open(t, fsys, nil)
	add(t, s, span(0, keys, "000"))
	var stop atomic.Bool
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for !stop.Load() {
				rows, scanErr := collect(s, nil, nil)
				later, getErr := s.Get(key(0))
				if err := errors.Join(scanErr, getErr, s.Verify(t.Context(), func(int) {})); err != nil {
					t.Error(err)
					return
				}
				round := string(rows[0].Value[:3])
				if !sameRows(rows, span(0, keys, round).live(nil, nil)) || string(later) < round {
					t.Errorf("a scan of round %s is mixed, or newer than the later %q", round, later)
					return
				}
			}
		})
	}
	defer readers.Wait()
	defer stop.Store(true)
	for round := 1; round < 300; round++ {
		add(t, s, span(0, keys, fmt.Sprintf("%03d", round)))
		mergeOnce(t, s)
	}
	stop.Store(true)
	readers.Wait()
	wantFiles(t, fsys, 1)
}
