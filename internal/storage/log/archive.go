package log

import (
	"errors"
	"fmt"
	"io"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// A log's archive is its copy in the bucket. The log keeps its start, epochs and producers whatever it offloads: the
// records from the start up to offloadedTo are then read from the archive, and all others from its own extents.

var (
	// ErrArchive means that offloaded records cannot be read for now. It says nothing of whether they exist.
	ErrArchive = errors.New("cannot read from the bucket")
	// ErrOffloaded means that a follower needs records which this log has let go of. It must Adopt the archive.
	ErrOffloaded = errors.New("the records are only in the bucket")
)

// Archive reads one log's copy in the bucket. None of its methods waits for the bucket. Each fails rather than pass
// over a record that it cannot tell of.
type Archive interface {
	// Extents returns the first few that end above an offset, and at least one.
	Extents(from kafka.Offset) ([]Archived, error)
	// Aborts is Host.Aborts, and also returns the offset below which it has every marker.
	Aborts(from kafka.Offset, visit func(Abort) bool) (end kafka.Offset, err error)
	// Loaded returns the batches from an offset on that are in memory, verified. Pieces may overlap.
	// If there are none, it has them loaded, and the partition's watchers are told when to ask again.
	// It need not read ahead beyond the second offset.
	Loaded(from, to kafka.Offset) ([]Piece, error)
}

// Archived is an extent in an object of the bucket.
type Archived struct {
	extent
	// Object reads that object, and may wait for the bucket.
	Object io.ReaderAt
}

// Piece is some batches of an Archived, and where to read them.
type Piece struct {
	Index  datafile.Index
	Object io.ReaderAt
}

// DecodeArchived reads what Archived.Encode wrote.
func DecodeArchived(end kafka.Offset, row []byte) (a Archived, err error) {
	err = a.decode(ExtentRow{Row: row})
	a.base, a.end = end-a.end, end
	if a.file() != datafile.Object || a.base < 0 || a.ref.Position < a.at.Byte() {
		return a, errMalformed
	}
	return a, err
}

// Encode returns the stored form of all but its end and its object.
func (a *Archived) Encode() []byte { return a.encode() }

// Offsets returns the offset above which its batches end, and where the last does.
func (a *Archived) Offsets() (base, end kafka.Offset) { return a.base, a.end }

// Bytes returns the size of its batches.
func (a *Archived) Bytes() int64 { return int64(a.bytes) }

// Span returns the bytes of its object that hold its batches and their index.
func (a *Archived) Span() (from, to int64) {
	return int64(a.at.Byte()), int64(a.ref.Position) + int64(a.ref.Batches)*datafile.EntryBytes
}

// Index reads the index of its batches that end above an offset.
func (a *Archived) Index(from kafka.Offset) (datafile.Index, error) {
	v := a.view(noLimit)
	return v.between(from)
}

func (a *Archived) view(limit kafka.Offset) view {
	return view{extent: a.extent, reader: datafile.Reader{Object: a.Object}, limit: limit}
}

// Read fills dst with all of the piece's batches, verified.
func (p Piece) Read(dst []byte) error {
	_, err := p.ReadFront(dst)
	return err
}

// ReadFront is Read, and also returns how many batches are good.
func (p Piece) ReadFront(dst []byte) (good int, _ error) {
	return datafile.Reader{Object: p.Object}.Batches(datafile.Object, p.Index, dst)
}

func archiveError(err error) error {
	if err == nil || errors.Is(err, ErrArchive) {
		return err
	}
	return fmt.Errorf("%w: %v", ErrArchive, err) //nolint:errorlint // the cause must not pass for this log's own
}

// localStart returns the first offset that is read from the log's own extents.
func (h *head) localStart() kafka.Offset { return max(h.Start, h.offloadedTo) }

func (h *head) isOffloaded() bool { return h.offloadedTo > h.Start }

// LocalStart returns the first offset that is read from this node's disk.
func (l *Log) LocalStart() kafka.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.localStart()
}

// archivedViews returns the archive's first few extents between two offsets. The second ends a batch, and so do they.
func (l *Log) archivedViews(from, to, limit kafka.Offset) ([]view, error) {
	extents, err := l.host.Archive().Extents(from)
	if err != nil {
		return nil, archiveError(err)
	}
	views := make([]view, 0, len(extents))
	for i := 0; i < len(extents) && (i == 0 || extents[i].base < to); i++ {
		v := extents[i].view(limit)
		v.end = min(v.end, to)
		views = append(views, v)
	}
	return views, nil
}

// findArchived is find for a search that begins below offloadedTo. It reports whether the batches are being loaded.
// It moves the search past empty batches even if it finds no other.
func (l *Log) findArchived(s *search, offloadedTo kafka.Offset) (loading bool, _ error) {
	s.found.host = l.host
	pieces, err := l.host.Archive().Loaded(s.Offset, offloadedTo)
	if s.Waits && err == nil && len(pieces) == 0 {
		pieces, err = l.firstPiece(s.Offset, offloadedTo)
	}
	for i := 0; i < len(pieces) && len(s.found.rest) < maxRuns-1; i++ {
		index := pieces[i].Index
		below := index.FirstAbove(s.limit)
		first := min(index.FirstAbove(s.Offset), below) // which has moved past the pieces before
		wanted := index.Slice(first, below)
		if !s.take(run{datafile.Object, wanted, pieces[i].Object}) || below < index.Len() {
			break
		}
		if wanted.Len() > 0 {
			s.Offset = wanted.End(wanted.Len() - 1)
		}
	}
	return len(pieces) == 0 && err == nil, archiveError(err)
}

func (l *Log) firstPiece(from, to kafka.Offset) ([]Piece, error) {
	views, err := l.archivedViews(from, to, noLimit)
	if err != nil {
		return nil, err
	}
	index, err := views[0].between(from)
	return []Piece{{index, views[0].reader.Object}}, err
}

// Offload lets go of the extents that local retention no longer keeps, or of all if pressed, as far as they end at or
// below an offset that the archive has reached. It reports whether there were any.
//
// It needs no record in the journal: until a snapshot is stored their files stay, and after a crash they are back.
func (l *Log) Offload(policy *Config, archivedTo kafka.Offset, pressed bool, now kafka.Timestamp) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := 0
	for size := l.size; l.failure == nil && n < len(l.extents); n++ {
		e := &l.extents[n]
		oldest := Summary{Size: size, OldestSize: e.bytes, Oldest: e.age()}
		//rule:tier-offload-only-archived
		archived := e.end <= archivedTo
		if !archived || e.end > l.HighWatermark || !oldest.OffloadDue(policy, pressed, now) {
			break
		}
		size -= int64(e.bytes)
	}
	if n > 0 {
		l.offloadedTo = l.extents[n-1].end
		l.dropBelowStart()
	}
	return n > 0
}

// Offloads reports whether the log may let go of records that the bucket has.
func (p *Config) Offloads() bool { return p.Tiered && p.RemoteEnable && !p.Compact }

// OffloadDue reports whether the first extent should go once the archive has it.
func (s *Summary) OffloadDue(p *Config, pressed bool, now kafka.Timestamp) bool {
	return p.Offloads() && s.Size > 0 && (pressed || s.due(p.LocalRetentionMs, p.LocalRetentionBytes) <= now)
}

// MayExpireArchived reports whether Expired could move the start of a log that has offloaded records.
func (s *Summary) MayExpireArchived(archive Archive, p *Config, now kafka.Timestamp) bool {
	if !p.Delete {
		return false
	}
	extents, err := archive.Extents(s.Start)
	if err != nil || p.RetentionBytes >= 0 || p.dropsArchived() {
		return true
	}
	oldest := Summary{Oldest: extents[0].age()}
	return oldest.due(p.RetentionMs, -1) <= now
}

func (p *Config) dropsArchived() bool { return !p.RemoteEnable && p.RemoteDeleteOnDisable }

// Deleted means that the archive has a later start than the one asked about: the records below it have been deleted.
type Deleted struct{ Start kafka.Offset }

func (d Deleted) Error() string {
	return fmt.Sprintf("the records below offset %d are deleted", d.Start)
}

// expiredArchived is Expired for the offloaded records between two offsets, which precede some local bytes.
func (l *Log) expiredArchived(start, to kafka.Offset, size int64, policy *Config, now kafka.Timestamp) kafka.Offset {
	if policy.dropsArchived() {
		return to
	}
	each := func(visit func(*view) bool) error {
		for from := start; from < to; {
			extents, err := l.host.Archive().Extents(from)
			if err != nil {
				return err
			}
			for i := 0; i < len(extents) && from < to; i++ {
				v := extents[i].view(noLimit)
				if v.end > to { // the log's own extents count for the rest of it, and keep their own time
					v.bytes, v.end = 0, to
				}
				from = v.end
				if !visit(&v) {
					return nil
				}
			}
		}
		return nil
	}
	var err error
	if policy.RetentionBytes >= 0 {
		err = each(func(v *view) bool {
			size += int64(v.bytes)
			return true
		})
	}
	expired := start
	if err == nil {
		err = each(func(v *view) bool {
			oldest := Summary{Size: size, OldestSize: v.bytes, Oldest: v.age()}
			due := oldest.due(policy.RetentionMs, policy.RetentionBytes) <= now
			if due {
				expired, size = v.end, size-int64(v.bytes)
			}
			return due
		})
	}
	if deleted, ok := errors.AsType[Deleted](err); ok {
		return deleted.Start
	}
	return expired // after any other error the next check goes on
}
