// Package log is one partition's records: a folder of segments, with the
// indexes, leader epochs, producers and transactions that go with them.
//
// A log never syncs on its own behalf; package store decides when, and keeps
// what a log must remember between runs (see Snapshot and Open). Two rules make
// that safe:
//
//   - A position in a segment file is written once. A truncation starts a new
//     truncation epoch with files of its own, and compaction writes new ones. So
//     replaying an old write cannot undo a later one, and a reader needs no lock.
//   - A file that the log no longer needs is only listed as garbage. It is
//     deleted after a snapshot that does not name it has been stored.
package log

import (
	"cmp"
	"errors"
	"fmt"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
)

var (
	// ErrClosed means that the log has been removed.
	ErrClosed = errors.New("the partition has been removed from this broker")
	// ErrOutOfRange means that an offset is below the log's start or above its end.
	ErrOutOfRange = errors.New("the offset is outside the log")
)

// Config is the settings that a log obeys.
type Config struct {
	config.Topic
	ProducerExpiryMs int64
	// Essential logs take appends on a full disk while room is left, because consumer groups cannot read without them.
	Essential bool
}

// Bounds are a log's offsets: Start <= HighWatermark <= End.
type Bounds struct {
	Start         kafka.Offset // the first that may be read
	HighWatermark kafka.Offset // consumers see the records below it
	End           kafka.Offset // the next to be written
}

// Log is safe for concurrent use.
type Log struct {
	files   *disk.Cache
	dir     string
	crowded atomic.Bool

	mu sync.Mutex
	head
	segments []*segment // in offset order, none empty
	active   *segment   // the last one, or nil if the next append starts a segment
	pending  pending    // the batches above the high watermark
	dropped  []SegmentID
	resume   resumePoint
	failure  error // every later call returns it

	open        []kafka.Offset // where the transactions begin that are open as of the high watermark, in order
	aborts      aborts
	markerPins  []*MarkerPin
	forgottenTo kafka.Offset // no producer that was forgotten had a marker at or above it
}

// head is what a log stores besides its segments.
type head struct {
	Bounds
	truncationEpoch TruncationEpoch
	cleanedTo       kafka.Offset // compaction has seen every key below it
	abortedTo       kafka.Offset // no Abort has, or had, its marker at or above it
	unmarkedTo      kafka.Offset // compaction, here or on an earlier leader, has taken no marker at or above it
	keyed           bool         // some record has had a key
	epochs          epochs
	producers       producers // as of the high watermark
}

// Appended says where a batch is.
type Appended struct {
	Base, End kafka.Offset
	LogStart  kafka.Offset
	Timestamp kafka.Timestamp // the batch's largest
	// Duplicate means that the batch was already in the log, and nothing was written.
	Duplicate bool
	Segment   SegmentID
	Position  int64
}

// Append writes a producer's batch at the end of the log, patching its offset
// and epoch. A refusal is a *kafka.Error. After any error the log is unchanged.
func (l *Log) Append(b *batch.Accepted, epoch kafka.Epoch, policy *Config, now kafka.Timestamp) (Appended, error) {
	return l.AppendGuarded(b, kafka.VerificationGuard{}, epoch, policy, now)
}

// AppendGuarded is Append for a batch that may begin a transaction.
func (l *Log) AppendGuarded(
	b *batch.Accepted, guard kafka.VerificationGuard, epoch kafka.Epoch, policy *Config, now kafka.Timestamp,
) (Appended, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil {
		return Appended{}, l.failure
	}
	if b.Idempotent() {
		known, expiredBefore := l.latest(b.Producer), policy.expiredBefore(now)
		original, err := known.check(&b.Header, guard, expiredBefore)
		// As in Kafka, the sequence is the last thing to be wrong.
		if !original.Duplicate && !errors.Is(err, kerr.InvalidProducerEpoch) {
			err = cmp.Or(l.checkTransaction(known, &b.Header, guard), err)
		}
		if err != nil || original.Duplicate {
			original.LogStart = l.Start
			return original, err
		}
		if known == nil { // the list is about to grow, and no cleanup task may be due to prune it
			l.expire(expiredBefore)
		}
	}
	return l.append(b, verdict{}, epoch, policy, now)
}

func (l *Log) append(
	b *batch.Accepted, v verdict, epoch kafka.Epoch, policy *Config, now kafka.Timestamp,
) (Appended, error) {
	b.Place(b.Data, l.End, epoch)
	seg, err := l.write(b.Data, policy, now)
	if err != nil {
		return Appended{}, err
	}
	position := seg.Size
	l.keyed = l.keyed || b.Keyed
	l.extend(seg, &b.Header, policy.IndexIntervalBytes, now)
	l.track(placed{b.Header, v, seg, position}, now)
	return Appended{
		Base: b.Base, End: l.End, LogStart: l.Start, Timestamp: b.MaxTimestamp, Segment: seg.ID, Position: position,
	}, nil
}

// write puts batches behind the last ones, in a new segment if that is due. The caller must then account for each.
func (l *Log) write(data []byte, policy *Config, now kafka.Timestamp) (*segment, error) {
	seg := l.active
	if seg == nil || seg.Size+int64(len(data)) > policy.SegmentBytes || int64(now-seg.Created) > policy.rollMs() {
		seg = l.newSegment(SegmentID{Base: l.End, TruncationEpoch: l.truncationEpoch}, now)
	}
	if err := l.files.WriteWith(&seg.file, seg.name, data, seg.Size); err != nil {
		return nil, l.undoWrite(seg, err)
	}
	if seg != l.active {
		l.seal()
		l.segments, l.active = append(l.segments, seg), seg
		l.checkSegments()
	}
	return seg, nil
}

// rollMs is how long a segment takes appends. A compacted topic rolls sooner if that is needed to keep its lag.
func (p *Config) rollMs() int64 {
	if p.Compact {
		return min(p.SegmentMs, p.MaxCompactionLagMs)
	}
	return p.SegmentMs
}

// undoWrite takes back the part of a failed write that reached the file.
func (l *Log) undoWrite(seg *segment, cause error) error {
	if seg.Size == 0 {
		return errors.Join(cause, l.files.Remove(seg.name))
	}
	if err := l.files.Truncate(seg.name, seg.Size); err != nil {
		return l.blame(seg, seg.Size, err)
	}
	return cause
}

// extend accounts for a batch that now follows the last one of seg.
func (l *Log) extend(seg *segment, h *batch.Header, indexInterval int64, now kafka.Timestamp) {
	seg.add(l.files, h, indexInterval)
	seg.Modified = now
	if h.Base > l.End {
		l.unmarkedTo = h.Base
	}
	// In a copy of a compacted log, the epoch may have begun anywhere in the gap before its first batch.
	l.epochs, l.End = l.epochs.with(h.Epoch, l.End), h.End()
	l.checkBounds()
}

// seal ends appends to the active segment.
func (l *Log) seal() {
	if l.active != nil {
		l.active.settleIndex(l.files)
		l.active.recent, l.active = nil, nil
	}
}

// Bounds returns the log's offsets.
func (l *Log) Bounds() (Bounds, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head.Bounds, l.failure
}

// firstAbove returns the index of the first segment with a batch that ends above offset.
func (l *Log) firstAbove(offset kafka.Offset) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].End > offset })
}

// Close makes every later call fail with ErrClosed. The log's folder may then be deleted.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = ErrClosed
}

// Damage means that bytes which had been synced are missing or wrong. The log is offline.
type Damage struct {
	File     string
	Position int64
	Cause    error
}

func (d *Damage) Unwrap() error { return d.Cause }
func (d *Damage) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %v; restore the file from a backup and restart, or delete the topic",
		d.File, d.Position, d.Cause)
}
