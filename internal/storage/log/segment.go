package log

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
)

// TruncationEpoch counts the truncations that a log has had.
type TruncationEpoch uint32

// SegmentID names a segment's files. A log never gives one id two contents.
type SegmentID struct {
	Base            kafka.Offset // the log's end when the segment began
	TruncationEpoch TruncationEpoch
	Pass            uint32 // how often compaction has rewritten it
}

const (
	logSuffix   = ".log"
	indexSuffix = ".idx"
)

// File returns the name of the segment's batches within a log's folder.
func (id SegmentID) File(dir string) string { return dir + "/" + id.stem() + logSuffix }

func (id SegmentID) indexFile(dir string) string { return dir + "/" + id.stem() + indexSuffix }

// stem starts with the offset and a dot, which is what Kafka's dump tool needs.
func (id SegmentID) stem() string {
	stem := fmt.Sprintf("%020d", id.Base)
	if id.TruncationEpoch > 0 {
		stem += fmt.Sprintf(".g%d", id.TruncationEpoch)
	}
	if id.Pass > 0 {
		stem += fmt.Sprintf(".c%d", id.Pass)
	}
	return stem
}

var segmentName = regexp.MustCompile(`^(\d{20})(?:\.g(\d+))?(?:\.c(\d+))?(?:\.log|\.idx)$`)

// parseSegmentName recognises exactly the names that File and indexFile make.
func parseSegmentName(name string) (SegmentID, bool) {
	parts := segmentName.FindStringSubmatch(name)
	if parts == nil {
		return SegmentID{}, false
	}
	number := func(digits string) int64 {
		n, _ := strconv.ParseInt("0"+digits, 10, 64) // one that overflows fails the comparison below
		return n
	}
	id := SegmentID{kafka.Offset(number(parts[1])), TruncationEpoch(number(parts[2])), uint32(number(parts[3]))}
	return id, id.stem() == name[:len(name)-len(logSuffix)]
}

// segmentInfo is what is stored about a segment.
type segmentInfo struct {
	ID                SegmentID
	End               kafka.Offset // of its last batch
	Size              int64
	MaxTimestamp      kafka.Timestamp
	Created, Modified kafka.Timestamp // by the broker's clock
	Horizon           kafka.Timestamp // the earliest delete horizon of its batches, or Never
	IndexEntries      int64           // in the index file
	IndexedTo         int64           // the position that the last of those names
	HasEmpty          bool            // some batch has no records
}

// segment is guarded by its log's lock. Readers work on a copy.
type segment struct {
	segmentInfo
	name    string
	file    disk.Shortcut
	recent  []indexEntry // those that follow the index file's; only ever appended to or replaced
	changed bool         // since the last snapshot
	linked  bool         // its name is known to be durable
}

func (l *Log) newSegment(id SegmentID, now kafka.Timestamp) *segment {
	info := segmentInfo{
		ID: id, End: id.Base, MaxTimestamp: kafka.NoTimestamp, Created: now, Modified: now, Horizon: Never,
	}
	return &segment{segmentInfo: info, name: id.File(l.dir)}
}

// add accounts for a batch that has been written at the segment's end.
func (s *segment) add(files *disk.Cache, h *batch.Header, indexInterval int64) {
	s.index(files, indexEntry{Offset: h.Base, Position: s.Size, MaxBefore: s.MaxTimestamp}, indexInterval)
	s.End, s.Size = h.End(), s.Size+int64(h.Size)
	s.MaxTimestamp = max(s.MaxTimestamp, h.MaxTimestamp)
	s.HasEmpty = s.HasEmpty || h.Count == 0
	if h.Attributes.Has(batch.DeleteHorizon) {
		s.Horizon = min(s.Horizon, h.BaseTimestamp)
	}
	s.changed = true
}

// age is the time that retention and the compaction lag count from.
func (s *segmentInfo) age() kafka.Timestamp {
	if s.MaxTimestamp < 0 {
		return s.Modified
	}
	return s.MaxTimestamp
}
