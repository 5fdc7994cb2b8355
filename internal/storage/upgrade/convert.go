package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datadir"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

const (
	progressInterval = 5 * time.Second
	// Small segments are copied, so that 100,000 partitions do not leave as many files. That may take one part in
	// copyShare of the free space.
	smallSegmentBytes = 64 << 10
	copyShare         = 4
)

// conversion is the first stage.
type conversion struct {
	fs        disk.FS
	logger    *slog.Logger
	now       kafka.Timestamp
	catalogue catalogue
	ids       []store.ReplicaID
	replayed  map[store.ReplicaID]*replayed

	importer *store.Importer
	moves    *moveList
	copyRoom int64

	doneLogs              int
	doneBytes, totalBytes int64 // the total is as of the last checkpoint
	reportedAt            time.Time
}

func convert(ctx context.Context, dir *datadir.Dir, logger *slog.Logger) error {
	fsys := dir.FS
	if err := fsys.Remove(reserveFile); err != nil { // for its room; either release claims it again
		return err
	}
	db, err := fsys.OpenTable(catalogueFile)
	if err != nil {
		return err
	}
	defer db.Close()
	c := &conversion{
		fs: fsys, logger: logger, now: kafka.TimestampOf(time.Now()), reportedAt: time.Now(),
		catalogue: catalogue{db, fsys.Path(catalogueFile)},
	}
	if err := c.survey(); err != nil {
		return err
	}
	if err := begin(dir); err != nil {
		return err
	}
	return c.convertAll(ctx)
}

// survey replays the journal and reads the whole catalogue, so that what is wrong with either shows while there is a
// way back.
func (c *conversion) survey() error {
	state, err := c.catalogue.journalState()
	if err == nil && state != nil && !state.settled {
		c.logger.Info("the last run did not stop cleanly; replaying its journal")
		c.replayed, err = replayJournal(c.fs, c.catalogue, state.from)
	}
	if err == nil {
		err = c.listLogs()
	}
	if err != nil {
		return err
	}
	if state == nil && len(c.ids) > 0 {
		return fmt.Errorf("%s is missing or empty although partitions exist; %s", c.catalogue.path, restoreRemedy)
	}
	for _, id := range c.ids {
		e, err := c.catalogue.entry(id)
		if err := errors.Join(err, c.catalogue.aborts(id, func(log.Abort) {})); err != nil {
			return err
		}
		c.totalBytes += e.bytes
	}
	return nil
}

// listLogs finds the logs that have not been removed. A folder may be newer than the catalogue.
func (c *conversion) listLogs() error {
	ids, err := c.catalogue.logs()
	folders, listErr := c.fs.List(logsFolder)
	for _, name := range folders {
		if id, ok := parseFolder(name); ok {
			ids = append(ids, id)
		}
	}
	for id := range c.replayed {
		ids = append(ids, id)
	}
	slices.SortFunc(ids, func(a, b store.ReplicaID) int {
		first, second := a.Owner(), b.Owner()
		return bytes.Compare(first[:], second[:])
	})
	c.ids = slices.DeleteFunc(slices.Compact(ids), func(id store.ReplicaID) bool {
		return c.replayed[id] != nil && c.replayed[id].removed
	})
	return errors.Join(err, unlessMissing(listErr))
}

func (c *conversion) convertAll(ctx context.Context) (err error) {
	c.importer, err = store.NewImporter(c.fs, datafile.FirstPack)
	if err != nil {
		return err
	}
	defer c.importer.Close()
	c.moves, err = newMoveList(c.fs)
	if err != nil {
		return err
	}
	defer c.moves.file.Close()
	_, free, err := c.fs.Space()
	if err != nil {
		return err
	}
	c.copyRoom = free / copyShare

	for _, id := range c.ids {
		if err := c.convertLog(ctx, id); err != nil {
			return fmt.Errorf("%s: %w", folderOf(id), err)
		}
		c.doneLogs++
	}
	if err := c.importer.Sync(logsFolder); err != nil {
		return err
	}
	if err := c.importer.Commit(); err != nil {
		return err
	}
	return c.moves.commit()
}

// progress follows each segment.
func (c *conversion) progress(bytes int64) {
	c.doneBytes += bytes
	if time.Since(c.reportedAt) >= progressInterval {
		c.reportedAt = time.Now()
		c.logger.Info("upgrading the data directory", "partitions", c.doneLogs, "of_partitions", len(c.ids),
			"bytes", c.doneBytes, "of_bytes", max(c.totalBytes, c.doneBytes))
	}
}
