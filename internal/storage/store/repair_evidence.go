package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/journal"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/table"
)

// salvage gathers what the files of a damaged store still tell, and writes a sound one from that.
type salvage struct {
	view   disk.View
	reader datafile.Reader
	copies BucketCopies
	report *Repaired
	now    kafka.Timestamp

	manifest     *manifestContent // nil if it is lost
	tables       *table.Set       // nil unless all that it names open
	tableDamaged bool
	present      []datafile.ID
	// finished are the files that have a directory, or had one. The others go aside, once their batches are copied.
	finished    map[datafile.ID]*fileInfo
	undirected  map[datafile.ID]bool // those that had one
	logs        map[ReplicaID]*evidence
	holes       int // in the journal, so far
	lastJournal datafile.ID

	importer *Importer
}

// evidence is what is known of a log besides its rows, which may be lost.
type evidence struct {
	start   kafka.Offset      // the latest of which any trace is left
	asOf    datafile.Position // that trace
	listed  []piece           // in finished files
	records []journaled       // in the others
	removed bool
}

// journaled is a record of the journal.
type journaled struct {
	kind      journal.Kind
	offset    kafka.Offset // for an append, that of its first batch
	end       datafile.Position
	batches   piece
	adopted   *log.ArchiveHead
	afterHole bool
}

func salvageAll(
	ctx context.Context, fsys disk.FS, firstPack datafile.ID, copies BucketCopies, report *Repaired,
) (err error) {
	s := &salvage{
		view: asideView(fsys), copies: copies, report: report, now: now(), logs: map[ReplicaID]*evidence{},
		finished: map[datafile.ID]*fileInfo{}, undirected: map[datafile.ID]bool{},
	}
	s.reader.Files = datafile.NewFiles(s.view, inspectedFiles)
	defer s.reader.Close()
	s.importer, err = NewImporter(fsys, firstPack)
	if err != nil {
		return err
	}
	defer s.importer.Close()
	defer func() {
		if s.tables != nil {
			err = errors.Join(err, s.tables.Close())
		}
	}()
	for _, step := range []func() error{
		s.readManifest, func() error { return s.readTables(ctx) }, func() error { return s.readDirectories(fsys) },
		s.readJournal, func() error { return s.rebuildAll(ctx) }, func() error { return s.commit(fsys) },
	} {
		if err := errors.Join(ctx.Err(), step()); err != nil {
			return err
		}
	}
	return nil
}

// find notes damage, and returns any other error.
func (s *salvage) find(err error) error {
	if err == nil || !needsRepair(err) && !datafile.IsDamage(err) {
		return err
	}
	s.report.note(err)
	return nil
}

func (s *salvage) of(id ReplicaID) *evidence {
	if s.logs[id] == nil {
		s.logs[id] = new(evidence)
	}
	return s.logs[id]
}

func (s *salvage) readManifest() (err error) {
	s.manifest, err = readStoredManifest(s.view)
	return s.find(err)
}

// readTables takes the heads from each table alone, since their order may be lost, or a newer one.
func (s *salvage) readTables(ctx context.Context) error {
	infos, err := table.Found(s.view)
	if s.manifest != nil && err == nil {
		infos = s.manifest.tables
		s.tables, err = table.Open(s.view, infos)
	}
	if err := s.find(err); err != nil {
		return err
	}
	for _, info := range infos {
		one, err := table.Open(s.view, []table.Info{info})
		if err == nil {
			damage := one.Verify(ctx, func(int) {})
			s.tableDamaged = s.tableDamaged || damage != nil
			err = errors.Join(s.find(damage),
				one.Salvage([]byte{headRow}, appendHeadKey(nil, headRow+1, ReplicaID{}), s.noteHead), one.Close())
		}
		if err := s.find(err); err != nil {
			return err
		}
	}
	return nil
}

func (s *salvage) noteHead(key, row []byte) {
	if len(key) != headKeyBytes {
		return
	}
	e := s.of(replicaOfKey(key))
	if past, applied, err := log.ReadPast(row); err == nil && applied >= e.asOf {
		e.start, e.asOf = past.Start, applied
		s.lastJournal = max(s.lastJournal, applied.File())
	}
}

func (s *salvage) readDirectories(fsys disk.FS) error {
	aside, asideErr := listDataFiles(s.view)
	ids, err := listDataFiles(fsys)
	if err := errors.Join(asideErr, err); err != nil {
		return err
	}
	s.present = slices.Compact(slices.Sorted(slices.Values(append(ids, aside...))))
	ids = s.present
	if s.manifest != nil {
		ids = slices.DeleteFunc(slices.Sorted(maps.Keys(s.manifest.files)), func(id datafile.ID) bool {
			return !s.manifest.files[id].Finished
		})
	}
	for _, id := range ids {
		if err := s.readDirectory(id); err != nil {
			return err
		}
	}
	return nil
}

func (s *salvage) readDirectory(id datafile.ID) error {
	listings, err := s.reader.Directory(id)
	if s.manifest == nil && !id.IsPack() && datafile.IsDamage(err) { // as far as anyone knows, it never had one
		return nil
	}
	info := &fileInfo{ID: id, Finished: true, Owners: uint32(len(listings))}
	s.finished[id], s.undirected[id] = info, err != nil
	if err != nil {
		err = s.find(fmt.Errorf("the directory of %s cannot be read: %w", s.view.Path(id.Name()), err))
	}
	for _, listing := range listings {
		e := s.of(ReplicaOf(listing.Owner))
		e.listed = append(e.listed, piece{origin: listing.Base, StoredExtent: log.StoredExtent{
			Base: listing.Base, End: noLimit, At: id.At(0), Ref: listing.Index, Batches: int(listing.Index.Batches),
			MaxTimestamp: kafka.NoTimestamp, Created: s.now, Modified: s.now,
		}})
	}
	if s.manifest != nil {
		*info = *s.manifest.files[id]
		return err
	}
	return errors.Join(err, s.measure(info, listings))
}

// measure describes a file of which no manifest tells.
func (s *salvage) measure(info *fileInfo, listings []datafile.Listing) error {
	for _, listing := range listings {
		index, err := s.reader.Index(info.ID, listing.Index, listing.Base)
		if err == nil {
			info.Batches += uint32(index.Len())
			info.Payload += int64(index.Bytes())
		} else if !datafile.IsDamage(err) {
			return err
		}
	}
	f, err := s.view.Open(info.ID.Name())
	if err != nil {
		return err
	}
	defer f.Close()
	info.Size, err = f.Size()
	if !info.ID.IsPack() {
		info.DeadSince = s.now // it may hold deleted records that no index lists
	}
	return err
}

// readJournal reads the finished files only if rows are lost, and each alone, since those between them may be gone.
func (s *salvage) readJournal() error {
	source, damaged := journal.Source{FS: s.view}, s.tables == nil || s.tableDamaged
	if s.manifest != nil {
		source.Salt = s.manifest.state.Salt
	}
	var unfinished []datafile.ID
	for _, id := range s.present {
		switch info := s.finished[id]; {
		case id.IsPack():
			continue
		case info == nil && (s.manifest == nil || id >= s.manifest.state.ReplayFrom):
			unfinished = append(unfinished, id)
		case info != nil && damaged:
			if err := source.Salvage([]datafile.ID{id}, s.noteOldRecord, func(*journal.Damage) {}); err != nil {
				return err
			}
		}
		s.lastJournal = max(s.lastJournal, id)
	}
	if s.manifest != nil {
		source.From, source.Known = s.manifest.state.ReplayFrom, s.manifest.state.Synced
		s.lastJournal = max(s.lastJournal, source.From, source.Known.File())
	}
	return source.Salvage(unfinished, s.noteRecord, func(damage *journal.Damage) {
		s.holes++
		_ = s.find(damage) // which takes it
	})
}

func (s *salvage) noteOldRecord(r *journal.Record, end datafile.Position) error {
	switch e := s.of(ReplicaOf(r.Owner)); {
	case r.Kind == journal.Remove:
		e.removed = true
	case r.Kind == journal.Append && s.undirected[end.File()]:
		e.listed = append(e.listed, s.pieceOf(r, end))
	case r.Kind == journal.Start && end > e.asOf:
		e.start = max(e.start, r.Offset)
	case r.Kind == journal.Truncate && end > e.asOf:
		e.start = min(e.start, r.Offset)
	case r.Kind == journal.Adopt && end > e.asOf:
		head, err := log.DecodeArchiveHead(r.Data)
		e.start = head.Start
		return err
	}
	return nil
}

func (s *salvage) noteRecord(r *journal.Record, end datafile.Position) error {
	e := s.of(ReplicaOf(r.Owner))
	record := journaled{kind: r.Kind, offset: r.Offset, end: end, afterHole: s.holes > 0}
	if r.Kind == journal.Append {
		record.batches = s.pieceOf(r, end)
		record.offset = record.batches.Base
	}
	if r.Kind == journal.Adopt {
		head, err := log.DecodeArchiveHead(r.Data)
		if err != nil {
			return err
		}
		record.adopted = &head
	}
	e.records = append(e.records, record)
	e.removed = e.removed || r.Kind == journal.Remove
	return nil
}

// pieceOf indexes the batches of an append.
func (s *salvage) pieceOf(r *journal.Record, end datafile.Position) piece {
	at := end - datafile.Position(len(r.Data))
	p := piece{StoredExtent: log.StoredExtent{At: at, MaxTimestamp: kafka.NoTimestamp, Created: s.now, Modified: s.now}}
	for data := r.Data; len(data) > 0; p.Batches++ {
		h, _ := batch.ParseHeader(data) // the record's checksum covers it
		if p.Batches == 0 {
			p.Base, p.origin = h.Base, h.Base
		}
		p.End = h.End()
		p.entries = datafile.AppendEntry(p.entries, &h, data, at.Byte())
		data, at = data[h.Size:], at+datafile.Position(h.Size)
	}
	return p
}

// commit names the files that stay, and sets aside the journal files and those that nothing can tell the owners of.
func (s *salvage) commit(fsys disk.FS) error {
	files := &s.importer.files
	var aside []string
	for _, id := range s.present {
		if s.finished[id] == nil {
			aside = append(aside, id.Name())
		}
	}
	for id, info := range s.finished {
		used := files.byID[id]
		switch {
		case used != nil:
			info.Live, info.DeadSince = used.Live, cmp.Or(info.DeadSince, used.DeadSince)
		case s.undirected[id]:
			aside = append(aside, id.Name())
			continue
		default:
			info.Live = 0
		}
		*files.edit(id) = *info
	}
	if err := moveAside(fsys, datafile.Folder, aside); err != nil {
		return err
	}
	s.importer.state.ReplayFrom = s.lastJournal + 1
	if err := s.importer.Doubt(); err != nil {
		return err
	}
	return s.importer.Commit()
}
