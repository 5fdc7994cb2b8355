package fetch

import (
	"context"
	"slices"

	"github.com/partita-log/partita/internal/storage/log"
)

// maxMisfits is how many partitions may have nothing small enough for the rest
// of a reply before the reply counts as full. Each costs a read to find out.
const maxMisfits = 8

// delayedFetch reads, and reads again after each change, until there are MinBytes, something urgent, or MaxWait has
// passed. It returns a result for every partition if full is set, and otherwise for those with news.
func (s *session) delayedFetch(ctx context.Context, req *Request, full bool) []Result {
	results, ready := s.gather(req)
	s.tellCensus(req.Census, results)
	// A partition's next gate is met only once the last has let the consumer through.
	for s.gates != nil && s.gates.AwaitAnswers(ctx) {
		results, ready = s.gather(req)
	}
	if !ready && req.MaxWait > 0 && s.partitions > 0 {
		ctx, cancel := context.WithTimeout(ctx, req.MaxWait)
		defer cancel()
		s.watch()
		for !ready && ctx.Err() == nil {
			select {
			case <-s.changes.wake:
			case <-s.gateNews():
			case <-req.Yield:
				cancel()
			case <-ctx.Done():
			}
			results, ready = s.gather(req)
		}
	}
	if req.Afford != nil && !req.Afford(s.measure(results, full)) {
		s.unfit = s.unfit || full // a client takes an empty first reply to mean that it has no session
		return nil
	}
	return s.conclude(results, full)
}

// watch starts to watch in a session that had hoped not to wait. Each partition may have changed since it was read.
func (s *session) watch() {
	if !s.watching {
		s.watching = true
		for e := range s.entries() {
			if e.partition != nil {
				e.partition.Watch(e.topic)
				e.topic.Changed(e.index)
			}
		}
	}
}

// gather reads the partitions that may have something to tell, in turn. It
// returns a result for each that is left in s.looking, and whether they are worth a reply.
func (s *session) gather(req *Request) (results []Result, ready bool) {
	if req.Clock != nil { // all that comes between two of these is waiting, or next to nothing
		req.Clock.Resume()
		defer req.Clock.Pause()
	}
	s.reauthorize()
	s.takeChanged()
	results = make([]Result, 0, len(s.looking))
	kept := s.looking[:0]
	room := req.MaxBytes
	bytes := 0
	misfits := 0
	for _, e := range s.looking {
		// The first batch of a reply may pass every limit, or a large one would stop the consumer for good (KIP-74).
		r := e.read(log.Query{
			Offset: e.offset, MaxBytes: min(int(e.maxBytes), room), AtLeastOne: bytes == 0, Committed: req.Committed,
		})
		more := !r.isUrgent() && r.Next < r.Ceiling(req.Committed)
		e.looking = more || e.hasNews(&r)
		if !e.looking {
			continue
		}
		room -= r.Length
		bytes += r.Length
		if more && r.Length == 0 && !e.stopped && !r.Loading && room < int(e.maxBytes) {
			misfits++
			if misfits == maxMisfits {
				room = 0
			}
		}
		// Waiting cannot add to a partition that has more than it could give.
		ready = ready || r.isUrgent() || more && r.Length > 0
		kept = append(kept, e)
		results = append(results, r)
	}
	s.keepLooking(kept)
	return results, ready || bytes >= req.MinBytes
}

// takeChanged adds the entries that have changed to those to look at, and puts all in the order of their turns.
func (s *session) takeChanged() {
	for w := range s.changes.take() {
		if changed := w.topic.find(w.index); changed != nil && changed.present {
			s.look(entry{w.topic, changed})
		}
	}
	slices.SortFunc(s.looking, byTurn)
}

// measure returns what conclude would tell the consumer.
func (s *session) measure(results []Result, full bool) (partitions, recordBytes int) {
	for i, e := range s.looking {
		if full || e.hasNews(&results[i]) {
			partitions++
			recordBytes += results[i].Length
		}
	}
	return partitions, recordBytes
}

// conclude notes what the consumer is about to hear. The entries stay in
// s.looking, because the next request may not move their positions.
func (s *session) conclude(results []Result, full bool) []Result {
	news := results[:0]
	for i, e := range s.looking {
		r := &results[i]
		if r.Length > 0 { // it goes to the back, so that a busy partition cannot starve the others
			e.turn = s.nextTurn()
		}
		if full || e.hasNews(r) {
			e.told = r.digest()
			if r.Err != nil {
				e.told = untold
			}
			news = append(news, *r)
		}
	}
	return news
}
