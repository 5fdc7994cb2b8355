package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/journal"
	"github.com/partita-log/partita/internal/storage/log"
)

// inspectedFiles is how many data files an offline command keeps open.
const inspectedFiles = 64

// Inspection is the store of a stopped node, as its next start would find it. It changes no file.
type Inspection struct{ store *Store }

// Inspect replays the journal in memory.
func Inspect(fsys disk.View) (*Inspection, error) {
	in, err := inspect(fsys)
	return in, withRemedy(err)
}

func inspect(fsys disk.View) (*Inspection, error) {
	s := &Store{
		fs: fsys, logger: slog.New(slog.DiscardHandler), reserve: NewReserve(fsys, 0),
		reader: datafile.Reader{Files: datafile.NewFiles(fsys, inspectedFiles)},
	}
	s.failure.Store(&ErrClosed) // so that a fault has nothing to stop
	var content *manifestContent
	err := refuseHalfRepaired(fsys)
	if err == nil {
		content, err = readStoredManifest(fsys)
	}
	if err == nil {
		err = s.loadSlots(content)
	}
	if err == nil {
		state := &content.state
		_, err = s.replay(journal.Source{FS: fsys, Salt: state.Salt, From: state.ReplayFrom, Known: state.Synced})
	}
	if err != nil {
		return nil, errors.Join(err, s.closeFiles())
	}
	return &Inspection{s}, nil
}

func readStoredManifest(fsys disk.View) (*manifestContent, error) {
	m, err := openManifest(fsys)
	if err != nil {
		return nil, asManifestDamage(fsys, err)
	}
	defer m.db.Close()
	content, err := m.read()
	if content == nil && err == nil {
		return nil, badRows{fmt.Errorf("%s is empty", m.path)}
	}
	return content, err
}

// Replicas lists the logs.
func (in *Inspection) Replicas() []ReplicaID { return in.store.Replicas() }

// Read calls do with a log.
func (in *Inspection) Read(id ReplicaID, do func(log.Reader) error) error {
	return withRemedy(in.store.visit(id, func(l *Log) error { return do(l.Records()) }))
}

// verify reads every byte of the tables, and loads every log. It reads few batches.
func (in *Inspection) verify(ctx context.Context) error {
	s := in.store
	err := s.tables.Verify(ctx, func(int) {})
	for _, id := range s.Replicas() {
		if err != nil {
			break
		}
		err = errors.Join(ctx.Err(), s.visit(id, func(*Log) error { return nil }))
	}
	return err
}

// Close ends the inspection.
func (in *Inspection) Close() error { return in.store.closeFiles() }
