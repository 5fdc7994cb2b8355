package log

import (
	"errors"
	"path"

	"github.com/partita-log/partita/internal/kafka"
)

// Snapshot is what has changed in a log since the one before. Its owner syncs
// the files, stores the records, and only then deletes the garbage.
type Snapshot struct {
	Sync     []string // files and folders
	Head     []byte
	Segments []SegmentRecord
	Dropped  []SegmentID // their records are to be deleted
	Garbage  []string
	Aborts   *AbortUpdate // nil if the log has never had an abort

	archived func()
}

// Stored tells the log that the snapshot has been stored.
func (s *Snapshot) Stored() {
	if s.archived != nil {
		s.archived()
	}
}

// SegmentRecord is the stored form of one segment. Its id is its key.
type SegmentRecord struct {
	ID     SegmentID
	Record []byte
}

// Snapshot captures the log. The caller must store every snapshot that it takes, in order.
// Damage does not prevent one: the log's other bytes must still be synced.
func (l *Log) Snapshot() (Snapshot, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil && !errors.As(l.failure, new(*Damage)) {
		return Snapshot{}, l.failure
	}
	s := Snapshot{Head: encodeHead(l.summary(), &l.head), Dropped: l.dropped}
	l.snapshotAborts(&s)
	unlinked := false
	for _, seg := range l.segments {
		if !seg.changed {
			continue
		}
		seg.settleIndex(l.files)
		s.Segments = append(s.Segments, SegmentRecord{seg.ID, encodeSegment(&seg.segmentInfo)})
		s.Sync = append(s.Sync, seg.name)
		if seg.IndexEntries > 0 {
			s.Sync = append(s.Sync, seg.indexName())
		}
		seg.changed, unlinked = false, unlinked || !seg.linked || seg.IndexEntries > 0
	}
	if unlinked {
		s.Sync = append(s.Sync, l.dir, path.Dir(l.dir))
	}
	for _, id := range l.dropped {
		s.Garbage = append(s.Garbage, id.File(l.dir), id.indexFile(l.dir))
	}
	l.dropped = nil
	if len(l.pending.batches) == 0 { // a log that has gone idle need not keep the room
		l.pending = pending{}
	}
	return s, nil
}

// Replay is what happened to a log after its last snapshot, besides the bytes that are in its files.
type Replay struct {
	Truncations []Truncation // in order
	Start       kafka.Offset // the log starts here or later
	Durable     kafka.Offset // a log that does not reach it is damaged
}

// limit returns the offset above which later truncations have voided what an epoch wrote.
func (r *Replay) limit(written TruncationEpoch) kafka.Offset {
	limit := noLimit
	for _, truncation := range r.Truncations {
		if truncation.Epoch > written {
			limit = min(limit, truncation.End)
		}
	}
	return limit
}

// NoteTruncation adds a truncation. Like the other notes, it may be repeated without effect.
func (r *Replay) NoteTruncation(truncation Truncation) {
	if n := len(r.Truncations); n == 0 || r.Truncations[n-1].Epoch < truncation.Epoch {
		r.Truncations = append(r.Truncations, truncation)
		r.Start, r.Durable = min(r.Start, truncation.End), min(r.Durable, truncation.End)
	}
}

// NoteStart adds that the log's start moved.
func (r *Replay) NoteStart(in TruncationEpoch, start kafka.Offset) {
	r.Start = max(r.Start, min(start, r.limit(in)))
}

// NoteDurable adds that the log was durable up to an offset.
func (r *Replay) NoteDurable(in TruncationEpoch, end kafka.Offset) {
	r.Durable = max(r.Durable, min(end, r.limit(in)))
}
