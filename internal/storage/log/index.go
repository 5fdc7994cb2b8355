package log

import (
	"encoding/binary"
	"sort"
	"strings"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
)

// indexEntry marks the start of a batch. All three fields rise through a segment.
//
// An index only shortens a walk over batch headers, so it may have gaps. Since a
// segment's positions are written once, an entry with a good checksum is true
// whenever it was written.
type indexEntry struct {
	Offset    kafka.Offset
	Position  int64
	MaxBefore kafka.Timestamp // the largest timestamp before Position
}

const (
	indexEntryBytes = 24
	// Entries are written recentEntries at a time. Fewer are worth a write only when they
	// cover settleBytes, so a small segment has no index file at all.
	recentEntries = 32
	settleBytes   = 64 << 10
	// indexPageEntries is how many entries a search reads at once when it has come that close.
	indexPageEntries = 128
	// rebuildInterval spaces the entries that are made without the topic's settings at hand.
	rebuildInterval = 4096
)

var be = binary.BigEndian

func (e indexEntry) appendTo(dst []byte) []byte {
	from := len(dst)
	dst = be.AppendUint64(be.AppendUint32(be.AppendUint64(dst, uint64(e.Offset)), uint32(e.Position)),
		uint64(e.MaxBefore))
	return be.AppendUint32(dst, envelope.Checksum(dst[from:]))
}

func parseIndexEntry(data []byte) (indexEntry, bool) {
	entry := indexEntry{
		kafka.Offset(be.Uint64(data)), int64(be.Uint32(data[8:])), kafka.Timestamp(be.Uint64(data[12:])),
	}
	return entry, envelope.Checksum(data[:20]) == be.Uint32(data[20:])
}

func (s *segment) indexName() string { return strings.TrimSuffix(s.name, logSuffix) + indexSuffix }

// index adds an entry if the last one is far enough behind it.
func (s *segment) index(files *disk.Cache, entry indexEntry, interval int64) {
	last := s.IndexedTo
	if n := len(s.recent); n > 0 {
		last = s.recent[n-1].Position
	}
	if entry.Position-last <= interval {
		return
	}
	s.recent = append(s.recent, entry)
	if len(s.recent) == recentEntries {
		s.writeIndex(files)
	}
}

// settleIndex writes the recent entries if losing them would leave a long gap.
func (s *segment) settleIndex(files *disk.Cache) {
	if len(s.recent) > 0 && s.Size-s.IndexedTo >= settleBytes {
		s.writeIndex(files)
	}
}

// writeIndex drops the entries if it cannot write them: a gap is no reason to refuse a record.
func (s *segment) writeIndex(files *disk.Cache) {
	data := make([]byte, 0, len(s.recent)*indexEntryBytes)
	for _, entry := range s.recent {
		data = entry.appendTo(data)
	}
	if files.WriteAt(s.indexName(), data, s.IndexEntries*indexEntryBytes) == nil {
		s.IndexEntries += int64(len(s.recent))
		s.IndexedTo, s.changed = s.recent[len(s.recent)-1].Position, true
	}
	s.recent = nil
}

// lookup returns the last entry that is still before the goal, or else the
// segment's start. An index that cannot be read makes the answer earlier, never wrong.
func (v *view) lookup(before func(indexEntry) bool) indexEntry {
	usable := func(e indexEntry) bool { return e.Position < v.limit && before(e) }
	if n := sort.Search(len(v.recent), func(i int) bool { return !usable(v.recent[i]) }); n > 0 {
		return v.recent[n-1]
	}
	best := indexEntry{Offset: v.ID.Base, MaxBefore: kafka.NoTimestamp}
	if v.IndexEntries == 0 {
		return best
	}
	buffer := readBuffers.Get().(*[readAheadBytes]byte)
	defer readBuffers.Put(buffer)
	name := v.indexName()
	var page []byte // the entries from pageAt on, once few enough are left
	var pageAt int64
	for low, high := int64(0), v.IndexEntries; low < high; {
		middle := (low + high) / 2
		var err error
		raw := buffer[:indexEntryBytes]
		switch {
		case high-low > indexPageEntries:
			err = v.files.ReadAt(name, raw, middle*indexEntryBytes)
		case page == nil:
			page, pageAt = buffer[:(high-low)*indexEntryBytes], low
			err = v.files.ReadAt(name, page, low*indexEntryBytes)
		}
		if page != nil {
			raw = page[(middle-pageAt)*indexEntryBytes:]
		}
		switch entry, intact := parseIndexEntry(raw); {
		case err != nil || !intact:
			v.badIndex = err == nil || isDamage(err) // passing trouble would also fail the rebuild, and leave no index
			return best
		case usable(entry):
			best, low = entry, middle+1
		default:
			high = middle
		}
	}
	return best
}

// reindex writes a segment's index anew from its batches.
func (l *Log) reindex(seg *segment) error {
	v := l.view(seg, seg.Size)
	seg.IndexEntries = 0
	seg.IndexedTo = 0
	seg.recent = nil
	seg.changed = true
	maxBefore := kafka.NoTimestamp
	err := v.walk(0, func(c *cursor) bool {
		seg.index(l.files, indexEntry{c.Base, c.position, maxBefore}, rebuildInterval)
		maxBefore = max(maxBefore, c.MaxTimestamp)
		return true
	})
	seg.settleIndex(l.files)
	return l.explain(&v, err)
}
