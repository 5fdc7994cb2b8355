package log

import (
	"cmp"
	"errors"
	"slices"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// Donor is another replica. It reports false if that did not answer.
type Donor func(Need) (Offer, bool)

// Range is the offsets from one up to another.
type Range struct{ From, To kafka.Offset }

// Patch is the batches to put in the place of one extent, gathered from its own file and from other replicas.
type Patch struct {
	Range
	Lost []Range // what nobody had to give

	log             *Log
	truncationEpoch TruncationEpoch
	old             view
	index           datafile.Index // of the old batches, as far as they are known
	exact           bool           // the index is right even about batches that cannot be read
	cleanedTo       kafka.Offset   // the log's

	data []byte
	end  kafka.Offset // of the last batch in data
	// thinner means that a donor's compaction may have taken records which the extent had. Fuller is the converse.
	thinner, fuller bool
	unmarkedTo      kafka.Offset // the donors of such batches have taken no marker at or above it
}

// Gather makes a patch for the first damaged extent that ends above an offset, or returns nil if there is none.
// It may split that extent, so the next snapshot may differ.
func (l *Log) Gather(above kafka.Offset, donors []Donor) (*Patch, error) {
	p := l.newPatch(above, func(e *extent) bool { return e.damaged })
	if p == nil {
		return nil, nil
	}
	return p, p.gather(donors, true)
}

func (l *Log) newPatch(above kafka.Offset, wanted func(*extent) bool) *Patch {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := l.firstAbove(above); i < len(l.extents) && l.failure == nil; i++ {
		if e := &l.extents[i]; wanted(e) {
			return &Patch{
				Range: Range{max(e.base, l.Start), e.end}, log: l, truncationEpoch: l.truncationEpoch,
				old: l.view(i, noLimit), cleanedTo: l.cleanedTo, end: e.base,
			}
		}
	}
	return nil
}

// gather fills the patch. With own set, it takes what the extent's file still has first.
func (p *Patch) gather(donors []Donor, own bool) (err error) {
	p.index, p.exact, err = p.log.salvageIndex(&p.old)
	for from := p.From; from < p.To && err == nil; {
		if p.isFullAt(from) {
			return p.endAt(from)
		}
		data, to := []byte(nil), p.To
		if own {
			data, to, err = p.old.readOwn(p.index, from)
		}
		switch {
		case err != nil:
		case data != nil:
			p.data, p.end, from = append(p.data, data...), to, to
		default:
			from, err = p.borrow(donors, Range{from, to})
		}
	}
	return err
}

// isFullAt reports whether the patch should end at the offset that it has reached. A loss that an import has noted may
// span a whole segment, which is healed a piece at a time.
func (p *Patch) isFullAt(offset kafka.Offset) bool {
	return p.old.isBare() && p.index.Len() == 0 && p.end == offset && len(p.data) > maxExtentBytes-maxOfferBytes
}

// endAt splits the patch's extent where a batch ends, and leaves the rest to another patch.
func (p *Patch) endAt(offset kafka.Offset) error {
	l := p.log
	l.mu.Lock()
	defer l.mu.Unlock()
	i, current := p.place()
	if !current || offset <= l.localStart() {
		return ErrChanged
	}
	front, rest := l.extents[i], l.extents[i]
	front.end, rest.base = offset, offset
	l.splice(i, i+1, front, rest)
	p.To, p.old.end = offset, offset
	return nil
}

// place returns the number of the patch's extent, and whether the log still has that. The caller holds the log's lock.
func (p *Patch) place() (i int, current bool) {
	l := p.log
	i = l.firstAbove(p.To - 1)
	return i, i < len(l.extents) && l.extents[i].at == p.old.at && l.extents[i].end == p.To &&
		l.truncationEpoch == p.truncationEpoch
}

// borrow fills the start of a range from one donor, or notes it as lost, and returns how far it has come. It prefers
// the very batches that the extent had.
func (p *Patch) borrow(donors []Donor, r Range) (kafka.Offset, error) {
	tail, err := p.log.Tail()
	if err != nil {
		return 0, err
	}
	var chosen *Offer
	lostTo := r.To
	for _, ask := range donors {
		o, answered := ask(Need{From: r.From, To: r.To, LastEpoch: tail.Epoch})
		switch {
		case !answered || o.Next <= r.From || o.Next > r.To:
		case !o.Intact:
			lostTo = min(lostTo, o.Next)
		case !p.isSound(&o, r.From):
		case p.isSame(&o, r.From):
			p.data, p.end = append(p.data, o.Data...), o.Next
			return o.Next, nil
		case chosen == nil && p.mayDiffer(&o, r.From):
			chosen = &o
		}
	}
	if chosen != nil {
		return chosen.Next, p.takeDiffering(chosen, r.From)
	}
	if n := len(p.Lost); n > 0 && p.Lost[n-1].To == r.From {
		p.Lost[n-1].To = lostTo
	} else {
		p.Lost = append(p.Lost, Range{r.From, lostTo})
	}
	return lostTo, nil
}

// isSound verifies the batches that have arrived.
func (p *Patch) isSound(o *Offer, from kafka.Offset) bool {
	if len(o.Data) == 0 {
		return true
	}
	batches, err := checkCopy(nil, o.Data)
	return err == nil && batches[0].End() > from && batches[len(batches)-1].End() <= o.Next
}

// isSame reports whether the index proves that the offer has the extent's own batches, and all of them.
func (p *Patch) isSame(o *Offer, from kafka.Offset) bool {
	i, same := p.index.FirstAbove(from), len(o.Data) > 0
	eachBatch(o.Data, func(h *batch.Header, data []byte) {
		same = same && p.has(i, h, data)
		i++
	})
	return same && p.index.End(i-1) == o.Next
}

func (p *Patch) has(i int, h *batch.Header, data []byte) bool {
	offered := datafile.Index{Base: p.index.Base, Entries: datafile.AppendEntry(nil, h, data, 0)}
	return i < p.index.Len() && p.index.End(i) == h.End() && p.index.Check(i) == offered.Check(0)
}

func (p *Patch) isIndexed(to kafka.Offset) bool {
	return p.exact && p.index.FirstAbove(to-1) < p.index.Len()
}

// mayDiffer reports whether an offer will do although the index does not vouch for it.
func (p *Patch) mayDiffer(o *Offer, from kafka.Offset) bool {
	if p.log.agreesUpTo(o) < o.Next {
		return false
	}
	// Compaction has made this log forget which of those batches were aborted. If the index cannot tell either, the
	// donor's compaction must have taken them too.
	mayRevive := false
	if from < p.cleanedTo && !p.isIndexed(o.Next) {
		eachBatch(o.Data, func(h *batch.Header, _ []byte) {
			mayRevive = mayRevive || holdsTransaction(h) && h.Base < p.cleanedTo && h.Base >= o.CleanedTo
		})
	}
	return !mayRevive
}

func holdsTransaction(h *batch.Header) bool {
	return h.Attributes.Has(batch.Transactional) && !h.Attributes.Has(batch.Control) && h.Count > 0
}

// takeDiffering adds an offer's batches, but for those that this log's compaction had dropped or emptied.
func (p *Patch) takeDiffering(o *Offer, from kafka.Offset) (err error) {
	var filter batch.Filter
	whole, next := true, from // whole means that compaction has taken nothing from the offer
	eachBatch(o.Data, func(h *batch.Header, data []byte) {
		whole, next = whole && h.Base <= next && h.Count > h.LastDelta, h.End()
		i := p.index.FirstAbove(h.End() - 1)
		if p.isIndexed(h.End()) && !h.Attributes.Has(batch.Control) && err == nil {
			if p.index.End(i) != h.End() {
				return
			}
			if p.index.IsEmpty(i) {
				_, data, err = filter.Apply(*h, data, kafka.NoTimestamp, func(*batch.Record) bool { return false })
			}
		}
		if h.Count > 0 || h.Base >= p.end { // the stand-in for a loss may span more than is missing here
			p.data, p.end = append(p.data, data...), h.End()
		}
	})
	p.fuller = p.fuller || from < p.cleanedTo && o.CleanedTo < p.cleanedTo
	p.thinner = p.thinner || !whole || next < o.Next
	p.unmarkedTo = max(p.unmarkedTo, o.UnmarkedTo)
	return err
}

// Prerequisite returns the next patch above an offset that must be applied before this one, or nil.
//
// A donor whose compaction is ahead may have dropped a tombstone or a marker, which this log still needs for its older
// records. Then those must be replaced by the donor's as well, from the oldest on, which is compaction's own order.
// Neither is dropped sooner than delete.retention.ms after it was written.
func (p *Patch) Prerequisite(above kafka.Offset, donors []Donor, policy *Config, now kafka.Timestamp) (*Patch, error) {
	// Halved, because this replica may have got the batches later than the donor.
	young := now < after(min(p.old.created, p.old.age()), policy.DeleteRetentionMs/2)
	if !policy.Compact || !p.thinner || young || p.To <= p.cleanedTo {
		return nil, nil
	}
	earlier := p.log.newPatch(above, func(e *extent) bool { return e.end <= p.old.base })
	if earlier == nil {
		return nil, nil
	}
	return earlier, earlier.gather(donors, false)
}

// Write hands the patch to a packer, as the one job that may rewrite the log. What is Lost is given up.
func (p *Patch) Write(out Packer) error {
	l := p.log
	l.mu.Lock()
	_, current := p.place()
	start := l.Start
	l.mu.Unlock()
	if !current {
		return ErrChanged
	}
	batches, err := p.withStandIns()
	if err != nil {
		return err
	}
	run := []view{p.old}
	run[0].bytes = uint32(len(p.data) + batch.HeaderBytes)
	w, err := newExtentWriter(out, run, start)
	if err != nil {
		return err
	}
	for i := range batches {
		c := &batches[i]
		if c.End() <= start {
			continue
		}
		w.makeRoom(&c.Header)
		if !w.write(c, c.Header, c.data) {
			w.discard()
			return errors.Join(c.err, w.pack.Err())
		}
	}
	r := w.finish(&series{log: l, truncationEpoch: p.truncationEpoch}, run)
	r.heals, r.uncleans = true, p.fuller
	if p.thinner {
		r.unmarkedTo = min(p.unmarkedTo, p.To)
	}
	out.Add(r)
	return nil
}

// ErrChanged means that the log has changed since a patch was gathered, which may be tried again.
var ErrChanged = errors.New("the log has changed meanwhile")

// withStandIns returns the patch's batches, and those that stand in for what it lacks.
func (p *Patch) withStandIns() ([]cursor, error) {
	var batches []cursor
	eachBatch(p.data, func(h *batch.Header, data []byte) { batches = append(batches, cursor{Header: *h, data: data}) })
	if len(p.Lost) == 0 && !p.thinner {
		return batches, nil
	}
	markers, err := p.log.missingMarkers(p.Range, batches, p.Lost, p.old.age())
	if err != nil {
		return nil, err
	}
	batches = append(batches, markers...)
	slices.SortFunc(batches, byOffset)
	if n := len(batches); n == 0 || batches[n-1].End() < p.To {
		// It may be the log's last batch, which carries consumers and followers to the end.
		h, data := batch.NewEmpty(p.To-1, p.To, p.log.EpochAt(p.To-1), p.old.age())
		batches = append(batches, cursor{Header: h, data: data})
	}
	return batches, nil
}

func byOffset(a, b cursor) int { return cmp.Compare(a.Base, b.Base) }
