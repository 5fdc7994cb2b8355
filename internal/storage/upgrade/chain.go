package upgrade

import (
	"cmp"
	"context"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// chain converts one log: the segments that the catalogue has, and then each that begins where the one before it stops.
type chain struct {
	*conversion
	*entry
	id      store.ReplicaID
	records *log.Import
	end     kafka.Offset // of the last batch or loss so far
	last    *segment     // the last that had any
}

func (c *conversion) convertLog(ctx context.Context, id store.ReplicaID) error {
	e, err := c.catalogue.entry(id)
	if err != nil {
		return err
	}
	if newer := c.replayed[id]; newer != nil {
		e.replay = newer.replay
	}
	l := &chain{conversion: c, entry: e, id: id}
	l.records, err = log.NewImport(id.Owner(), &e.past, c.now)
	if err != nil {
		return err
	}
	l.records.Truncate(e.replay.limit(e.epoch))
	l.records.StartAt(e.replay.start)
	if err := c.catalogue.aborts(id, l.records.AddAbort); err != nil {
		return err
	}
	if err := l.convertStored(ctx); err != nil {
		return err
	}
	if err := l.convertNewer(ctx); err != nil {
		return err
	}
	if s := l.last; s != nil && s.pass == 0 && s.epoch == e.replay.lastEpoch(e.epoch) && s.end == l.records.End() {
		l.records.SetActive(s.base, s.size, s.created)
	}
	return c.importer.Add(id, l.records)
}

func (l *chain) convertStored(ctx context.Context) error {
	limit := l.replay.limit(l.epoch)
	for i := range l.segments {
		s := &l.segments[i]
		if max(s.base, l.end) >= limit {
			break
		}
		active := i == len(l.segments)-1 && s.pass == 0 && s.epoch == l.epoch && s.end == l.past.End
		if err := l.convertSegment(ctx, s, limit, active); err != nil {
			return err
		}
	}
	l.end = l.records.End()
	return nil
}

func (l *chain) convertNewer(ctx context.Context) error {
	newer, err := l.listNewer()
	for err == nil {
		newer = slices.DeleteFunc(newer, func(id segmentID) bool { return id.base < l.end })
		next := noLimit
		if len(newer) > 0 {
			next = newer[0].base
		}
		switch {
		case next == l.end:
			s := &segment{
				segmentID: newer[0], end: next, maxTimestamp: kafka.NoTimestamp, created: l.now, modified: l.now,
			}
			newer = newer[1:]
			err = l.convertSegment(ctx, s, l.replay.limit(s.epoch), true)
		case l.end < l.replay.start:
			// A follower skips what its leader has deleted, and without log.sync records can be lost. They were deleted
			// anyway. The start itself can lie within a segment that begins sooner.
			l.end = min(next, l.replay.start)
			l.records.SkipTo(l.end)
		case l.end < l.replay.durable:
			err = l.loseUnplaced(min(next, l.replay.durable), &segment{created: l.now, modified: l.now}, folderOf(l.id))
		default:
			return nil
		}
	}
	return err
}

// listNewer returns the segments that appends may have begun since the checkpoint, and no truncation has voided whole.
func (l *chain) listNewer() (ids []segmentID, _ error) {
	names, err := l.fs.List(folderOf(l.id))
	for _, name := range names {
		id, ok := parseAppendedName(name)
		known := id.epoch == l.epoch || id.epoch > l.epoch &&
			slices.ContainsFunc(l.replay.truncations, func(t truncation) bool { return t.epoch == id.epoch })
		if ok && known && id.base < l.replay.limit(id.epoch) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b segmentID) int {
		return cmp.Or(cmp.Compare(a.base, b.base), cmp.Compare(a.epoch, b.epoch))
	})
	return ids, unlessMissing(err)
}

// loseUnplaced is lose for batches that have no file.
func (l *chain) loseUnplaced(to kafka.Offset, s *segment, name string) error {
	pack, err := l.importer.Shared()
	if err != nil {
		return err
	}
	return l.lose(to, s, name, pack.End().Byte(), log.Origin{Pack: pack, Created: s.created, Modified: s.modified})
}

// lose notes that the batches from the end so far up to an offset are missing or damaged.
func (l *chain) lose(to kafka.Offset, s *segment, name string, position uint32, in log.Origin) error {
	loss := log.Loss{From: max(l.end, l.records.Start()), To: to, MaxTimestamp: s.maxTimestamp}
	l.end = max(l.end, to)
	if loss.From >= loss.To {
		return nil
	}
	l.logger.Error("found damaged records; they will be copied from another replica if there is one",
		"replica", l.id, "from", loss.From, "to", loss.To-1, "file", l.fs.Path(name))
	unstored := to > l.records.End()
	if unstored {
		loss.MaxTimestamp = kafka.NoTimestamp
	}
	l.records.Lose(loss, in.Pack.End().File().At(position), in)
	if unstored { // nothing says which epochs wrote them, so no other replica may be made to match this one
		return l.importer.Doubt()
	}
	return nil
}
