package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
)

const noLimit kafka.Offset = math.MaxInt64

// trimMarker exists while Open removes bytes. If the process dies before that is
// synced, the next Open sees nothing to remove, but must still sync.
const trimMarker = "trimming"

// Stored is what the snapshots of a log add up to, and what happened since. The zero value is a new log.
type Stored struct {
	Head     []byte
	Segments []SegmentRecord // by base offset
	Replay   Replay
}

// New returns a log that has never had a folder. It touches no file.
func New(files *disk.Cache, dir string, archive Archive) *Log {
	return &Log{files: files, dir: dir, aborts: aborts{archive: archive}}
}

// Open recovers a log. Past what was stored it keeps the batches that are whole
// and in order, and removes the rest, which nobody was promised. If that is less
// than had been durable it returns a *Damage, and changes no file.
//
// It also returns the offset from which the log may be readable without being durable.
func Open(
	files *disk.Cache, dir string, archive Archive, stored Stored, now kafka.Timestamp,
) (*Log, kafka.Offset, error) {
	r := recovery{Log: New(files, dir, archive), replay: &stored.Replay, now: now, found: map[string]SegmentID{}}
	if err := r.load(stored); err != nil {
		return nil, 0, fmt.Errorf("the catalogue's entry for %s: %w", files.FS().Path(dir), err)
	}
	synced := min(r.End, r.replay.limit(r.truncationEpoch))
	for _, step := range []func() error{r.list, r.truncateStored, r.readOn, r.checkDurable, r.finish, r.trim} {
		if err := step(); err != nil {
			return nil, 0, err
		}
	}
	return r.Log, max(synced, r.replay.Durable), nil
}

type recovery struct {
	*Log
	replay *Replay
	now    kafka.Timestamp

	found    map[string]SegmentID // the folder's segment and index files
	marked   bool                 // the folder holds a trimMarker
	overlong []*segment           // their files go on past their last batch
	stop     Damage               // where reading on ended, and why
}

func (r *recovery) load(stored Stored) (err error) {
	var summary Summary
	if stored.Head != nil {
		r.head, summary, err = decodeHead(stored.Head)
		if err != nil {
			return err
		}
	}
	r.open, r.aborts.from = r.producers.firstOffsets(), r.HighWatermark
	var size int64
	for _, record := range stored.Segments {
		info, err := decodeSegment(record)
		if err != nil {
			return err
		}
		r.segments = append(r.segments, &segment{segmentInfo: info, name: info.ID.File(r.dir), linked: true})
		size += info.Size
	}
	// Keys have no checksum. The file of a segment whose record is lost must not be deleted as a stray.
	if size != summary.Size {
		return fmt.Errorf(
			"its segments have %d bytes where its head counts %d; restore the data directory from a backup",
			size, summary.Size)
	}
	if n := len(r.segments); n > 0 {
		if last := r.segments[n-1]; last.ID.Pass == 0 && last.ID.TruncationEpoch == r.truncationEpoch &&
			last.End == r.End {
			r.active = last
		}
	}
	return nil
}

func (r *recovery) list() error {
	names, err := r.files.FS().List(r.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range names {
		if id, ok := parseSegmentName(name); ok {
			r.found[r.dir+"/"+name] = id
		}
	}
	r.marked = slices.Contains(names, trimMarker)
	return nil
}

// truncateStored applies the truncations to the stored segments, and checks that the rest are there.
func (r *recovery) truncateStored() error {
	shortened, err := r.truncateTo(r.replay.limit(r.truncationEpoch), r.now)
	if err != nil {
		return err
	}
	if shortened != nil {
		r.overlong = append(r.overlong, shortened)
	}
	for _, seg := range r.segments {
		if _, ok := r.found[seg.name]; !ok {
			return r.blame(seg, 0, fs.ErrNotExist)
		}
	}
	return nil
}

// readOn follows the chain of segments from the stored end: each begins at the offset where the one before it stops.
func (r *recovery) readOn() error {
	r.stop = Damage{
		File:  r.files.FS().Path(SegmentID{Base: r.End, TruncationEpoch: r.truncationEpoch}.File(r.dir)),
		Cause: fs.ErrNotExist,
	}
	if r.active != nil {
		if err := r.readTail(r.active); err != nil {
			return err
		}
	}
	for {
		if id, ok := r.successor(); ok {
			seg := r.newSegment(id, r.now)
			if err := r.readTail(seg); err != nil {
				return err
			}
			if seg.Size > 0 {
				r.seal()
				r.segments, r.active = append(r.segments, seg), seg
				continue
			}
		}
		if r.End >= r.replay.Start {
			return nil
		}
		// Below a durable start the chain may break: a follower skips what its leader
		// has deleted, and without log.sync records can be lost. They were deleted anyway.
		r.skipTo(r.nextBase())
	}
}

// skipTo forgets all that precedes a break, the producers too: their later batches may have been in it.
func (r *recovery) skipTo(offset kafka.Offset) {
	r.drop(0, len(r.segments))
	r.End = offset
	r.HighWatermark = offset
	r.producers = nil
	r.open = nil
}

// nextBase returns where the chain may go on. The start itself can lie within a segment that begins sooner.
func (r *recovery) nextBase() kafka.Offset {
	next := r.replay.Start
	for _, id := range r.found {
		if id.Base > r.End {
			next = min(next, id.Base)
		}
	}
	return next
}

// successor returns the segment that appends began at the log's end, unless a truncation has voided it.
func (r *recovery) successor() (SegmentID, bool) {
	truncationEpochs := []TruncationEpoch{r.truncationEpoch}
	for _, truncation := range r.replay.Truncations {
		truncationEpochs = append(truncationEpochs, max(truncation.Epoch, r.truncationEpoch))
	}
	for _, truncationEpoch := range truncationEpochs {
		id := SegmentID{Base: r.End, TruncationEpoch: truncationEpoch}
		if _, ok := r.found[id.File(r.dir)]; ok && r.End < r.replay.limit(truncationEpoch) {
			return id, true
		}
	}
	return SegmentID{}, false
}

// readTail adds to seg the good batches that follow its known ones.
func (r *recovery) readTail(seg *segment) error {
	size, err := r.files.Size(seg.name)
	if err != nil {
		return r.blame(seg, 0, err)
	}
	if size < seg.Size {
		return r.blame(seg, size, fmt.Errorf("%d bytes had been synced: %w", seg.Size, io.ErrUnexpectedEOF))
	}
	limit := r.replay.limit(seg.ID.TruncationEpoch)
	v := r.view(seg, size)
	v.End = noLimit
	err = v.walk(seg.Size, func(c *cursor) bool {
		if c.Base < r.End || c.End() > limit || c.data() == nil || !c.check(r.checkBase(&c.Header)) {
			return false
		}
		r.keyed = r.keyed || !c.Attributes.Has(batch.Control) && hasKey(c)
		r.extend(seg, &c.Header, rebuildInterval, r.now)
		return true
	})
	r.stop = Damage{File: r.files.FS().Path(seg.name), Position: seg.Size, Cause: io.ErrUnexpectedEOF}
	if failed, ok := errors.AsType[*readError](err); ok {
		// A read error says nothing about the bytes behind it, so it must not pass for a torn tail.
		if !errors.As(err, new(malformed)) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return r.blame(seg, failed.position, failed.cause)
		}
		r.stop.Cause = failed.cause
	} else if seg.Size == size && size > 0 {
		next := SegmentID{Base: r.End, TruncationEpoch: seg.ID.TruncationEpoch}
		r.stop.Cause = fmt.Errorf("either the file is too short or %s%s is missing: %w",
			next.stem(), logSuffix, r.stop.Cause)
	}
	if seg.Size > 0 && seg.Size < size {
		r.overlong = append(r.overlong, seg)
	}
	return nil
}

// checkBase covers for the checksum, which leaves out the base offset. One that
// has grown would carry the log past its durable end, and the good batches behind
// it would pass for a torn tail. But the durable end is always the end of a batch.
func (r *recovery) checkBase(h *batch.Header) error {
	if durable := r.replay.Durable; r.End < durable && h.End() > durable {
		return fmt.Errorf("a batch with offset %d is out of order", h.Base)
	}
	return nil
}

func hasKey(c *cursor) (keyed bool) {
	c.records(func(r *batch.Record) bool {
		keyed = r.Key != nil
		return !keyed
	})
	return keyed
}

func (r *recovery) checkDurable() error {
	if r.End >= r.replay.Durable {
		return nil
	}
	r.stop.Cause = fmt.Errorf("offsets %d to %d had been synced: %w", r.End, r.replay.Durable-1, r.stop.Cause)
	return &r.stop
}

func (r *recovery) finish() error {
	if n := len(r.replay.Truncations); n > 0 {
		r.truncationEpoch = max(r.truncationEpoch, r.replay.Truncations[n-1].Epoch)
	}
	if r.active != nil && r.active.ID.TruncationEpoch != r.truncationEpoch {
		r.seal()
	}
	if err := r.retrack(r.now); err != nil {
		return err
	}
	// The start never passes the high watermark, so the watermark had been there too.
	if err := r.advanceHighWatermark(r.replay.Start, r.now); err != nil {
		return err
	}
	if r.HighWatermark < r.replay.Start { // the start lies within a batch
		if err := r.advanceHighWatermark(r.pending.batches[0].End(), r.now); err != nil {
			return err
		}
	}
	r.advanceStart(r.replay.Start)
	return nil
}

// trim durably removes the bytes and files that are not part of the log, before new appends can reach their offsets.
func (r *recovery) trim() error {
	wanted := map[SegmentID]bool{}
	for _, seg := range r.segments {
		wanted[seg.ID] = true
	}
	for _, id := range r.dropped { // another recovery may need them, until a snapshot has been stored
		wanted[id] = true
	}
	var strays []string
	for name, id := range r.found {
		if !wanted[id] {
			strays = append(strays, name)
		}
	}
	if len(strays) == 0 && len(r.overlong) == 0 && !r.marked {
		return nil
	}
	slices.Sort(strays)

	fsys, marker := r.files.FS(), r.dir+"/"+trimMarker
	if f, err := fsys.Create(marker); err == nil { // on a full disk, trimming is what makes room
		_ = f.Close()
	}
	err := r.files.Remove(strays...)
	touched := []string{r.dir}
	for _, seg := range r.overlong {
		err = errors.Join(err, r.files.Truncate(seg.name, seg.Size))
		touched = append(touched, seg.name)
	}
	if r.active != nil {
		touched = append(touched, r.active.name)
	}
	if err != nil {
		return err
	}
	if err := fsys.Sync(touched...); err != nil {
		return &SyncError{err}
	}
	return r.files.Remove(marker)
}
