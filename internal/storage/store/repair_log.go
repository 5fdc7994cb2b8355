package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/journal"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/table"
)

const noLimit kafka.Offset = math.MaxInt64

// piece is those batches of an extent, or of a journal's record, that end above Base and not above End.
// One that is Damaged has none that can be read.
type piece struct {
	log.StoredExtent
	origin  kafka.Offset // the base of its index, which Base may have left behind
	entries []byte       // its index, if it has no Ref
	row     []byte       // nil unless it is just as this row has it
}

// rebuilding is one log on its way through a repair.
type rebuilding struct {
	*salvage
	*evidence
	RepairedLog
	past    log.Past
	applied datafile.Position
	aborts  []log.Abort
	pieces  []piece      // in order
	limit   kafka.Offset // truncations have taken what past says of the offsets from here on
	written kafka.Offset // the end of the last batch or loss that has been read and written
	// archived is the head that past comes from, if any. A batch of an earlier epoch cannot follow it.
	archived *log.ArchiveHead
	diverged bool
}

func (s *salvage) rebuildAll(ctx context.Context) error {
	for _, id := range slices.SortedFunc(maps.Keys(s.logs), ReplicaID.compare) {
		r := &rebuilding{salvage: s, evidence: s.logs[id], RepairedLog: RepairedLog{ID: id}, limit: noLimit}
		if err := r.rebuild(ctx); err != nil {
			return fmt.Errorf("replica %s: %w", id, err)
		}
		delete(s.logs, id)
	}
	return nil
}

func (r *rebuilding) rebuild(ctx context.Context) error {
	if r.removed {
		return nil
	}
	stored, err := r.takeRows()
	if r.tables == nil || needsRepair(err) {
		r.Rebuilt, stored = true, true
		r.past = log.Past{Bounds: log.Bounds{Start: r.start, HighWatermark: r.start, End: r.start}}
		r.applied, r.aborts = 0, nil
		if !errors.As(err, new(*table.Damage)) { // which has been noted
			_ = r.find(err)
		}
		r.pieces, err = r.choose(r.listed)
	}
	if err != nil || !stored && len(r.records) == 0 { // the tables are sure that it has been removed
		return err
	}
	r.Start, r.End = r.past.Start, r.past.End
	if n := len(r.pieces); n > 0 {
		r.End = max(r.End, r.pieces[n-1].End)
	}
	for i := range r.records {
		r.replay(&r.records[i])
	}
	if err := r.write(ctx); err != nil {
		return err
	}
	r.report.Logs++
	if r.Rebuilt || len(r.Lost) > 0 {
		r.report.Doubted = append(r.report.Doubted, r.RepairedLog)
	}
	return nil
}

// takeRows reports false for a log that the tables do not have.
func (r *rebuilding) takeRows() (stored bool, _ error) {
	if r.tables == nil {
		return false, nil
	}
	head, rows, err := readRows(r.tables, r.ID)
	if head == nil || err != nil {
		return false, err
	}
	if _, err := log.Load(nil, head, rows); err != nil {
		return false, badRows{fmt.Errorf("the stored state of replica %s: %w", r.ID, err)}
	}
	r.past, r.applied, _ = log.ReadPast(head) // Load has read it, and each row
	for _, row := range rows {
		if e, _ := row.Describe(); e.Ref.Batches > 0 {
			r.pieces = append(r.pieces, piece{StoredExtent: e, origin: e.Base, row: row.Row})
		} else {
			r.takeFromJournal(&e)
		}
	}
	return true, scanAborts(r.tables, r.ID, 0, func(a log.Abort) bool {
		r.aborts = append(r.aborts, a)
		return true
	})
}

// takeFromJournal finds the batches of an extent whose file has no directory. They follow each other there.
func (r *rebuilding) takeFromJournal(e *log.StoredExtent) {
	var found []piece
	end, batches := e.Base, 0
	for i := range r.records {
		p := r.records[i].batches
		if r.records[i].end <= e.At || r.records[i].end > r.applied || p.At.File() != e.At.File() ||
			p.End <= end || p.Base >= e.End || end >= e.End {
			continue
		}
		p.Base, p.End = max(p.Base, end), min(p.End, e.End)
		p.Created, p.Modified, p.Damaged = e.Created, e.Modified, e.Damaged
		found = append(found, p)
		end, batches = p.End, batches+p.Batches
	}
	end = e.Base
	for _, p := range found {
		if batches < e.Batches { // or else a gap is compaction's
			r.addLost(end, p.Base)
		}
		r.pieces, end = append(r.pieces, p), p.End
	}
	r.addLost(end, e.End)
}

func (r *rebuilding) addLost(from, to kafka.Offset) {
	if from < to {
		r.pieces = append(r.pieces, piece{StoredExtent: log.StoredExtent{
			Base: from, End: to, Damaged: true, MaxTimestamp: kafka.NoTimestamp, Created: r.now, Modified: r.now,
		}})
	}
}

func (r *rebuilding) replay(record *journaled) {
	switch {
	case record.end <= r.applied:
	case record.kind == journal.Start:
		r.Start = max(r.Start, record.offset)
		r.End = max(r.End, r.Start)
	case record.kind == journal.Truncate:
		r.truncate(record.offset)
	case record.kind == journal.Adopt:
		r.pieces, r.Start = nil, 0
		r.adopt(*record.adopted)
	default:
		r.append(record)
	}
	if r.Rebuilt && record.end <= r.asOf { // the start that is known is a later one
		r.Start = r.start
	}
}

func (r *rebuilding) append(record *journaled) {
	r.truncate(record.offset) // if that has any effect, its own record is lost
	if record.afterHole {
		r.addLost(r.End, record.offset)
	}
	r.pieces = append(r.pieces, record.batches)
	r.End = record.batches.End
}

func (r *rebuilding) truncate(end kafka.Offset) {
	if end >= r.End {
		return
	}
	r.Start, r.End, r.limit = min(r.Start, end), end, min(r.limit, end)
	if r.archived != nil && end < r.archived.End {
		r.archived, r.written = nil, 0
	}
	for n := len(r.pieces); n > 0 && r.pieces[n-1].End > end; n-- {
		last := &r.pieces[n-1]
		last.End, last.row = end, nil
		if last.Base >= end {
			r.pieces = r.pieces[:n-1]
		}
	}
}

func (r *rebuilding) write(ctx context.Context) error {
	if r.Rebuilt && r.archived == nil {
		r.past = log.Past{}
		r.chooseStart()
	}
	out, err := log.NewImport(r.ID.Owner(), &r.past, r.now)
	if err != nil {
		return err
	}
	out.Truncate(r.limit)
	out.StartAt(r.Start)
	for _, a := range r.aborts {
		out.AddAbort(a)
	}
	for i := range r.pieces {
		p := &r.pieces[i]
		if from := max(out.End(), r.Start); r.Rebuilt && p.Base > from {
			r.Gaps = append(r.Gaps, OffsetRange{from, p.Base})
		}
		if out.End() < min(p.Base, r.Start) {
			out.SkipTo(min(p.Base, r.Start))
		}
		if err := errors.Join(ctx.Err(), r.writePiece(out, p)); err != nil {
			return err
		}
	}
	r.End = max(out.End(), r.Start)
	return r.importer.Add(r.ID, out)
}

func (r *rebuilding) writePiece(out *log.Import, p *piece) error {
	if p.row != nil && out.Includes(p.End) && (p.Base >= r.Start || r.Start == r.past.Start) {
		return out.KeepRow(log.ExtentRow{Base: p.Base, Row: p.row})
	}
	index, first, err := r.indexOf(p)
	if p.Damaged || datafile.IsDamage(err) {
		return r.lose(out, log.Loss{From: p.Base, To: p.End, MaxTimestamp: p.MaxTimestamp}, p)
	}
	var data []byte
	for i := 0; i < index.Len() && err == nil; i++ {
		one := index.Slice(i, i+1)
		data = slices.Grow(data[:0], one.Size(0))[:one.Size(0)]
		_, err = r.reader.Batches(p.At.File(), one, data)
		if datafile.IsDamage(err) {
			loss := log.Loss{From: max(one.Base, p.Base), To: one.End(0), MaxTimestamp: one.MaxTimestamp(0)}
			err = r.lose(out, loss, p)
		} else if err == nil {
			err = r.writeBatch(out, data, p, one.Position(0), first+i)
		}
	}
	return err
}

// indexOf returns the index of a piece's batches, and the number that the first has in a stored one.
func (s *salvage) indexOf(p *piece) (index datafile.Index, first int, err error) {
	index = datafile.Index{Base: p.origin, Entries: p.entries}
	if p.Ref.Batches > 0 {
		index, err = s.reader.Index(p.At.File(), p.Ref, p.origin)
		if err != nil {
			return datafile.Index{}, 0, err
		}
		index = index.Slice(p.First, p.First+p.Batches)
		index.Base = p.origin
	}
	from := index.FirstAbove(p.Base)
	return index.Slice(from, max(from, index.FirstAbove(p.End))), p.First + from, nil
}

func (r *rebuilding) writeBatch(out *log.Import, data []byte, p *piece, position uint32, number int) error {
	h, err := batch.ParseHeader(data)
	if err != nil {
		return err
	}
	r.diverged = r.diverged || r.archived != nil && h.Epoch < r.archived.LastEpoch()
	if h.Base < r.written || r.diverged { // the first straddles the end of a piece that has won
		return nil
	}
	r.written = h.End()
	out.Note(&h, data)
	switch {
	case h.End() <= r.Start:
	case p.Ref.Batches > 0:
		out.Keep(&h, data, p.At.File().At(position), &p.StoredExtent, number)
	default:
		pack, err := r.sharedPack(out)
		if err != nil {
			return err
		}
		at := pack.End()
		pack.Add(data)
		out.Index(&h, data, at, log.Origin{Pack: pack, Created: p.Created, Modified: p.Modified})
	}
	return nil
}

func (r *rebuilding) sharedPack(out *log.Import) (*datafile.Writer, error) {
	if r.importer.sharedIsFull() {
		out.EndExtent()
	}
	return r.importer.Shared()
}

func (r *rebuilding) lose(out *log.Import, loss log.Loss, p *piece) error {
	loss.From = max(loss.From, r.Start, r.written)
	if loss.From >= loss.To {
		return nil
	}
	pack, err := r.sharedPack(out)
	if err != nil {
		return err
	}
	out.Lose(loss, pack.End(), log.Origin{Pack: pack, Created: p.Created, Modified: p.Modified})
	r.written = loss.To
	if n := len(r.Lost); n > 0 && r.Lost[n-1].To == loss.From {
		r.Lost[n-1].To = loss.To
	} else {
		r.Lost = append(r.Lost, OffsetRange{loss.From, loss.To})
	}
	return nil
}
