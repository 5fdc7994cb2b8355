package log

import "github.com/partita-log/partita/internal/base/invariant"

// checkBounds follows each change of the log's offsets. The caller holds l.mu.
func (l *Log) checkBounds() {
	if invariant.Enabled && (l.Start > l.HighWatermark || l.HighWatermark > l.End) {
		invariant.Violated("log %x: the start %d, high watermark %d and end %d are out of order",
			l.host.Owner(), l.Start, l.HighWatermark, l.End)
	}
}

// checkExtents follows a change of a run of the extents, which reads search by offset. The caller holds l.mu.
func (l *Log) checkExtents(from, to int) {
	for i := max(from, 1); invariant.Enabled && i < min(to+1, len(l.extents)); i++ {
		if before, e := &l.extents[i-1], &l.extents[i]; before.end > e.base || e.base >= e.end {
			invariant.Violated("log %x: an extent from %d to %d follows one that ends at %d",
				l.host.Owner(), e.base, e.end, before.end)
		}
	}
}
