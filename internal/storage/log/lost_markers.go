package log

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// A marker must not be lost with its batch. Without an abort marker, a consumer would drop the producer's next
// transaction too. Without a commit marker, a new replica would keep the transaction open, or have the producer's next
// abort take it along. The log knows enough to write both anew: it has the aborts, and the open transactions.

// missingMarkers returns the markers that belong in a range of which only some batches are left: all aborts, and the
// commits that were in the lost parts.
func (l *Log) missingMarkers(r Range, left []cursor, lost []Range, at kafka.Timestamp) ([]cursor, error) {
	l.mu.Lock()
	view := l.abortView()
	l.mu.Unlock()
	aborts, err := l.overlapping(&view, r.From, r.To)
	if err != nil {
		return nil, err
	}
	m := markerMaker{log: l, at: at, known: slices.Clone(left)}
	for _, a := range aborts {
		if a.Marker < r.To && m.isFree(a.Marker) {
			m.add(kafka.Marker{Producer: a.Producer, ProducerEpoch: l.producerEpoch(a.Producer)}, a.Marker)
		}
	}
	for _, gap := range lost {
		committed, err := l.committedIn(gap, r, m.known, aborts)
		if err != nil {
			return nil, err
		}
		for offset := gap.From; offset < gap.To && len(committed) > 0; offset++ {
			if m.isFree(offset) {
				m.add(committed[0], offset)
				committed = committed[1:]
			}
		}
	}
	return m.made, m.err
}

type markerMaker struct {
	log         *Log
	at          kafka.Timestamp
	known, made []cursor
	err         error
}

func (m *markerMaker) isFree(offset kafka.Offset) bool {
	return !slices.ContainsFunc(m.known, func(c cursor) bool { return c.Base <= offset && offset < c.End() })
}

func (m *markerMaker) add(marker kafka.Marker, offset kafka.Offset) {
	b, err := batch.NewMarker(marker, m.at)
	if err != nil {
		m.err = fmt.Errorf("write a lost marker anew: %w", err)
		return
	}
	b.Place(b.Data, offset, m.log.EpochAt(offset))
	c := cursor{Header: b.Header, data: b.Data}
	m.made = append(m.made, c)
	i := slices.IndexFunc(m.known, func(c cursor) bool { return c.Base > offset })
	if i < 0 {
		i = len(m.known)
	}
	m.known = slices.Insert(m.known, i, c)
}

func (l *Log) producerEpoch(id kafka.ProducerID) kafka.ProducerEpoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.latest(id); p != nil {
		return p.epoch
	}
	return 0
}

// committedIn returns the commit markers that a gap must have held. The gap lies in a range that has only the known
// batches, in order. A transaction that was open before the gap needs one unless it was aborted, is open still, or
// is ended by a later commit.
func (l *Log) committedIn(gap, r Range, known []cursor, aborts []Abort) ([]kafka.Marker, error) {
	open := map[kafka.ProducerID]kafka.ProducerEpoch{}
	followed := map[kafka.ProducerID]bool{} // by a marker after the gap
	see := func(b placed) bool {
		switch control := b.Attributes.Has(batch.Control); {
		case b.Base < gap.From && holdsTransaction(&b.Header):
			open[b.Producer] = b.ProducerEpoch
		case control && !followed[b.Producer] && (b.Base < gap.From || b.commit):
			delete(open, b.Producer)
		case control:
			followed[b.Producer] = true
		}
		return b.Base < gap.From || len(open) > 0
	}
	err := l.scanHeaders(Range{0, r.From}, see)
	for i := range known {
		v, _ := readVerdict(&known[i].Header, known[i].data) // it has been verified
		see(placed{known[i].Header, v})
	}
	if err := errors.Join(err, l.scanHeaders(Range{r.To, noLimit}, see)); err != nil {
		return nil, err
	}
	for _, a := range aborts {
		if a.First < gap.From && a.Marker >= gap.From {
			delete(open, a.Producer)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var markers []kafka.Marker
	for _, id := range slices.Sorted(maps.Keys(open)) {
		if p := l.producers.find(id); p == nil || !p.open || p.first >= gap.From {
			markers = append(markers, kafka.Marker{Producer: id, ProducerEpoch: open[id], Commit: true})
		}
	}
	return markers, nil
}

// scanHeaders visits the readable batches of a range below the high watermark, without the lock, until visit returns
// false.
func (l *Log) scanHeaders(r Range, visit func(placed) bool) error {
	return l.eachReadableAround(func(v *view, from kafka.Offset) (bool, error) {
		r.From = max(r.From, from)
		if v.base >= r.To || v.end <= r.From {
			return v.base >= r.To, nil
		}
		more := true
		err := v.walkHeaders(r.From, func(b placed) bool {
			r.From, more = b.End(), b.End() <= r.To && visit(b)
			return more
		})
		return !more, err
	}, func(*Damage) error { return nil })
}
