//go:build !linux

package disk

import (
	"errors"
	"os"
)

const canSyncVolume = false

func syncVolume(*os.File) error { return errors.ErrUnsupported }

func (f osFile) Allocate(size int64) error { return f.writeZeros(size) }
