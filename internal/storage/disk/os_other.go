//go:build !linux

package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func volumeSyncReportsErrors() bool { return false }

func syncfs(*os.File) error { return errors.ErrUnsupported }

func blockUnit(stat *unix.Statfs_t) uint64 { return uint64(stat.Bsize) }

func (f osFile) Allocate(size int64) error { return f.allocateByWriting(size) }
