package journal

import (
	"runtime"
	"slices"
	"sync"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// appendsPerCore is the least share of a round that is worth another core to publish.
const appendsPerCore = 512

// round is what one commit holds. One without a file has no commit, and only asks for a sync.
type round struct {
	number  uint64
	file    *file
	header  commitHeader
	end     datafile.Position
	sync    bool
	appends []roundAppend
	waiting []chan<- error
	copying sync.WaitGroup // the records that have their place, and are still being copied there
}

// roundAppend is all that a round holds of one log.
type roundAppend struct {
	waiter Waiter
	end    kafka.Offset
}

func (r *round) isEmpty() bool { return r.file == nil && !r.sync }

func (r *round) size() int64 { return int64(r.end - r.header.at) }

// recordsEnd returns the end of the round's commit, or 0 if that has no records.
func (r *round) recordsEnd() datafile.Position {
	if r.header.records == 0 {
		return 0
	}
	return r.end
}

func (r *round) enlist(m *Member, end kafka.Offset) {
	if m.round != r.number {
		m.round, m.slot = r.number, int32(len(r.appends))
		r.appends = append(r.appends, roundAppend{waiter: m.Waiter})
	}
	r.appends[m.slot].end = end
}

// publish tells the round's fate to all who wait for it. Logs come first: a truncation that waits for the round must
// not be followed by news of the appends before it.
func (r *round) publish(failure error) {
	if failure == nil {
		r.publishAppends()
	}
	for _, done := range r.waiting {
		done <- failure
	}
}

func (r *round) publishAppends() {
	tell := func(appends []roundAppend) {
		for _, a := range appends {
			a.waiter.Reached(a.end)
		}
	}
	if len(r.appends) < 2*appendsPerCore {
		tell(r.appends)
		return
	}
	var telling sync.WaitGroup
	for share := range slices.Chunk(r.appends, max(appendsPerCore, len(r.appends)/runtime.GOMAXPROCS(0)+1)) {
		telling.Go(func() { tell(share) })
	}
	telling.Wait()
}

// closeRound queues the open round for writing, and opens the next. The caller holds j.mu.
func (j *Journal) closeRound() {
	r := j.open
	if r.file != nil {
		r.header.records = uint32(r.size() - commitHeaderBytes)
		if r.sync {
			length := int64(r.end.Byte())
			r.header.padding = uint32(roundUp(length, pageBytes) - length)
			j.take(int(r.header.padding))
		}
		j.reserved = r.end
	}
	j.unwritten = append(j.unwritten, r)

	if n := len(j.spare); n > 0 {
		j.open, j.spare = j.spare[n-1], j.spare[:n-1]
	} else {
		j.open = new(round)
	}
	j.open.number = r.number + 1
}

// retire follows a round's publication. The caller holds j.mu.
func (j *Journal) retire(r *round) {
	j.addBacklog(-r.size())
	// After a failure the round was not written, so appends may still be copying into it.
	if len(j.spare) < 2*stages && j.failure == nil {
		clear(r.appends)
		*r = round{appends: r.appends[:0]}
		j.spare = append(j.spare, r)
	}
}
