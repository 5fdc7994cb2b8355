package log

import (
	"cmp"
	"path"

	"github.com/partita-log/partita/internal/kafka"
)

// SyncError is a failed sync. What it covered may be lost although it can still be read, so the node must stop.
type SyncError struct{ Cause error }

func (e *SyncError) Error() string { return "a sync failed: " + e.Cause.Error() }
func (e *SyncError) Unwrap() error { return e.Cause }

// Sync makes the batches from an offset on durable in their own files.
func (l *Log) Sync(from kafka.Offset) error {
	var names []string
	var unlinked []*segment
	l.mu.Lock()
	for _, seg := range l.segments[l.firstAbove(from):] {
		names = append(names, seg.name)
		if !seg.linked {
			unlinked = append(unlinked, seg)
		}
	}
	l.mu.Unlock()

	for _, name := range names {
		if err := l.files.Sync(name); err != nil {
			return err
		}
	}
	if len(unlinked) == 0 {
		return nil
	}
	if err := l.files.FS().Sync(l.dir, path.Dir(l.dir)); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, seg := range unlinked {
		seg.linked = true
	}
	return nil
}

// Rewrite writes the batches from an offset on over themselves, so that a sync
// reaches them. After one that failed in an earlier run, the kernel may hold
// them as clean pages that the disk never got.
func (l *Log) Rewrite(from kafka.Offset) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, seg := range l.segments[l.firstAbove(from):] {
		var writeErr error
		v := l.view(seg, seg.Size)
		err := v.walkFrom(from, func(c *cursor) bool {
			if data := c.data(); data != nil {
				writeErr = l.files.WriteAt(seg.name, data, c.position)
			}
			return writeErr == nil
		})
		if err := cmp.Or(l.explain(&v, err), writeErr); err != nil {
			return err
		}
	}
	return nil
}
