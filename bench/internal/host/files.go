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

// blockBytes is the unit in which stat(2) counts.
const blockBytes = 512

// DiskBytes adds up the space that the files below dir take, with what is allocated beyond their ends.
func DiskBytes(dir string) (total int64, err error) {
	err = EachFile(dir, func(path string) error {
		var info unix.Stat_t
		err := unix.Stat(path, &info)
		total += info.Blocks * blockBytes
		return err
	})
	return total, err
}

// Evict drops the clean pages of the files below dir from the page cache.
func Evict(dir string) error {
	return EachFile(dir, func(path string) error {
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
	counts, err := countIO(pid)
	return counts.ReadBytes, err
}

// DiskWrittenBytes is what a process has given the disk to write. A page counts again whenever it is dirtied again.
func DiskWrittenBytes(pid int) (uint64, error) {
	counts, err := countIO(pid)
	return counts.WriteBytes, err
}

func countIO(pid int) (procfs.ProcIO, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcIO{}, err
	}
	return process.IO()
}
