package log

import (
	"slices"
	"sync/atomic"

	"github.com/partita-log/partita/internal/kafka"
)

// A MarkerPin keeps compaction from taking the markers that a follower has yet to be sent, however long
// it lags. It may have their transactions' records, and would take its producer's next marker for theirs.
// The zero MarkerPin pins nothing. Only Move may be called concurrently.
type MarkerPin struct {
	log  *Log
	from atomic.Int64
}

// PinMarkers makes h pin the markers from an offset on, in place of what it pinned.
// MayLackMarker tells of those that are gone already.
func (l *Log) PinMarkers(h *MarkerPin, from kafka.Offset) {
	h.Release()
	h.Move(from)
	l.mu.Lock()
	defer l.mu.Unlock()
	h.log, l.markerPins = l, append(l.markerPins, h)
}

// Move lets go of the markers below an offset.
func (h *MarkerPin) Move(from kafka.Offset) { h.from.Store(int64(from)) }

// Release lets go of all markers.
func (h *MarkerPin) Release() {
	if l := h.log; l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		h.log, l.markerPins = nil, slices.DeleteFunc(l.markerPins, func(other *MarkerPin) bool { return other == h })
	}
}

// pinnedFrom returns the offset from which every marker must stay.
func (l *Log) pinnedFrom() kafka.Offset {
	from := noLimit
	for _, h := range l.markerPins {
		from = min(from, kafka.Offset(h.from.Load()))
	}
	return from
}
