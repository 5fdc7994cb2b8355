package disk_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

func openOS(t *testing.T) *disk.OS {
	t.Helper()
	fsys, err := disk.OpenOS(t.TempDir())
	testutil.Must(t, err)
	t.Cleanup(func() { testutil.Must(t, fsys.Close()) })
	return fsys
}

// onBoth holds the file system of the crash tests to the behaviour of the real one.
func onBoth(t *testing.T, test func(*testing.T, disk.FS)) {
	t.Run("real", func(t *testing.T) { test(t, openOS(t)) })
	t.Run("in memory", func(t *testing.T) { test(t, disktest.New()) })
}

func TestFiles(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys disk.FS) {
		if _, err := fsys.Create("a/b/f"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a file in a missing folder gave %v", err)
		}
		testutil.Must(t, fsys.MkdirAll("a/b"))
		if _, err := fsys.Open("a/b/f"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing file gave %v", err)
		}
		f := testutil.Get(fsys.Create("a/b/f"))
		testutil.Get(f.WriteAt([]byte("hello"), 0))
		testutil.Must(t, errors.Join(f.Truncate(4), f.Allocate(4, 6)))
		f.StartSync(0, 6)
		testutil.Must(t, errors.Join(f.Sync(), f.Close(), fsys.Rename("a/b/f", "a/b/g")))

		f = testutil.Get(fsys.Open("a/b/g"))
		defer f.Close()
		f.StartRead(0, 6)
		data := make([]byte, 5)
		if _, err := f.ReadAt(data, 1); err != nil || string(data) != "ell\x00\x00" {
			t.Errorf("read %q and error %v", data, err)
		}
		if _, err := f.ReadAt(make([]byte, 7), 0); !errors.Is(err, io.EOF) {
			t.Errorf("a read past the end gave %v", err)
		}
		for _, repeats := range []int{0, 1, 100} { // the last syncs the whole volume
			testutil.Must(t, fsys.Sync(slices.Repeat([]string{"a/b/g", "a", "missing"}, repeats)...))
		}
		if total, free, err := fsys.Space(); err != nil || free <= 0 || free > total {
			t.Errorf("%d of %d bytes are free; error %v", free, total, err)
		}

		testutil.Must(t, errors.Join(fsys.Remove("a/b"), fsys.Remove("missing")))
		if _, err := fsys.Open("a/b/g"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a file of a removed folder gave %v", err)
		}
		if names, err := fsys.List("a"); err != nil || len(names) > 0 {
			t.Errorf("listed %q and error %v", names, err)
		}
	})
}

func TestTables(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys disk.FS) {
		table, err := fsys.OpenTable("t.db")
		testutil.Must(t, err)
		testutil.Must(t, table.Update(func(w disk.Writer) (err error) {
			for _, key := range []string{"b2", "a", "b1", "b3", "c1", "c2"} {
				err = errors.Join(err, w.Put([]byte(key), []byte(strings.ToUpper(key))))
			}
			return errors.Join(err, w.Delete([]byte("b3")), w.DeletePrefix([]byte("c")))
		}))
		refused := errors.New("refused")
		failing := func(w disk.Writer) error { return errors.Join(w.DeletePrefix(nil), refused) }
		if err := table.Update(failing); !errors.Is(err, refused) {
			t.Errorf("a failed update gave %v", err)
		}
		testutil.Must(t, table.Close())

		table, err = fsys.OpenTable("t.db")
		testutil.Must(t, err)
		defer table.Close()
		testutil.Must(t, table.View(func(r disk.Reader) error {
			got := fmt.Sprintf("%s %t", r.Get([]byte("a")), r.Get([]byte("c1")) == nil)
			err := r.Scan([]byte("b"), func(key, value []byte) error {
				got += fmt.Sprintf(" %s=%s", key, value)
				return nil
			})
			if want := "A true b1=B1 b2=B2"; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			return err
		}))
	})
}

func TestADamagedTableGivesAnError(t *testing.T) {
	fsys := openOS(t)
	table, err := fsys.OpenTable("t.db")
	testutil.Must(t, err)
	defer table.Close()
	testutil.Must(t,
		table.Update(func(w disk.Writer) error { return w.Put([]byte("key"), bytes.Repeat([]byte("v"), 2000)) }))
	data, err := os.ReadFile(fsys.Path("t.db"))
	testutil.Must(t, err)
	f, err := fsys.Open("t.db")
	testutil.Must(t, err)
	page := bytes.Index(data, []byte("keyvvv")) &^ (os.Getpagesize() - 1)
	_, err = f.WriteAt(bytes.Repeat([]byte{0xff}, 16), int64(page))
	testutil.Must(t, errors.Join(err, f.Close()))

	for _, err := range []error{
		table.View(func(r disk.Reader) error { r.Get([]byte("key")); return nil }),
		table.Update(func(w disk.Writer) error { return w.Delete([]byte("key")) }),
	} {
		if err == nil || !strings.Contains(err.Error(), fsys.Path("t.db")+" is damaged") {
			t.Errorf("got error %v", err)
		}
	}
}
