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

func (f osFile) Allocate(from, to int64) error { return f.allocateByWriting(from, to) }

func (f osFile) StartSync(int64, int64) {}
func (f osFile) StartRead(int64, int64) {}
