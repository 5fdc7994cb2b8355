package disk

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func tempOS(t *testing.T) *OS {
	t.Helper()
	d, err := OpenOS(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func TestSpaceIsCountedInFragments(t *testing.T) {
	total, free := spaceOf(&unix.Statfs_t{Bsize: 1 << 20, Frsize: 4096, Blocks: 1000, Bfree: 20, Bavail: 10})
	if total != 1000*4096 || free != 10*4096 {
		t.Errorf("%d of %d bytes are free", free, total)
	}
}

func TestAnOldKernelSyncsEachFile(t *testing.T) {
	for release, want := range map[string]bool{
		"3.10.0-1160.el7.x86_64": false, "4.18.0": false, "5.4.0-216-generic": false, "5.7.19": false,
		"": false, "next": false,
		"5.8.0": true, "5.15.0-1-aws": true, "6.1.0": true, "10.0": true,
	} {
		d := tempOS(t)
		d.canSyncVolume = syncfsReportsErrors(release)
		// Only a sync that goes file by file meets this one, which cannot be opened.
		if err := os.Symlink("loop", d.Path("loop")); err != nil {
			t.Fatal(err)
		}
		err := d.Sync(slices.Repeat([]string{"loop"}, volumeSyncNames)...)
		if eachFile := errors.Is(err, syscall.ELOOP); eachFile == want {
			t.Errorf("on Linux %q the sync gave %v", release, err)
		}
	}
}

func TestASyncOutlastsALackOfDescriptors(t *testing.T) {
	for _, canSyncVolume := range []bool{true, false} {
		d := tempOS(t)
		d.canSyncVolume = canSyncVolume
		var limit syscall.Rlimit
		err := errors.Join(os.WriteFile(d.Path("f"), nil, fileMode), syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
		none := syscall.Rlimit{Max: limit.Max}
		if err := errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &none)); err != nil {
			t.Fatal(err)
		}
		restored := make(chan error)
		time.AfterFunc(2*descriptorRetry, func() { restored <- syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) })
		if err := errors.Join(d.Sync("f", "."), <-restored); err != nil {
			t.Errorf("with a sync of the volume %t: %v", canSyncVolume, err)
		}
	}
}

func TestAllocatingFillsHolesAndKeepsData(t *testing.T) {
	const size = 3 << 20
	for name, allocate := range map[string]func(osFile, int64, int64) error{
		"fallocate": osFile.Allocate, "writing": osFile.allocateByWriting,
	} {
		d := tempOS(t)
		f, err := d.Create("f")
		if err != nil {
			t.Fatal(err)
		}
		want := make([]byte, size)
		copy(want[size/2:], "data")
		_, err = f.WriteAt([]byte("data"), size/2)
		before, beforeErr := f.Allocated()
		err = errors.Join(err, beforeErr, allocate(f.(osFile), 0, size))
		after, afterErr := f.Allocated()
		got, readErr := os.ReadFile(d.Path("f"))
		if err := errors.Join(err, afterErr, readErr, f.Close()); err != nil {
			t.Fatal(err)
		}
		if before >= size/2 || after != size || !bytes.Equal(got, want) {
			t.Errorf("%s: %d and then %d bytes had space; the data is intact: %t",
				name, before, after, bytes.Equal(got, want))
		}
	}
}
