package log

import (
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// Packs gives batches a new place. Those of many logs share a pack.
type Packs interface {
	// ExtentBytes is the most that should be merged into one extent.
	ExtentBytes() int64
	// Pack returns where to write an extent of about that size. It may first finish a pack, and apply its rewrites.
	Pack(bytes int64) (*datafile.Writer, error)
}

// Packer is Packs on this node's disk.
type Packer interface {
	Packs
	// Add takes a rewrite, to apply it once the pack that Pack last returned is durable. Rewrites keep their order.
	Add(*Rewrite)
}

// Rewrite is a run of a log's batches, written anew by a repack or by compaction. Only one job at a time may rewrite
// a log, so what else can happen to the run meanwhile is that its front is deleted, or that the log is truncated.
type Rewrite struct {
	series   *series
	from, to kafka.Offset
	with     []extent // none if nothing is left, and several only for a Patch
	same     bool     // the batches stay where they are, as they are

	cleanedTo, unmarkedTo kafka.Offset // what compaction has achieved by it

	heals    bool // it is a Patch
	uncleans bool // it may bring back records that compaction had taken, so the next pass must look at them again
}

// series is one job's rewrites of one log. Each builds on those before it, so after one that fails none is applied.
type series struct {
	log             *Log
	truncationEpoch TruncationEpoch
	broken          bool
}

// Apply puts the new batches in the place of the old, and reports whether it could.
func (r *Rewrite) Apply() bool {
	s := r.series
	l := s.log
	l.mu.Lock()
	defer l.mu.Unlock()
	//rule:storage-rewrite-checks-truncation
	truncated := l.truncationEpoch != s.truncationEpoch
	s.broken = s.broken || l.failure != nil || truncated || !r.heals && r.unmarkedTo > l.pinnedFrom()
	if s.broken {
		return false
	}
	if !r.same && r.to > l.localStart() {
		l.splice(l.firstAbove(r.from), l.firstAbove(r.to), r.with...)
		l.dropBelowStart()
	}
	l.cleanedTo = max(l.cleanedTo, r.cleanedTo)
	l.unmarkedTo = max(l.unmarkedTo, r.unmarkedTo)
	if r.uncleans {
		l.cleanedTo = min(l.cleanedTo, r.from)
	}
	if r.heals && r.to > l.HighWatermark { // the log may have been loaded without these batches
		l.failure = l.retrack(kafka.TimestampOf(time.Now()))
	}
	return true
}

// extentWriter fills the extent that replaces a run.
type extentWriter struct {
	extent
	filled []extent // those before it, which makeRoom has ended
	pack   *datafile.Writer
	start  kafka.Offset // the log's
	filter batch.Filter
}

func newExtentWriter(out Packs, run []view, start kafka.Offset) (*extentWriter, error) {
	var bytes int64
	for i := range run {
		bytes += int64(run[i].bytes)
	}
	pack, err := out.Pack(bytes)
	if err != nil {
		return nil, err
	}
	w := &extentWriter{extent: newExtent(max(run[0].base, start), pack.End(), run[0].created), pack: pack, start: start}
	w.modified = run[len(run)-1].modified
	return w, nil
}

// write adds a batch that ends above the log's start, without its records below that: deleted means gone.
func (w *extentWriter) write(c *cursor, h batch.Header, data []byte) bool {
	if h.Base < w.start {
		var err error
		h, data, err = w.filter.Apply(h, data, kafka.NoTimestamp, func(r *batch.Record) bool {
			return r.Offset >= w.start
		})
		if !c.check(err) {
			return false
		}
	}
	w.add(&h, data, w.pack.End(), w.modified)
	w.pack.Add(data)
	return w.pack.Err() == nil
}

// makeRoom begins another extent if this one cannot take a batch.
func (w *extentWriter) makeRoom(h *batch.Header) {
	if w.batches == 0 || w.takes(h, w.pack.End()) {
		return
	}
	next := newExtent(w.end, w.pack.End(), w.created)
	next.modified = w.modified
	w.filled = append(w.filled, w.extent)
	w.extent = next
}

// discard takes back what has been written.
func (w *extentWriter) discard() {
	if len(w.filled) > 0 {
		w.extent = w.filled[0]
	}
	w.pack.Rewind(w.at)
	w.filled, w.batches = nil, 0
}

// finish returns the rewrite of a run.
func (w *extentWriter) finish(s *series, run []view) *Rewrite {
	r := &Rewrite{series: s, from: run[0].base, to: run[len(run)-1].end}
	if w.batches > 0 {
		r.with = slices.Concat(w.filled, []extent{w.extent})
	}
	for i := range r.with {
		e := &r.with[i]
		e.ref = w.pack.AddIndex(s.log.host.Owner(), datafile.Index{Base: e.base, Entries: e.entries})
		e.entries = nil
	}
	return r
}

// retentionShare keeps merging from delaying any record's deletion by more than that part of the topic's retention.
const retentionShare = 8

// firstRun returns the first views that may become one extent. No view may be missing between two of them.
func firstRun(views []view, policy *Config, maxBytes int64) []view {
	maxBytes = min(maxBytes, maxExtentBytes, policy.SegmentBytes)
	maxSpanMs := int64(Never)
	if policy.Delete && policy.RetentionBytes >= 0 {
		maxBytes = min(maxBytes, policy.RetentionBytes/retentionShare)
	}
	if policy.Delete && policy.RetentionMs >= 0 {
		maxSpanMs = min(policy.SegmentMs, policy.RetentionMs/retentionShare)
	}
	first := &views[0]
	bytes, batches := int64(first.bytes), int(first.batches)
	oldest := first.age()
	n := 1
	for ; n < len(views); n++ {
		v := &views[n]
		bytes += int64(v.bytes)
		batches += int(v.batches)
		if bytes > maxBytes || batches > datafile.MaxBatches || v.end-first.base > datafile.MaxOffsets ||
			v.age() > after(oldest, maxSpanMs) {
			break
		}
		oldest = min(oldest, v.age())
	}
	return views[:n]
}
