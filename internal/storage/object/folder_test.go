package object_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
)

func openFolder(root string) object.Store {
	return testutil.Get(object.Open(config.Remote{URL: "file://" + root}))
}

// everyCall makes one call of each kind, and returns the errors.
func everyCall(t *testing.T, store object.Store) []error {
	_, readErr := objecttest.Read(t.Context(), store, "a/b", 0, -1)
	_, listErr := objecttest.List(t.Context(), store, "")
	return []error{
		readErr, listErr, objecttest.Put(t.Context(), store, "a/b", []byte("b")),
		store.PutIfAbsent(t.Context(), "a/c", []byte("c")), store.Delete(t.Context(), []string{"a/d"}),
	}
}

func TestFolderConforms(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	objecttest.Conform(t, openFolder(root), 40)
	testutil.Equal(t, len(testutil.Get(os.ReadDir(filepath.Join(root, ".drafts")))), 0)
}

func TestFolderSortsAsKeysDo(t *testing.T) {
	store, keys := openFolder(t.TempDir()), []string{"a-1", "a.2", "a/3", "a0"}
	for _, key := range keys {
		testutil.Must(t, objecttest.Put(t.Context(), store, key, nil))
	}
	testutil.DeepEqual(t, testutil.Get(objecttest.List(t.Context(), store, "")), keys)
}

func TestMissingFolderIsNeverMade(t *testing.T) {
	root := filepath.Join(t.TempDir(), "share")
	for _, err := range everyCall(t, openFolder(root)) {
		wantRefusal(t, err, "does not exist; mount or create it")
	}
	_, err := os.Stat(root)
	objecttest.WantError(t, err, os.ErrNotExist)
}

func TestUnmountedFolderIsNotEmpty(t *testing.T) {
	root := filepath.Join(t.TempDir(), "share")
	testutil.Must(t, os.Mkdir(root, 0o700))
	store := openFolder(root)
	testutil.Must(t, objecttest.Put(t.Context(), store, "a/b", nil))

	testutil.Must(t, os.Rename(root, root+".away"))
	testutil.Must(t, os.Mkdir(root, 0o700))
	for _, err := range everyCall(t, store) {
		wantRefusal(t, err, "mount it again")
	}

	testutil.Must(t, os.Remove(root)) // which shows that nothing was written there
	testutil.Must(t, os.Rename(root+".away", root))
	testutil.DeepEqual(t, everyCall(t, store), make([]error, 5))
}

func TestOldDraftsAreSwept(t *testing.T) {
	root := t.TempDir()
	drafts := filepath.Join(root, ".drafts")
	testutil.Must(t, os.Mkdir(drafts, 0o700))
	for name, age := range map[string]time.Duration{"crashed": time.Hour, "busy": time.Minute} {
		testutil.Must(t, os.WriteFile(filepath.Join(drafts, name), []byte("records"), 0o600))
		testutil.Must(t, os.Chtimes(filepath.Join(drafts, name), time.Time{}, time.Now().Add(-age)))
	}
	testutil.Equal(t, len(testutil.Get(objecttest.List(t.Context(), openFolder(root), ""))), 0)
	testutil.DeepEqual(t, testutil.Get(filepath.Glob(drafts+"/*")), []string{filepath.Join(drafts, "busy")})
}

// Opening a pipe waits for its other end, as a call on a dead share waits for its server.
func TestHangingFolderIsGivenUp(t *testing.T) {
	root := t.TempDir()
	pipe := filepath.Join(root, "a")
	testutil.Must(t, syscall.Mkfifo(pipe, 0o600))
	store := testutil.Get(object.OpenImpatient(config.Remote{URL: "file://" + root}, 20*time.Millisecond))
	_, err := store.Get(t.Context(), "a", 0, -1)
	wantPassing(t, err, "has not answered")
	testutil.Must(t, testutil.Get(os.OpenFile(pipe, os.O_WRONLY, 0)).Close())
}
