package upgrade

import (
	"errors"
	"io/fs"
	"math"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/store"
)

const noLimit kafka.Offset = math.MaxInt64

// replay is what happened to a log after its last checkpoint, besides the bytes that are in its files.
type replay struct {
	truncations []truncation // in order
	start       kafka.Offset // the log starts here or later
	durable     kafka.Offset // a log that does not reach it is damaged
}

type truncation struct {
	epoch truncationEpoch // the one that it began
	end   kafka.Offset
}

// limit returns the offset above which later truncations have voided what an epoch wrote.
func (r *replay) limit(written truncationEpoch) kafka.Offset {
	limit := noLimit
	for _, t := range r.truncations {
		if t.epoch > written {
			limit = min(limit, t.end)
		}
	}
	return limit
}

// lastEpoch returns the epoch of a log that was stored in one.
func (r *replay) lastEpoch(stored truncationEpoch) truncationEpoch {
	if n := len(r.truncations); n > 0 {
		return max(stored, r.truncations[n-1].epoch)
	}
	return stored
}

// replayed is a log that the journal names.
type replayed struct {
	replay
	epoch   truncationEpoch // of its entry, which covers every record of an earlier one
	removed bool
}

// note may be repeated without effect. It reports false for a record that no longer matters.
func (l *replayed) note(r *record) bool {
	l.removed = l.removed || r.kind == kindRemove
	if l.removed || r.epoch < l.epoch {
		return false
	}
	switch reached := min(r.offset, l.limit(r.epoch)); {
	case r.kind == kindStart:
		l.start = max(l.start, reached)
	case r.kind != kindTruncate:
		l.durable = max(l.durable, reached)
	case r.epoch > l.lastEpoch(l.epoch):
		l.truncations = append(l.truncations, truncation{r.epoch, r.offset})
		l.start, l.durable = min(l.start, r.offset), min(l.durable, r.offset)
	}
	return true
}

// replayJournal writes the journal's appends into their segments.
func replayJournal(fsys disk.FS, c catalogue, from mark) (map[store.ReplicaID]*replayed, error) {
	// A commit that a killed process never synced can be read now, and must still be there if this has to be repeated.
	if err := fsys.Sync(journalFile(0), journalFile(1)); err != nil {
		return nil, err
	}
	logs := map[store.ReplicaID]*replayed{}
	return logs, readJournal(fsys, from, func(r *record) error {
		l := logs[r.replica]
		if l == nil {
			e, err := c.entry(r.replica)
			if err != nil {
				return err
			}
			l = &replayed{replay: e.replay, epoch: e.epoch}
			logs[r.replica] = l
		}
		if !l.note(r) || r.kind != kindAppend {
			return nil
		}
		return rewrite(fsys, r)
	})
}

// rewrite may leave a hole, which a scan takes for damage, or bring back a part of a segment that no chain reaches.
func rewrite(fsys disk.FS, r *record) error {
	name := segmentID{base: r.base, epoch: r.epoch}.file(r.replica)
	file, err := fsys.Create(name)
	if errors.Is(err, fs.ErrNotExist) {
		if err := fsys.MkdirAll(folderOf(r.replica)); err != nil {
			return err
		}
		file, err = fsys.Create(name)
	}
	if err != nil {
		return err
	}
	_, err = file.WriteAt(r.data, r.position)
	return errors.Join(err, file.Close())
}
