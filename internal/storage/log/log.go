// Package log is one partition's records: a list of extents in files that all partitions share, with the leader epochs,
// producers and transactions that go with them.
//
// A log owns no file. It appends through its Host, and package store keeps what it must remember between runs (see
// Snapshot and Load). Two rules make that safe:
//
//   - A position in a file is written once. Truncation and deletion only change the list, and compaction writes
//     elsewhere. So a reader needs no lock while it reads a file.
//   - A file is deleted only after snapshots that do not name it have been stored.
package log

import (
	"cmp"
	"errors"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/journal"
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
	// Carrying means that a resize is moving the topic's keys between its logs. Until that is over, only a later record
	// of its key removes a record: retention waits, and no tombstone ages. Each may be all that keeps an older value,
	// which another log still has, from being copied over it or read after it.
	Carrying bool
	// Tiered means that the cluster knows that the bucket may have the only copy of some of the topic's records.
	Tiered bool
}

// Bounds are a log's offsets: Start <= HighWatermark <= End.
type Bounds struct {
	Start         kafka.Offset // the first that may be read
	HighWatermark kafka.Offset // consumers see the records below it
	End           kafka.Offset // the next to be written
}

// Host is where a log's bytes and rows live. All but Visit may be called under the log's lock.
type Host interface {
	// Owner names the log in the files.
	Owner() datafile.Owner
	// Reader reads the files.
	Reader() datafile.Reader
	// Write adds batches that end at an offset to the journal, and returns where they begin.
	Write(data []byte, end kafka.Offset, flags journal.Flags, policy *Config) (datafile.Position, error)
	// Aborts visits the stored aborts whose marker is at or above an offset, in the order of their markers, until visit
	// returns false.
	Aborts(from kafka.Offset, visit func(Abort) bool) error
	// Archive returns the log's copy in the bucket.
	Archive() Archive
	// Damaged follows the discovery of damage. The next snapshot will differ.
	Damaged(*Damage)
	// Visit calls do with the log as it is now, which is another Log if it has been asleep since.
	Visit(do func(*Log) error) error
}

// Log is safe for concurrent use.
type Log struct {
	host    Host
	crowded atomic.Bool

	mu sync.Mutex
	head
	extents   []extent // in offset order, none empty
	growing   bool     // the last extent takes the next batch, if that lands in its file
	pending   pending  // the batches above the high watermark
	dropped   []extent // those that have a row, and have left the list since the last snapshot
	failure   error    // every later call returns it
	size      int64    // of the extents
	isDamaged bool     // some extent is

	open        []kafka.Offset // where the transactions begin that are open as of the high watermark, in order
	aborts      aborts
	markerPins  []*MarkerPin
	forgottenTo kafka.Offset // no producer that was forgotten had a marker at or above it
}

// head is what a log stores besides its extents.
type head struct {
	Bounds
	applied         datafile.Position // the log includes the journal's records that end at or below it
	truncationEpoch TruncationEpoch
	segment         activeSegment
	cleanedTo       kafka.Offset // compaction has seen every key below it
	abortedTo       kafka.Offset // no Abort has, or had, its marker at or above it
	sweptTo         kafka.Offset // no stored Abort has its marker below it
	unmarkedTo      kafka.Offset // compaction, here or on an earlier leader, has taken no marker at or above it
	offloadedTo     kafka.Offset // the records from the start up to it, if any, are read from the archive
	keyed           bool         // some record has had a key
	epochs          epochs
	producers       producers // as of the high watermark
}

// activeSegment is the end of the log that compaction leaves alone, as Kafka does its active segment. It has no file of
// its own, but rolls by segment.bytes and segment.ms all the same, and no extent crosses its base. The zero value is
// none: the next append begins one.
type activeSegment struct {
	base    kafka.Offset
	bytes   int64
	created kafka.Timestamp
}

func (s *activeSegment) holds(e *extent) bool { return s.bytes > 0 && e.end > s.base }

// rollsFor reports whether an append begins a new segment.
func (s *activeSegment) rollsFor(bytes int, policy *Config, now kafka.Timestamp) bool {
	return s.bytes == 0 || s.bytes+int64(bytes) > policy.SegmentBytes || int64(now-s.created) > policy.rollMs()
}

// rollMs is how long a segment takes appends. A compacted topic rolls sooner if that is needed to keep its lag.
func (p *Config) rollMs() int64 {
	if p.Compact {
		return min(p.SegmentMs, p.MaxCompactionLagMs)
	}
	return p.SegmentMs
}

// New returns an empty log.
func New(host Host) *Log { return &Log{host: host} }

// Appended says which offsets a batch has.
type Appended struct {
	Base, End kafka.Offset
	LogStart  kafka.Offset
	Timestamp kafka.Timestamp // the batch's largest
	// Duplicate means that the batch was already in the log, and nothing was written.
	Duplicate bool
}

// Append writes a producer's batch at the end of the log, patching its offset and epoch. The guard is for a batch that
// may begin a transaction. A refusal is a *kafka.Error. After any error the log is unchanged.
func (l *Log) Append(
	b *batch.Accepted, guard kafka.VerificationGuard, epoch kafka.Epoch, policy *Config, now kafka.Timestamp,
) (Appended, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil {
		return Appended{}, l.failure
	}
	if b.Idempotent() {
		known, expiredBefore := l.latest(b.Producer), policy.expiredBefore(now)
		original, err := l.checkSequence(known, &b.Header, guard, expiredBefore)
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

// AppendOwn is Append for batches that the broker has made, whose sequences mean nothing. It returns the log's end.
func (l *Log) AppendOwn(
	batches []batch.Accepted, epoch kafka.Epoch, policy *Config, now kafka.Timestamp,
) (kafka.Offset, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.failure
	for i := 0; i < len(batches) && err == nil; i++ {
		_, err = l.append(&batches[i], verdict{}, epoch, policy, now)
	}
	return l.End, err
}

func (l *Log) append(
	b *batch.Accepted, v verdict, epoch kafka.Epoch, policy *Config, now kafka.Timestamp,
) (Appended, error) {
	b.Place(b.Data, l.End, epoch)
	if err := l.write([]placed{{b.Header, v}}, b.Data, b.Keyed, policy, now); err != nil {
		return Appended{}, err
	}
	return Appended{Base: b.Base, End: l.End, LogStart: l.Start, Timestamp: b.MaxTimestamp}, nil
}

// write journals batches that follow the log's end, and adds them.
func (l *Log) write(batches []placed, data []byte, keyed bool, policy *Config, now kafka.Timestamp) error {
	var flags journal.Flags
	if keyed {
		flags |= journal.Keyed
	}
	if l.segment.rollsFor(len(data), policy, now) {
		flags |= journal.Rolls
	}
	at, err := l.host.Write(data, batches[len(batches)-1].End(), flags, policy)
	if err == nil {
		l.add(batches, data, at, flags, now)
	}
	return err
}

// add applies an append that the journal has at a position. Replay takes the same way.
func (l *Log) add(batches []placed, data []byte, at datafile.Position, flags journal.Flags, now kafka.Timestamp) {
	if flags&journal.Rolls != 0 || l.segment.bytes == 0 {
		l.segment = activeSegment{base: l.End, created: now}
		l.growing = false
	}
	l.segment.bytes += int64(len(data))
	l.size += int64(len(data))
	l.keyed = l.keyed || flags&journal.Keyed != 0
	for i := range batches {
		b := &batches[i]
		l.extentFor(&b.Header, at, now).add(&b.Header, data, at, now)
		if b.Base > l.End {
			l.unmarkedTo = b.Base
		}
		// In a copy of a compacted log, the epoch may have begun anywhere in the gap before its first batch.
		l.epochs = l.epochs.with(b.Epoch, l.End)
		l.End = b.End()
		l.track(*b, now)
		data = data[b.Size:]
		at += datafile.Position(b.Size)
	}
	l.applied = at
	l.checkBounds()
}

// extentFor returns the last extent, after beginning a new one if it cannot take a batch.
func (l *Log) extentFor(h *batch.Header, at datafile.Position, now kafka.Timestamp) *extent {
	if !l.growing || !l.extents[len(l.extents)-1].takes(h, at) {
		l.extents = append(l.extents, newExtent(h.Base, at, now))
		l.growing = true
	}
	return &l.extents[len(l.extents)-1]
}

// Bounds returns the log's offsets.
func (l *Log) Bounds() (Bounds, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head.Bounds, l.failure
}

// firstAbove returns the number of the first extent with a batch that ends above offset.
func (l *Log) firstAbove(offset kafka.Offset) int {
	n := len(l.extents)
	if n > 0 && l.extents[n-1].base <= offset && offset < l.extents[n-1].end { // as for all who keep up
		return n - 1
	}
	return sort.Search(n, func(i int) bool { return l.extents[i].end > offset })
}

// Close makes every later call fail with ErrClosed.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = ErrClosed
}
