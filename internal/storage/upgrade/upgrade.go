// Package upgrade turns a data directory of format 0, which has a folder of segments for each log, into one of
// format 1. It holds all that Partita knows of format 0.
//
// It works in two stages:
//
//  1. Convert. The old journal is replayed. Each segment gets indexes and a directory behind its batches, which makes
//     it a pack, or is copied to a shared pack if it is small. Tables and a manifest are written. This changes no byte
//     that it depends on, so after an interruption it begins again.
//  2. Move. Once the list of moves has its name, the segments are renamed, and the rest of format 0 is deleted.
package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/storage/datadir"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/store"
)

const (
	markerFile  = "upgrading"
	reserveFile = "reserve"
)

// IsDue reports whether a directory has format 0, or is on its way from there.
func IsDue(dir *datadir.Dir) (bool, error) {
	names, err := dir.FS.List(".")
	return dir.IsOld() || slices.Contains(names, markerFile) || slices.Contains(names, movesFile), err
}

// Run brings a directory to the current format, if it has another. It may be interrupted anywhere, and run again.
func Run(ctx context.Context, dir *datadir.Dir, logger *slog.Logger) error {
	due, err := IsDue(dir)
	if !due || err != nil {
		return err
	}
	began := time.Now()
	logger.Info("upgrading the data directory to format 1, which reads all its records once", "data", dir.FS.Path("."))
	err = run(ctx, dir, logger)
	switch {
	case err == nil:
		logger.Info("upgraded the data directory", "took", time.Since(began).Round(time.Millisecond))
		return nil
	case disk.IsFull(err):
		err = fmt.Errorf("%w; enlarge the disk or free some of it, and start again", err)
	case dir.IsOld():
		err = fmt.Errorf("%w; the release that wrote the directory can still open it", err)
	}
	return fmt.Errorf("upgrade the data directory %s: %w", dir.FS.Path("."), err)
}

func run(ctx context.Context, dir *datadir.Dir, logger *slog.Logger) error {
	if dir.IsOld() {
		if err := refuseMixture(dir.FS); err != nil {
			return err
		}
	}
	names, err := dir.FS.List(".")
	if err == nil && !slices.Contains(names, movesFile) {
		err = convert(ctx, dir, logger)
	}
	if err != nil {
		return err
	}
	// The list's name may be in the system's cache alone.
	if err := dir.FS.Sync("."); err != nil {
		return err
	}
	if err := moveSegments(dir.FS); err != nil {
		return err
	}
	return removeOld(dir.FS)
}

// refuseMixture keeps an identity from a backup from having a store of format 1 taken for the remains of an upgrade.
func refuseMixture(fsys disk.FS) error {
	exists, err := store.Exists(fsys)
	if exists {
		return errors.New("its partita.id is of format 0, and other files are of format 1; " +
			"restore the whole directory from one backup, into an empty folder")
	}
	return err
}

// begin is the point of no return.
func begin(dir *datadir.Dir) error {
	marker, err := dir.FS.Create(markerFile)
	if err != nil {
		return err
	}
	if err := errors.Join(marker.Close(), dir.FS.Sync(".")); err != nil || !dir.IsOld() {
		return err
	}
	return dir.RaiseFormat()
}

func removeOld(fsys disk.FS) error {
	err := errors.Join(fsys.Remove(logsFolder), fsys.Remove(journalFile(0)), fsys.Remove(journalFile(1)),
		disk.RemoveTable(fsys, catalogueFile), fsys.Remove(markerFile), fsys.Remove(movesDraft))
	if err := errors.Join(err, fsys.Sync(".")); err != nil {
		return err
	}
	return errors.Join(fsys.Remove(movesFile), fsys.Sync("."))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
