package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// convertSegment adds a segment's batches up to a limit. If it was active, its file may have more than was stored.
func (l *chain) convertSegment(ctx context.Context, s *segment, limit kafka.Offset, active bool) error {
	l.end = max(l.end, s.base)
	w, err := openWindow(l.fs, s.file(l.id))
	if errors.Is(err, fs.ErrNotExist) {
		return l.loseUnplaced(min(s.end, limit), s, s.file(l.id))
	}
	if err != nil {
		return err
	}
	defer w.file.Close()
	scanner := scanner{
		window: w, stored: s, limit: limit, durable: min(l.replay.durable, limit), epochOf: l.records.Epoch,
		end: l.end, epoch: l.records.Epoch(l.end - 1),
	}
	if !active {
		w.size = min(w.size, s.size)
	}
	end := s.end
	if w.size > s.size || limit < s.end {
		end, err = trim(scanner)
		if err != nil {
			return err
		}
		scanner.limit = min(limit, end)
	}
	out := &segmentOutput{chain: l, segment: s, window: w, modified: s.modified}
	if w.size > s.size {
		out.modified = l.now
	}
	if min(end, limit) > l.records.Start() {
		if err := out.open(); err != nil {
			return err
		}
	}
	err = out.close(out.fill(ctx, &scanner))
	if w.size > 0 {
		s.end, s.size = l.end, w.size
		l.last = s
	}
	l.progress(w.size)
	return err
}

// trim ends a scanner's window where its segment ends, since the indexes go there as they are made. It works on a copy,
// and returns the segment's end offset.
func trim(s scanner) (kafka.Offset, error) {
	err := s.scan(func(*found) error { return nil })
	if s.end < s.limit {
		s.goodTo = max(s.goodTo, min(s.stored.size, s.size))
	}
	s.size = s.goodTo
	return max(s.end, s.stored.end), err
}

// segmentOutput puts one segment's batches in a pack.
type segmentOutput struct {
	*chain
	segment  *segment
	window   *window
	modified kafka.Timestamp
	origin   log.Origin          // without a pack if all the batches have been deleted
	inPlace  *store.ImportedPack // nil if they are copied
}

func (o *segmentOutput) open() (err error) {
	s, size := o.segment, o.window.size
	o.origin = log.Origin{Created: s.created, Modified: o.modified}
	if size <= min(smallSegmentBytes, o.copyRoom) {
		o.copyRoom -= size
		o.origin.Pack, err = o.importer.Shared()
		return err
	}
	if size > math.MaxUint32*2/3 { // the indexes of the smallest batches take the rest
		return fmt.Errorf("%s has %d bytes, which is more than a pack can hold", s.name(), size)
	}
	// After a sync that failed in an earlier run, the kernel may hold these as clean pages that the disk never got.
	unstored := io.NewSectionReader(o.window.file, s.size, max(size-s.size, 0))
	if _, err := io.Copy(io.NewOffsetWriter(o.window.file, s.size), unstored); err != nil {
		return err
	}
	o.inPlace, err = o.importer.Adopt(s.file(o.id), uint32(size))
	if err == nil {
		o.origin.Pack = o.inPlace.Writer
	}
	return err
}

func (o *segmentOutput) fill(ctx context.Context, from *scanner) error {
	var goodTo int64
	err := from.scan(func(b *found) error {
		if b.afterLoss {
			if err := o.loseUpTo(b.Base, goodTo); err != nil {
				return err
			}
		}
		goodTo = b.position + int64(b.Size)
		o.add(b)
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	return o.loseUpTo(min(o.segment.end, from.limit), goodTo)
}

func (o *segmentOutput) loseUpTo(offset kafka.Offset, position int64) error {
	if o.inPlace == nil {
		position = 0
	}
	return o.lose(offset, o.segment, o.segment.file(o.id), uint32(position), o.origin)
}

func (o *segmentOutput) add(b *found) {
	o.end = b.End()
	o.records.Note(&b.Header, b.data)
	if b.End() <= o.records.Start() {
		return
	}
	pack := o.origin.Pack
	at := pack.End()
	if o.inPlace != nil {
		at = at.File().At(uint32(b.position))
	} else {
		pack.Add(b.data)
	}
	o.records.Index(&b.Header, b.data, at, o.origin)
}

// close is given the error of fill.
func (o *segmentOutput) close(err error) error {
	o.records.EndExtent()
	switch {
	case o.inPlace == nil:
		return err
	case err != nil:
		o.inPlace.Abandon()
		return err
	}
	return errors.Join(o.importer.EndPack(o.inPlace), o.importer.Sync(folderOf(o.id)),
		o.moves.add(o.id, o.segment.segmentID, o.inPlace.End().File()))
}
