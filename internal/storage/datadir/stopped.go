package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/partita-log/partita/internal/storage/disk"
)

// OpenStopped locks the data directory of a node that is not running, whichever that is. It changes nothing there,
// unless the lock file is missing.
func OpenStopped(path string) (*Dir, error) {
	dir, err := openStopped(path)
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory %q: %w", path, err)
	}
	return dir, nil
}

func openStopped(path string) (*Dir, error) {
	files, err := disk.OpenOS(path)
	if err != nil {
		return nil, err
	}
	dir := &Dir{FS: files, held: []io.Closer{files}}
	dir.Identity, err = readIdentity(disk.View{FS: files})
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("it has no %s, so no node has run there; name a node's directory with --data", identityName)
	}
	if err == nil {
		var locked *os.File
		locked, err = lock(files.Path(lockName), os.O_RDONLY)
		if err == nil {
			dir.held = append(dir.held, locked)
			return dir, nil
		}
	}
	return nil, errors.Join(err, dir.Close())
}
