package datadir

import (
	"bytes"
	"encoding/hex"
	"io/fs"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

// start opens and closes a directory as node 1.
func start(t *testing.T, path string) Identity {
	t.Helper()
	dir, err := Open(path, 1, quorum.Found)
	testutil.Must(t, err)
	testutil.Must(t, dir.Close())
	return dir.Identity
}

func contents(t *testing.T, root string) map[string]string {
	t.Helper()
	all := map[string]string{}
	testutil.Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		all[path] = string(data)
		return err
	}))
	return all
}

func TestIdentityIsGivenOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "parents too", "data") + "/"
	first := start(t, path)
	if first.DirectoryID.IsZero() || first.RaftID == 0 || first.NodeID != 1 {
		t.Errorf("the identity is incomplete: %+v", first)
	}
	if again := start(t, path); again != first {
		t.Errorf("the identity changed from %+v to %+v", first, again)
	}

	volume := t.TempDir()
	testutil.Must(t, os.Mkdir(filepath.Join(volume, "lost+found"), 0o700))
	if other := start(t, volume); other.DirectoryID == first.DirectoryID || other.RaftID == first.RaftID {
		t.Errorf("two directories share part of an identity: %+v and %+v", first, other)
	}
}

func TestRenewalOutlivesACrash(t *testing.T) {
	files := disktest.New()
	dir, err := OpenFS(files, 1, quorum.Found)
	testutil.Must(t, err)
	before := dir.Identity
	raftID, err := dir.RenewRaftID()
	testutil.Must(t, err)
	after, err := OpenFS(files.Crash(nil), 1, quorum.Found)
	testutil.Must(t, err)
	if after.Identity != dir.Identity || after.RaftID != raftID || raftID == before.RaftID ||
		after.DirectoryID != before.DirectoryID {
		t.Errorf("%+v was renewed as %+v, and came back as %+v", before, dir.Identity, after.Identity)
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	holding := func(name string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			testutil.Must(t, os.Mkdir(path, 0o700))
			testutil.Must(t, os.WriteFile(filepath.Join(path, name), []byte("theirs"), 0o600))
		}
	}
	withIdentity := func(sealed []byte) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			start(t, path)
			testutil.Must(t, os.WriteFile(filepath.Join(path, identityName), sealed, 0o600))
		}
	}
	for name, c := range map[string]struct {
		prepare func(t *testing.T, path string)
		want    string
	}{
		"Kafka's":     {holding("meta.properties"), "belongs to Apache Kafka"},
		"other files": {holding("notes\n.txt"), `other files, such as "notes\n.txt"`},
		"a file": {
			func(t *testing.T, path string) { testutil.Must(t, os.WriteFile(path, nil, 0o600)) },
			"a file stands where a folder is needed",
		},
		"another node": {
			withIdentity(Identity{NodeID: 0}.encode()), "belongs to node 0, not node 1; set node.id to 0,",
		},
		"newer format": {
			withIdentity(envelope.Seal(kindIdentity, 9, nil)),
			"format version 9, and so was written by a newer release",
		},
		"damaged": {withIdentity(Identity{NodeID: 1}.encode()[1:]), "partita.id is damaged"},
		"no identity": {func(t *testing.T, path string) {
			start(t, path)
			testutil.Must(t, os.Remove(filepath.Join(path, identityName)))
		}, `such as "metadata.db", and no partita.id`},
		"locked": {func(t *testing.T, path string) {
			dir, err := Open(path, 1, quorum.Found)
			testutil.Must(t, err)
			t.Cleanup(func() { testutil.Must(t, dir.Close()) })
		}, "locked by another running Partita"},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			path := filepath.Join(root, "data")
			c.prepare(t, path)
			before := contents(t, root)
			_, err := Open(path, 1, quorum.Found)
			if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) ||
				strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v, want one line with the path and %q", err, c.want)
			}
			if !maps.Equal(contents(t, root), before) {
				t.Error("the directory was changed")
			}
		})
	}
}

// The errors are injected because root, which may be running the test, is denied nothing.
func TestSystemErrorsNameTheRemedy(t *testing.T) {
	path := t.TempDir()
	for cause, want := range map[syscall.Errno]string{
		syscall.EACCES: "permission denied; let this user write there",
		syscall.EROFS:  "read-only file system; let this user write there",
		syscall.ENOSPC: "its disk is full; free some space",
	} {
		_, err := Open(path, 1, func(disk.FS, uint64) error { return &fs.PathError{Op: "open", Path: "x", Err: cause} })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	start(t, path) // the failures left neither the lock held nor the directory unusable
}

func TestFirstStartSurvivesACrashAtAnyPoint(t *testing.T) {
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		for point, finished := 1, false; !finished; point++ {
			files := disktest.New()
			files.StopAfter(point)
			first, err := identify(files, 1, quorum.Found)
			finished = err == nil
			// The second start is cut short too, by a kill that leaves its writes unsynced.
			files = files.Crash(rng)
			files.StopAfter(1 + rng.IntN(25))
			second, secondErr := identify(files, 1, quorum.Found)
			files = files.Kill()
			id, err := identify(files, 1, quorum.Found)
			if err != nil || finished && id != first || secondErr == nil && id != second {
				t.Fatalf("seed %d, point %d: got %+v, %v after %+v and %+v", seed, point, id, err, first, second)
			}
			wantUsable(t, files.Crash(rng), id)
		}
	}
}

func wantUsable(t *testing.T, files disk.FS, want Identity) {
	t.Helper()
	if got, err := readIdentity(files); err != nil || got != want {
		t.Fatalf("the identity %+v came back as %+v, %v", want, got, err)
	}
	q, err := quorum.Open(quorum.Options{
		FS: files, RaftID: want.RaftID, Logger: slog.New(slog.DiscardHandler), OnDelta: func(metadata.Delta) {},
	})
	testutil.Must(t, err)
	testutil.Must(t, q.Close())
}

// Data directories depend on these bytes.
func TestGoldenIdentity(t *testing.T) {
	id := Identity{DirectoryID: kafka.UUID{0xbb}, NodeID: 2, RaftID: 3}
	body, err := hex.DecodeString("bb000000000000000000000000000000" + "00000002" + "0000000000000003")
	testutil.Must(t, err)
	if got, want := id.encode(), envelope.Seal(1, 0, body); !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func FuzzDecodeIdentity(f *testing.F) {
	f.Add([]byte{})
	f.Add(make([]byte, 28))
	f.Add(make([]byte, 29))
	f.Fuzz(func(t *testing.T, body []byte) {
		sealed := envelope.Seal(kindIdentity, formatVersion, body)
		if id, err := decodeIdentity(sealed); err == nil && !bytes.Equal(id.encode(), sealed) {
			t.Errorf("%x decoded as %+v, which encodes as %x", sealed, id, id.encode())
		}
	})
}
