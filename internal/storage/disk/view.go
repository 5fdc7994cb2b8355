package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// View is a file system that changes nothing. It passes over the tidying that readers do as they open their files
// (MkdirAll, Remove and Sync), and refuses to write.
type View struct {
	FS
	// Locate, if set, says where a name is to be found.
	Locate func(name string) string
}

func (v View) locate(name string) string {
	if v.Locate == nil {
		return name
	}
	return v.Locate(name)
}

// Open implements FS. The file must not be written.
func (v View) Open(name string) (File, error) {
	if _, isOS := v.FS.(*OS); !isOS {
		return v.FS.Open(v.locate(name))
	}
	f, err := os.Open(v.Path(name))
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

// List implements FS.
func (v View) List(dir string) ([]string, error) { return v.FS.List(v.locate(dir)) }

// Path implements FS.
func (v View) Path(name string) string { return v.FS.Path(v.locate(name)) }

// Create implements FS.
func (v View) Create(name string) (File, error) {
	return nil, &fs.PathError{Op: "create", Path: v.Path(name), Err: syscall.EROFS}
}

// Rename implements FS.
func (v View) Rename(from, _ string) error {
	return &fs.PathError{Op: "rename", Path: v.Path(from), Err: syscall.EROFS}
}

// MkdirAll implements FS.
func (View) MkdirAll(string) error { return nil }

// Remove implements FS.
func (View) Remove(string) error { return nil }

// Sync implements FS.
func (View) Sync(...string) error { return nil }

// OpenTable implements FS, for a table that exists. Opening a real one writes, so it opens a temporary copy.
func (v View) OpenTable(name string) (_ Table, err error) {
	f, err := v.Open(name)
	if err != nil {
		return nil, err
	}
	_ = f.Close() // never written
	if _, isOS := v.FS.(*OS); !isOS {
		return v.FS.OpenTable(v.locate(name))
	}
	dir, err := os.MkdirTemp("", "partita-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) // an open table outlives its names
	copies, err := OpenOS(dir)
	if err != nil {
		return nil, err
	}
	defer copies.Close()
	for _, file := range TableFiles(name) {
		if err := copyFile(v.Path(file), copies.Path(file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	table, err := copies.OpenTable(name)
	if rollback, ok := errors.AsType[*RollbackError](err); ok {
		rollback.Path = v.Path(name)
	}
	return table, err
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}
