package store

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/storage/disk"
)

// failing makes the changes of one kind fail, on the names that have a part.
func failing(op, part string, cause error) func(string, string) error {
	return func(gotOp, name string) error {
		if gotOp == op && strings.Contains(name, part) {
			return cause
		}
		return nil
	}
}

func TestAFailedWriteMakesTheDiskUnfitForAWhile(t *testing.T) {
	appendMuch := func(r *rig) { _, _ = r.tryAppend(r.log(1), large) }
	repack := func(r *rig) {
		r.finishFile()
		_ = r.repackAll()
	}
	for _, c := range []struct {
		op, part string
		provoke  func(*rig)
	}{
		{"allocate", ".journal", appendMuch},
		{"create", ".journal", func(r *rig) { r.finishFile(); appendMuch(r) }},
		{"create", ".journal", func(r *rig) { r.finishFile(); _ = r.Remove(replicaID(1)) }},
		{"create", ".pack", repack},
		{"write", ".pack", repack},
		{"remove", ".journal", func(r *rig) { _, err := r.log(1).DeleteBefore(1); r.must(err) }},
		{"remove", ".journal", func(r *rig) { r.must(r.Remove(replicaID(1))) }},
	} {
		for _, cause := range []error{syscall.EROFS, syscall.EIO, syscall.EACCES, syscall.EMFILE} {
			t.Run(fmt.Sprint(c.op, " ", c.part, " ", cause), func(t *testing.T) {
				scenario(t, func(r *rig) {
					r.maintain()
					r.commit(r.log(1), small)
					r.must(r.Unfit())
					r.fs.Intercept(failing(c.op, c.part, cause))
					c.provoke(r)
					time.Sleep(2 * probeInterval)
					if !errors.Is(r.Unfit(), cause) || r.FailedWrites() == 0 {
						t.Fatalf("after %d failed writes the disk is unfit for %v", r.FailedWrites(), r.Unfit())
					}

					r.fs.Intercept(nil)
					time.Sleep(failingSpan)
					r.must(errors.Join(r.Unfit(), r.Err()))
					r.commit(r.log(3), small)
				})
			})
		}
	}
}

func TestAnIdleStoreStopsOnlyForADiskThatTakesNoWrites(t *testing.T) {
	for cause, stops := range map[syscall.Errno]bool{
		syscall.EROFS: true, syscall.EIO: true, syscall.EACCES: true, syscall.ESTALE: true,
		syscall.ENOSPC: false, syscall.EDQUOT: false, syscall.EMFILE: false, syscall.ENFILE: false,
	} {
		t.Run(cause.Error(), func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.maintain()
				r.fs.Intercept(func(string, string) error { return cause })
				time.Sleep(probeInterval)
				synctest.Wait()
				if stopped := len(r.fatal) == 1 && errors.Is(<-r.fatal, cause); stopped != stops {
					t.Fatalf("the store has the error %v", r.Err())
				}
			})
		})
	}
}

// quotaFS has a limit that the volume's free space does not show.
type quotaFS struct{ disk.FS }

func (quotaFS) Space() (totalBytes, freeBytes int64, err error) { return 1 << 40, 1 << 39, nil }

func TestTheReserveIsNotTakenBackWhileAQuotaIsSpent(t *testing.T) {
	files := newRig(t).fs
	reserve := NewReserve(quotaFS{files}, testReserveBytes)
	if !reserve.claim(testReserveBytes) {
		t.Fatal("the reserve was not claimed")
	}
	files.SetFree(0)
	reserve.Release()
	if reserve.claim(testReserveBytes) {
		t.Fatal("appends were let in with no room for them")
	}
	if _, free, _ := files.Space(); free != testReserveBytes {
		t.Fatalf("the attempt has left %d bytes of the reserve free", free)
	}
	files.SetFree(2 * testReserveBytes)
	claimed := reserve.claim(testReserveBytes)
	if _, free, _ := files.Space(); !claimed || free != testReserveBytes {
		t.Fatalf("with room, claimed is %t and %d bytes are free", claimed, free)
	}
}

func TestStartUpAllocatesASparseCopy(t *testing.T) {
	const size = 1 << 20
	r := newRig(t)
	r.settings.JournalBytes = size
	files, err := disk.OpenOS(t.TempDir())
	r.must(err)
	defer files.Close()
	openAndClose := func() {
		s, err := Open(Options{
			FS: files, Reserve: NewReserve(files, size), Settings: func() *config.Broker { return &r.settings },
			Logger: slog.New(slog.DiscardHandler), OnFatal: func(err error) { t.Error(err) },
		})
		r.must(err)
		r.must(s.Close())
	}
	openAndClose()
	name := files.Path(reserveFile)
	r.must(errors.Join(os.Truncate(name, 0), os.Truncate(name, minReserveBytes)))
	openAndClose()
	var stat syscall.Stat_t
	r.must(syscall.Stat(name, &stat))
	if stat.Size != minReserveBytes || 512*stat.Blocks < minReserveBytes {
		t.Errorf("the reserve has space for %d of its %d bytes", 512*stat.Blocks, stat.Size)
	}
}
