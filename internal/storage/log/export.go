package log

import (
	"cmp"
	"errors"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// ErrArchiveBehind means that a log has offloaded records which its archive lacks, as after the metadata was lost.
var ErrArchiveBehind = errors.New("the bucket lacks records that this replica has let go of")

// ArchiveHead is what a log would know that had just the batches of its archive. It is derived from those batches
// alone, so it is the same whichever leaders uploaded them. The zero value is an empty archive's.
type ArchiveHead struct {
	Start, End kafka.Offset
	keyed      bool
	epochs     epochs
	producers  producers
}

func (h *ArchiveHead) fields(c *coder) {
	code(c, &h.Start, &h.End)
	codeFlags(c, &h.keyed)
	lists := head{epochs: h.epochs, producers: h.producers}
	lists.lists(c)
	h.epochs, h.producers = lists.epochs, lists.producers
	c.bad = c.bad || h.Start < 0 || h.Start > h.End
}

// Encode returns the stored form of h.
func (h *ArchiveHead) Encode() []byte { return encode(h.fields) }

// DecodeArchiveHead reads what Encode wrote.
func DecodeArchiveHead(row []byte) (h ArchiveHead, err error) {
	err = decode(row, h.fields)
	return h, err
}

// LastEpoch returns the epoch of the last batch, or NoEpoch.
func (h *ArchiveHead) LastEpoch() kafka.Epoch { return h.epochs.last() }

// Keyed reports whether some record has had a key.
func (h *ArchiveHead) Keyed() bool { return h.keyed }

// RaiseStart follows the deletion of the records below an offset.
func (h *ArchiveHead) RaiseStart(start kafka.Offset) {
	switch {
	case start > h.End: // it has missed batches, and a marker may have been among them
		*h = ArchiveHead{Start: start, End: start, keyed: h.keyed}
	case start > h.Start:
		h.Start, h.epochs = start, slices.Clone(h.epochs).from(start)
	}
}

// Shared returns the offset below which the log has what an archive has, or has deleted it. That is the archive's end,
// unless the log has lost records. Two logs that have a batch of one epoch at one offset agree up to there (KIP-101).
func (l *Log) Shared(h *ArchiveHead) kafka.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	end := min(l.End, h.End)
	if end == h.End && (end <= l.Start || h.Start == h.End) { // there is nothing to compare
		return end
	}
	archived := kafka.NoEpoch
	if n := h.epochs.upTo(end - 1); n > 0 {
		archived = h.epochs[n-1].epoch
	}
	// A copy of a compacted log may take a gap for the start of a later epoch.
	own := l.epochAt(end - 1)
	//rule:tier-later-epoch-differs
	later := own > archived && !l.isGap(end-1)
	if end <= max(l.Start, h.Start) || own < archived || later {
		return 0
	}
	return end
}

// isGap reports whether no batch holds an offset below the log's end, as far as that can be read.
func (l *Log) isGap(offset kafka.Offset) bool {
	gap := offset >= l.localStart()
	_ = l.eachHeader(offset, func(*Damage) {}, func(b placed) bool { // whoever reads the log next meets the error
		gap = gap && b.Base > offset
		return false
	})
	return gap
}

// Exporter gives the batches that go to the bucket a place in its objects.
type Exporter interface {
	Packs
	// Add takes an extent in the pack that Pack last returned, and the aborts whose markers it has.
	Add(*Archived, []Abort)
}

// Export copies the next few extents from an archive's end up to an offset, which is at most the high watermark, and
// brings the head up to them. It reports whether there were any. After an error the head is unchanged.
func (l *Log) Export(
	h *ArchiveHead, to kafka.Offset, policy *Config, now kafka.Timestamp, out Exporter,
) (found bool, _ error) {
	for restarts := 0; ; restarts++ {
		views, keyed, err := l.planExport(h, to)
		if len(views) == 0 {
			return false, err
		}
		var batches []placed
		run := firstRun(views, policy, out.ExtentBytes())
		extent, err := exportRun(run, h.End, l.host.Owner(), out, func(c *cursor) bool {
			verdict, err := readVerdict(&c.Header, c.data)
			batches = append(batches, placed{c.Header, verdict})
			return c.check(err)
		})
		err = l.conclude(err)
		switch {
		case errors.Is(err, errMoved) && restarts < maxRestarts:
		case err != nil || extent == nil:
			return false, err
		default:
			h.keyed = h.keyed || keyed
			out.Add(extent, h.pass(batches, policy, now))
			return true, nil
		}
	}
}

func (l *Log) planExport(h *ArchiveHead, to kafka.Offset) (views []view, keyed bool, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.failure != nil || h.End < l.Start: // the caller raises the head's start first, the next time
		return nil, false, l.failure
	case h.End < l.offloadedTo:
		return nil, false, ErrArchiveBehind
	}
	//rule:tier-upload-only-committed
	to = min(to, l.HighWatermark)
	bytes := 0
	for i := l.firstAbove(h.End); i < len(l.extents) && l.extents[i].base < to && bytes <= maxExtentBytes; i++ {
		if l.extents[i].damaged && len(views) > 0 {
			break
		}
		views = append(views, l.view(i, to))
		bytes += int(l.extents[i].bytes)
	}
	return views, l.keyed, nil
}

// pass takes batches that follow the end, by the rules of a log's high watermark, and returns the aborts among them.
func (h *ArchiveHead) pass(batches []placed, policy *Config, now kafka.Timestamp) []Abort {
	scratch := Log{head: head{epochs: h.epochs, producers: h.producers}, open: h.producers.firstOffsets()}
	scratch.expire(policy.expiredBefore(now))
	for i := range batches {
		b := &batches[i]
		scratch.epochs = scratch.epochs.with(b.Epoch, h.End)
		scratch.pass(b, now)
		h.End = b.End()
	}
	h.epochs, h.producers = scratch.epochs, scratch.producers
	return scratch.aborts.recent
}

// exportRun writes the batches of some views that end above an offset as one extent, which is nil if there are none.
func exportRun(
	run []view, from kafka.Offset, owner datafile.Owner, out Packs, visit func(*cursor) bool,
) (*Archived, error) {
	w, err := newExtentWriter(out, run, from)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(run) && err == nil; i++ {
		err = run[i].walkFrom(from, func(c *cursor) bool { return visit(c) && w.write(c, c.Header, c.data) })
		err = cmp.Or(err, w.pack.Err())
	}
	if err != nil || w.batches == 0 {
		w.discard()
		return nil, err
	}
	w.ref = w.pack.AddIndex(owner, datafile.Index{Base: w.base, Entries: w.entries})
	w.entries = nil
	return &Archived{extent: w.extent}, nil
}

// FirstRun returns how many of some neighbouring extents may become one.
func FirstRun(extents []Archived, policy *Config, maxBytes int64) int {
	return len(firstRun(viewsOf(extents), policy, maxBytes))
}

// Rearchive writes a FirstRun anew as one extent, verified, and without the records below a start.
func Rearchive(run []Archived, start kafka.Offset, owner datafile.Owner, out Packs) (*Archived, error) {
	return exportRun(viewsOf(run), start, owner, out, func(*cursor) bool { return true })
}

func viewsOf(extents []Archived) []view {
	views := make([]view, len(extents))
	for i := range extents {
		views[i] = extents[i].view(noLimit)
	}
	return views
}

// ActiveFrom returns an offset at or above which compaction has looked at no record.
func (l *Log) ActiveFrom() kafka.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.segment.bytes > 0 {
		return min(l.segment.base, l.HighWatermark)
	}
	return l.HighWatermark
}

// Adopt drops all that the log has, and makes it one that has offloaded the whole of an archive. Its record is durable,
// and ends at a position of the journal.
func (l *Log) Adopt(h ArchiveHead, record datafile.Position, now kafka.Timestamp) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applied = record
	l.truncationEpoch++
	if err := l.truncate(0, now); err != nil {
		l.failure = errHalfTruncated
		return err
	}
	l.head.Bounds = Bounds{Start: h.Start, HighWatermark: h.End, End: h.End}
	l.offloadedTo, l.keyed = h.End, l.keyed || h.keyed
	l.epochs = h.epochs
	//rule:tier-adopt-producers
	l.producers, l.open = h.producers, h.producers.firstOffsets()
	l.checkBounds()
	return nil
}
