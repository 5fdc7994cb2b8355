package store

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// claim is a piece whose batches have one leader epoch.
type claim struct {
	piece
	epoch kafka.Epoch
	first kafka.Offset // of its first batch
}

// choose decides, for a log without rows, among all that the files list of it.
func (s *salvage) choose(listed []piece) ([]piece, error) {
	var claims []claim
	for i := range listed {
		p := &listed[i]
		split, err := s.claimsOf(p)
		if err != nil {
			err = fmt.Errorf("the batches from offset %d in %s: %w", p.Base, s.view.Path(p.At.File().Name()), err)
		}
		if err := s.find(err); err != nil {
			return nil, err
		}
		claims = append(claims, split...)
	}
	return settleClaims(claims), nil
}

// claimsOf splits a piece where its epoch rises. A batch whose header cannot be read counts as of the next one's epoch.
func (s *salvage) claimsOf(p *piece) (claims []claim, _ error) {
	index, _, err := s.indexOf(p)
	describe := func(i int) (kafka.Epoch, kafka.Offset) {
		for next := i; next < index.Len() && err == nil; next++ {
			switch h, readErr := s.reader.Header(p.At.File(), index, next); {
			case readErr == nil && next == i:
				return h.Epoch, h.Base
			case readErr == nil:
				return h.Epoch, index.Slice(i, i+1).Base
			case !datafile.IsDamage(readErr):
				err = readErr
			}
		}
		return kafka.NoEpoch, index.Slice(i, i+1).Base
	}
	for from := 0; from < index.Len() && err == nil; {
		c := claim{piece: *p}
		c.epoch, c.first = describe(from)
		to := from + 1 + sort.Search(index.Len()-from-1, func(i int) bool {
			epoch, _ := describe(from + 1 + i)
			return epoch > c.epoch
		})
		c.Base, c.End = index.Slice(from, to).Base, index.End(to-1)
		claims, from = append(claims, c), to
	}
	return claims, err
}

// settleClaims is the rule for offsets that are stored twice. The higher leader epoch wins, and nothing of a lower one
// may follow it. Within an epoch the later copy wins, for its whole range, so that compaction is not undone: a pack
// before a journal file, and then the higher number.
func settleClaims(claims []claim) (won []piece) {
	slices.SortFunc(claims, func(a, b claim) int {
		return cmp.Or(cmp.Compare(b.epoch, a.epoch), cmp.Compare(b.At, a.At),
			cmp.Compare(b.Ref.Position, a.Ref.Position))
	})
	ceiling, nextCeiling := noLimit, noLimit
	for i := range claims {
		c := &claims[i]
		if i > 0 && c.epoch != claims[i-1].epoch {
			ceiling = nextCeiling
		}
		if c.epoch == kafka.NoEpoch { // none of it can be read, and it only marks what nothing else has
			ceiling = noLimit
		}
		nextCeiling = min(nextCeiling, c.first)
		won = fillGaps(won, c.piece, min(c.End, ceiling))
	}
	return won
}

// fillGaps adds the parts of p below an offset that no piece has yet.
func fillGaps(won []piece, p piece, to kafka.Offset) []piece {
	i := sort.Search(len(won), func(i int) bool { return won[i].End > p.Base })
	for from := p.Base; from < to; i++ {
		if i < len(won) && won[i].Base <= from {
			from = won[i].End
			continue
		}
		p.Base, p.End = from, to
		if i < len(won) {
			p.End = min(to, won[i].Base)
		}
		won, from = slices.Insert(won, i, p), p.End
	}
	return won
}
