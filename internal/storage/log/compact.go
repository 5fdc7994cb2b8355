package log

import (
	"context"
	"errors"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// compaction is one pass over a log's sealed segments. It first maps the keys
// that no earlier pass has seen, as many as fit in memory, and then rewrites
// the segments up to there without the records that those keys supersede.
//
// It stays below the last stable offset, and drops aborted records. A marker ages
// like a tombstone once no record of its transaction is left.
type compaction struct {
	log    *Log
	policy *Config
	now    kafka.Timestamp

	inputs   []view
	from     kafka.Offset // keys are mapped from here
	mappedTo kafka.Offset // up to here
	// The ends of the batches that must stay, if only as a header; a marker stays whole.
	pinned   map[kafka.Offset]bool
	unended  map[kafka.ProducerID]bool // the producers of the records that were kept since their last marker
	unmarked kafka.Offset              // the end of the last marker that was dropped
	heldFrom kafka.Offset              // no marker at or above it is dropped
	aborted  abortFilter
	keys     *keyMap
	filter   batch.Filter
}

// Compact runs one pass if one is due, with a key map of at most mapBytes. It
// calls replaced each time it has swapped segments. Passes must not overlap.
func (l *Log) Compact(ctx context.Context, policy *Config, mapBytes int64, now kafka.Timestamp, replaced func()) error {
	c, err := l.planCompaction(policy, now)
	if c == nil {
		return err
	}
	err = c.mapKeys(ctx, mapBytes)
	if err == nil {
		err = c.rewriteAll(ctx, replaced)
	}
	// By retention, a truncation or a new MarkerPin; the next pass starts from what is there then.
	if errors.Is(err, errMoved) {
		return nil
	}
	return err
}

func (l *Log) planCompaction(policy *Config, now kafka.Timestamp) (*compaction, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil || !policy.Compact {
		return nil, l.failure
	}
	if l.active != nil && after(l.active.Created, policy.rollMs()) <= now {
		l.seal()
	}
	if l.summary().passDue(policy) > now {
		return nil, nil
	}
	c := &compaction{
		log: l, policy: policy, now: now, from: l.cleanedTo, mappedTo: l.cleanedTo,
		unended: map[kafka.ProducerID]bool{},
	}
	c.aborted, c.heldFrom = abortFilter{log: l, view: l.abortView()}, l.pinnedFrom()
	for _, seg := range l.segments {
		if seg == l.active || seg.End > l.stable() || seg.End > l.cleanedTo && policy.cleanableAt(seg.age()) > now {
			break
		}
		c.inputs = append(c.inputs, l.view(seg, seg.Size))
	}
	// The log's last batch carries consumers to its end, and a producer's last batch and marker tell a new replica
	// its sequence and epochs.
	c.pinned = map[kafka.Offset]bool{l.HighWatermark: true, l.stable(): true}
	for i := range l.producers {
		p := &l.producers[i]
		c.pinned[p.markerEnd] = true
		if p.count > 0 {
			c.pinned[p.batches[0].end()] = true
		}
	}
	return c, nil
}

func (c *compaction) mapKeys(ctx context.Context, mapBytes int64) error {
	var records int64
	for i := range c.inputs {
		v := &c.inputs[i]
		records += max(int64(v.End-max(v.ID.Base, c.from)), 0)
	}
	c.keys = newKeyMap(records, mapBytes)

	full, aborted := false, c.aborted // a copy, since the rewrite walks the same batches
	for i := 0; i < len(c.inputs) && !full; i++ {
		v := &c.inputs[i]
		if v.End <= c.from {
			continue
		}
		err := v.walkFrom(c.from, func(b *cursor) bool {
			read := b.Attributes.Has(batch.Control) || aborted.isAborted(&b.Header) ||
				b.records(func(r *batch.Record) bool {
					if r.Offset >= c.from && r.Key != nil && !c.keys.put(r.Key, r.Offset) {
						full, c.mappedTo = true, r.Offset
					}
					return !full
				})
			if read && !full {
				c.mappedTo = b.End()
			}
			return !full && ctx.Err() == nil && aborted.err == nil
		})
		if err := errors.Join(c.log.conclude(v, err), ctx.Err(), aborted.err); err != nil {
			return err
		}
	}
	return nil
}

// rewriteAll goes from the oldest segment to the newest. Wherever it stops, no
// tombstone has gone, or begun to age, while a record that it deletes remains.
func (c *compaction) rewriteAll(ctx context.Context, replaced func()) error {
	inputs := slices.DeleteFunc(c.inputs, func(v view) bool { return v.ID.Base >= c.mappedTo })
	for len(inputs) > 0 {
		n, size := 1, inputs[0].Size
		for ; n < len(inputs) && size+inputs[n].Size <= c.policy.SegmentBytes; n++ {
			size += inputs[n].Size
		}
		if err := c.rewrite(ctx, inputs[:n]); err != nil {
			return err
		}
		replaced()
		inputs = inputs[n:]
	}
	return nil
}

// rewrite replaces a run of segments with one that holds their surviving records.
func (c *compaction) rewrite(ctx context.Context, run []view) error {
	id := run[0].ID
	id.Pass++
	out := segmentWriter{
		segment: c.log.newSegment(id, run[0].Created), log: c.log, interval: c.policy.IndexIntervalBytes,
	}
	out.Modified = run[len(run)-1].Modified

	var err error
	for i := 0; i < len(run) && err == nil; i++ {
		err = run[i].walk(0, func(b *cursor) bool {
			return c.copyBatch(b, &out) && ctx.Err() == nil && c.aborted.err == nil
		})
		err = errors.Join(c.log.conclude(&run[i], err), out.flush(), ctx.Err(), c.aborted.err)
	}
	if err == nil {
		out.settleIndex(c.log.files)
		out.recent = nil
		err = c.log.replace(run, out.segment, min(c.mappedTo, run[len(run)-1].End), c.unmarked)
	}
	if err != nil {
		return errors.Join(err, c.log.files.Remove(out.name, out.indexName()))
	}
	return nil
}

func (c *compaction) copyBatch(b *cursor, out *segmentWriter) bool {
	data := b.data()
	if data == nil {
		return false
	}
	// A tombstone ages only once every key below it has been seen, and so every record that it deletes is gone.
	seen := b.End() <= c.mappedTo
	horizon := kafka.NoTimestamp
	if seen {
		horizon = after(c.now, c.policy.DeleteRetentionMs)
	}
	expired := seen && b.Attributes.Has(batch.DeleteHorizon) && b.BaseTimestamp <= c.now
	marker, aborted := b.Attributes.Has(batch.Control), c.aborted.isAborted(&b.Header)
	if marker && (c.unended[b.Producer] || c.pinned[b.End()] || b.Base >= c.heldFrom) {
		horizon, expired = kafka.NoTimestamp, false
	}
	h, data, err := c.filter.Apply(b.Header, data, horizon, func(r *batch.Record) bool {
		if marker {
			return !expired
		}
		return !aborted && r.Key != nil && !c.keys.supersedes(r.Key, r.Offset) && (!expired || !r.IsTombstone())
	})
	if marker {
		delete(c.unended, b.Producer)
		if expired {
			c.unmarked = b.End()
		}
	} else if h.Count > 0 && h.Attributes.Has(batch.Transactional) {
		c.unended[b.Producer] = true
	}
	return b.check(err) && (h.Count == 0 && !c.pinned[h.End()] || out.write(&h, data))
}

// replace swaps a run of segments for their compacted form, which may be empty.
func (l *Log) replace(run []view, with *segment, cleanedTo, unmarkedTo kafka.Offset) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil {
		return l.failure
	}
	// Retention drops segments from the front, and a truncation changes the epoch, so the first stands for the run.
	if !l.isCurrent(&run[0]) || unmarkedTo > l.pinnedFrom() {
		return errMoved
	}
	at := slices.Index(l.segments, run[0].origin)
	l.drop(at, at+len(run))
	switch {
	case with.End > l.Start && with.Size > 0:
		l.segments = slices.Insert(l.segments, at, with)
		l.checkSegments()
	case with.Size > 0:
		l.dropped = append(l.dropped, with.ID)
	}
	// A later pass maps the keys of the runs that follow again, so it is enough that all before
	// them have been rewritten.
	l.cleanedTo, l.unmarkedTo = max(l.cleanedTo, cleanedTo), max(l.unmarkedTo, unmarkedTo)
	return nil
}

// segmentWriter fills a segment that is not yet part of its log.
type segmentWriter struct {
	*segment
	log      *Log
	interval int64
	buffer   []byte
	err      error
}

func (w *segmentWriter) write(h *batch.Header, data []byte) bool {
	w.add(w.log.files, h, w.interval)
	w.buffer = append(w.buffer, data...)
	return len(w.buffer) < bulkReadBytes || w.flush() == nil
}

func (w *segmentWriter) flush() error {
	if len(w.buffer) > 0 && w.err == nil {
		w.err = w.log.files.WriteAt(w.name, w.buffer, w.Size-int64(len(w.buffer)))
	}
	w.buffer = w.buffer[:0]
	return w.err
}
