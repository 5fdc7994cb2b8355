package host

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// EachFile visits the regular files below dir, which a broker may be removing meanwhile.
func EachFile(dir string, visit func(path string) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = visit(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// DiskBytes adds up the sizes of the files below dir.
func DiskBytes(dir string) (total int64, err error) {
	err = EachFile(dir, func(path string) error {
		info, err := os.Stat(path)
		if err == nil {
			total += info.Size()
		}
		return err
	})
	return total, err
}

// Evict drops the clean pages of the segments below dir from the page cache, and no others.
func Evict(dir string) error {
	return EachFile(dir, func(path string) error {
		if filepath.Ext(path) != ".log" {
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
	})
}

// DiskReadBytes is what a process has read that was not in the page cache.
func DiskReadBytes(pid int) (uint64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	counts, err := process.IO()
	return counts.ReadBytes, err
}
