package broker

import (
	"archive/zip"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// FirstRelease is the commit of Partita's first release.
const FirstRelease = "108c2041f912493a3fca5318fc3b812946092e7d"

// BuildRelease compiles the partita command of a commit in the repository's history, and returns its path.
// The result is kept in the user's cache directory.
func BuildRelease(ctx context.Context, commit string) (string, error) {
	dir, err := Cached("partita-"+commit, []byte(runtime.GOOS+runtime.GOARCH), func(dir string) error {
		source := filepath.Join(dir, "source")
		if err := extract(ctx, commit, source); err != nil {
			return err
		}
		build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", dir, "./cmd/partita")
		build.Dir = source
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build commit %s: %w\n%s", commit, err, out)
		}
		return os.RemoveAll(source)
	})
	return filepath.Join(dir, "partita"), err
}

// extract writes a commit's files into a new directory.
func extract(ctx context.Context, commit, dir string) error {
	file := dir + ".zip"
	defer os.Remove(file)
	// In a container the checkout may belong to another user, and git would then refuse to read it.
	git := exec.CommandContext(ctx, "git", "-c", "safe.directory="+Repository(), "archive", "--output", file, commit)
	git.Dir = Repository()
	if out, err := git.CombinedOutput(); err != nil {
		return fmt.Errorf("get commit %s from git's history: %w\n%s"+
			"this test needs a clone with its whole history; in a shallow one, run git fetch --unshallow",
			commit, err, out)
	}
	archive, err := zip.OpenReader(file)
	if err != nil {
		return err
	}
	defer archive.Close()
	return os.CopyFS(dir, archive)
}
