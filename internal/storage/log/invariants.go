package log

import "github.com/partita-log/partita/internal/base/invariant"

// checkBounds follows each change of the log's offsets. The caller holds l.mu.
func (l *Log) checkBounds() {
	if invariant.Enabled && (l.Start > l.HighWatermark || l.HighWatermark > l.End) {
		invariant.Violated("%s: the start %d, high watermark %d and end %d are out of order",
			l.dir, l.Start, l.HighWatermark, l.End)
	}
}

// checkSegments follows each change of the list of segments, which reads search by offset. The caller holds l.mu.
func (l *Log) checkSegments() {
	for i := 1; invariant.Enabled && i < len(l.segments); i++ {
		if before, seg := l.segments[i-1], l.segments[i]; before.End > seg.ID.Base {
			invariant.Violated("%s ends at %d, past the base of %s", before.name, before.End, seg.name)
		}
	}
}
