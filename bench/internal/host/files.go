package host

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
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
