package log

import (
	"cmp"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

const (
	// crowdedAborts is how many aborts in memory make a log ask for a snapshot.
	crowdedAborts = 1024
	// abortWindow is the span of offsets whose aborts a walk holds at a time.
	abortWindow = 1 << 16
)

// Abort is a transaction that was aborted, and that had records in the log.
type Abort struct {
	Producer      kafka.ProducerID
	First, Marker kafka.Offset
	// Stable is the last stable offset after the marker. No later abort begins below it.
	Stable kafka.Offset
}

// AbortUpdate changes a log's archive, which is the aborts that its host stores. Only those with a marker from Floor up
// to From stay, and Added follow them.
type AbortUpdate struct {
	Swept       kafka.Offset // the archive has none below it
	Floor, From kafka.Offset
	Added       []Abort
}

// aborts indexes the aborted transactions whose marker is below the high watermark.
// Memory holds only those that the archive may lack.
type aborts struct {
	from   kafka.Offset // the archive is right below it
	recent []Abort      // only ever appended to or replaced
}

// firstFrom returns the index of the first recent abort whose marker is at or above an offset.
func (a *aborts) firstFrom(offset kafka.Offset) int {
	i, _ := slices.BinarySearchFunc(a.recent, offset, func(a Abort, offset kafka.Offset) int {
		return cmp.Compare(a.Marker, offset)
	})
	return i
}

func (a *aborts) truncate(end kafka.Offset) {
	a.from, a.recent = min(a.from, end), slices.Clone(a.recent[:a.firstFrom(end)])
}

// abortFloor returns the offset below which no aborted record can be read. An abort
// whose marker is below it must not be reported: once compaction has taken that
// marker, a consumer would drop the producer's next transaction too.
func (l *Log) abortFloor() kafka.Offset { return max(l.localStart(), l.cleanedTo) }

// Crowded reports whether a snapshot would free much memory.
func (l *Log) Crowded() bool { return l.crowded.Load() }

func (l *Log) noteAbort(a Abort) {
	l.aborts.recent, l.abortedTo = append(l.aborts.recent, a), max(l.abortedTo, a.Marker+1)
	l.crowded.Store(len(l.aborts.recent) >= crowdedAborts)
}

// snapshotAborts adds to a snapshot, unless the archive has nothing to gain or to lose.
func (l *Log) snapshotAborts(s *Snapshot) {
	a := &l.aborts
	floor := l.abortFloor()
	if l.abortedTo <= a.from && (l.abortedTo <= l.sweptTo || floor == l.sweptTo) {
		return
	}
	truncationEpoch := l.truncationEpoch
	watermark := l.HighWatermark
	s.Aborts = &AbortUpdate{Swept: l.sweptTo, Floor: floor, From: a.from, Added: a.recent[a.firstFrom(floor):]}
	l.sweptTo = floor
	s.archived = func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.truncationEpoch == truncationEpoch {
			a.from, a.recent = watermark, append([]Abort(nil), a.recent[a.firstFrom(watermark):]...)
			l.crowded.Store(len(a.recent) >= crowdedAborts)
		}
	}
}

// abortView is the index as it was at one moment, and can be read without the log's lock.
type abortView struct {
	aborts
	floor, end      kafka.Offset // of the markers
	offloadedTo     kafka.Offset // 0 if no record is offloaded
	truncationEpoch TruncationEpoch
}

func (l *Log) abortView() abortView {
	v := abortView{aborts: l.aborts, floor: l.abortFloor(), end: l.abortedTo, truncationEpoch: l.truncationEpoch}
	if l.isOffloaded() {
		v.offloadedTo = l.offloadedTo
	}
	return v
}

// overlapping returns the aborts that may have records from one offset up to
// another, by their first offsets. It fails with errMoved if the archive has lost some since the view.
func (l *Log) overlapping(v *abortView, from, to kafka.Offset) (found []Abort, err error) {
	if max(from, v.floor) >= v.end && from >= v.offloadedTo {
		return nil, nil
	}
	more := true
	visit := func(a Abort) bool {
		if a.First < to {
			found = append(found, a)
		}
		more = a.Stable < to
		return more
	}
	//rule:tier-archived-aborts
	offloaded := from < v.offloadedTo
	if offloaded { // the bucket has the earlier markers, and the log the later ones
		from, err = l.host.Archive().Aborts(from, visit)
		if err == nil && more && from < v.floor {
			err = ErrArchiveBehind
		}
		if err != nil {
			return nil, archiveError(err)
		}
	}
	from = max(from, v.floor)
	if more && from < min(v.from, v.end) {
		err = l.host.Aborts(from, func(a Abort) bool { return a.Marker < v.from && visit(a) })
		l.mu.Lock()
		if l.truncationEpoch != v.truncationEpoch || l.abortFloor() > from {
			err = errMoved
		}
		err = cmp.Or(l.failure, err)
		l.mu.Unlock()
		if err != nil {
			return nil, err
		}
	}
	for i := v.firstFrom(from); more && i < len(v.recent); i++ {
		visit(v.recent[i])
	}
	slices.SortFunc(found, func(a, b Abort) int { return cmp.Compare(a.First, b.First) })
	return found, nil
}

// abortFilter tells the aborted batches in a walk below the last stable offset.
type abortFilter struct {
	log  *Log
	view abortView
	to   kafka.Offset                 // the window ends here
	open map[kafka.ProducerID][]Abort // those in the window that the walk has not passed
	err  error                        // ends the walk
}

// isAborted must be asked about batches in their order.
func (f *abortFilter) isAborted(h *batch.Header) bool {
	if !h.Attributes.Has(batch.Transactional) || h.Attributes.Has(batch.Control) {
		return false
	}
	if h.Base >= f.to && f.err == nil {
		var window []Abort
		f.to, f.open = h.Base+abortWindow, map[kafka.ProducerID][]Abort{}
		window, f.err = f.log.overlapping(&f.view, h.Base, f.to)
		for _, a := range window {
			f.open[a.Producer] = append(f.open[a.Producer], a)
		}
	}
	own := f.open[h.Producer]
	for len(own) > 0 && own[0].Marker < h.Base {
		own = own[1:]
		f.open[h.Producer] = own
	}
	return len(own) > 0 && own[0].First <= h.Base
}
