package datadir

import (
	"os"
	"path/filepath"
)

// Exists reports whether a node has been started on a path. It changes nothing there.
func Exists(path string) bool {
	_, err := os.Stat(filepath.Join(path, identityName))
	return err == nil
}
