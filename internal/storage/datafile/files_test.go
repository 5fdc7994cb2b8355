package datafile

import (
	"errors"
	"io/fs"
	"sync"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

func put(t testing.TB, fsys disk.FS, id ID, data []byte) {
	t.Helper()
	testutil.Must(t, fsys.MkdirAll(Folder))
	f := testutil.Get(fsys.Create(id.Name()))
	testutil.Get(f.WriteAt(data, 0))
	testutil.Must(t, f.Close())
}

func TestFilesKeepToTheirDescriptors(t *testing.T) {
	const capacity, users = 3, 20
	fsys := disktest.New()
	files := NewFiles(fsys, capacity)
	var running sync.WaitGroup
	for id := range ID(users) {
		put(t, fsys, id, []byte{byte(id)})
	}
	for user := range ID(users) {
		running.Go(func() {
			for n := range ID(50) {
				id, got := (user+n)%users, []byte{0}
				err := files.use(id, func(f disk.File) error {
					if open := fsys.OpenFiles(); open > capacity {
						t.Errorf("%d files are open", open)
					}
					return readFull(f, got, 0)
				})
				if err != nil || got[0] != byte(id) {
					t.Errorf("file %d gave %v and error %v", id, got, err)
				}
				if n == user {
					files.Close() // while some are in use
				}
			}
		})
	}
	running.Wait()
	files.Close()
	testutil.Equal(t, fsys.OpenFiles(), 0)
}

func TestARemovedFileClosesAfterItsLastRead(t *testing.T) {
	fsys := disktest.New()
	files := NewFiles(fsys, 1)
	put(t, fsys, 1, []byte{1})
	read := func(f disk.File) error { return readFull(f, []byte{0}, 0) }
	testutil.Must(t, files.use(1, func(f disk.File) error { return errors.Join(files.Remove(1), read(f)) }))
	testutil.Equal(t, fsys.OpenFiles(), 0)
	if err := files.use(1, read); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a read of a removed file gave %v", err)
	}
}

func TestNames(t *testing.T) {
	for name, want := range map[string]ID{"0000000001.journal": FirstJournal, "0000000001.pack": FirstPack} {
		if got, ok := ParseName(name); !ok || got != want || want.Name() != "data/"+name {
			t.Errorf("%s names %d, want %d", name, got, want)
		}
	}
	for _, name := range []string{
		"1.pack", "0000000001.pack.bak", "0000000001", "2147483649.journal", "+000000001.pack",
	} {
		if _, ok := ParseName(name); ok {
			t.Errorf("%s passes for a data file, and would be deleted as a stray", name)
		}
	}
}
