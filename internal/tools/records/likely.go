package records

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/kafka"
)

const (
	// cheapBytes take so little time that a guess is not worth its risk.
	cheapBytes = 128 << 20
	// A partition is sampled at its start, where the count that added it shows, and at evenly spaced places after that.
	windows           = 4
	windowBytes       = 32 << 10
	windowKeys        = 64
	concurrentSamples = 8
	// gaugedPartitions are enough to tell the size of a record.
	gaugedPartitions = 4
)

// skipUnlikely leaves out the partitions where samples show that the key would not have been put.
func (s *scan) skipUnlikely(ctx context.Context) {
	if slices.ContainsFunc(s.query.Keys, func(key []byte) bool { return len(key) == 0 }) {
		return // not every client hashes an empty key
	}
	for _, t := range s.topics {
		var live []*cursor
		for partition := range t.count {
			if c := t.cursors[partition]; c != nil && c.isLive() {
				live = append(live, c)
			}
		}
		if len(live) < 2 || s.isCheap(ctx, live) {
			continue
		}
		sightings, whole := s.sample(ctx, live)
		if !whole {
			continue
		}
		rules := explain(sightings, t.count, s.countsOf(t))
		if len(rules) == 0 {
			continue
		}
		homes := homesOf(s.query.Keys, rules, t.count, s.countsOf(t))
		for _, c := range live {
			c.Skipped = !homes[c.Partition]
		}
		if s.result.Placed == nil {
			s.result.Placed = map[string]string{}
		}
		s.result.Placed[t.name] = describeRules(rules)
	}
}

// unskip reports whether any partition had been left out.
func (s *scan) unskip() (some bool) {
	for _, c := range s.cursors {
		some, c.Skipped = some || c.Skipped, false
	}
	return some
}

// countsOf lists each partition count that a topic has had, or returns nil if the cluster keeps no history.
func (s *scan) countsOf(t *topic) []int32 {
	if s.Steps == nil {
		return nil
	}
	counts := []int32{t.count}
	for _, step := range t.steps {
		counts = append(counts, int32(step.From), int32(step.To))
	}
	slices.Sort(counts)
	return slices.DeleteFunc(slices.Compact(counts), func(count int32) bool { return count < 1 })
}

// isCheap guesses the size of some partitions from a few batches.
func (s *scan) isCheap(ctx context.Context, cursors []*cursor) bool {
	var offsets, gaugedOffsets, gaugedBytes float64
	for _, c := range cursors {
		offsets += float64(c.End - c.From)
	}
	for i := 0; i < len(cursors); i += (len(cursors)-1)/gaugedPartitions + 1 {
		c := cursors[i]
		piece, err := s.window(ctx, c, c.From)
		if err != nil {
			return true
		}
		gaugedOffsets += float64(piece.End() - piece.From)
		gaugedBytes += float64(piece.Bytes())
	}
	return gaugedBytes*offsets <= float64(cmp.Or(s.CheapBytes, cheapBytes))*gaugedOffsets
}

func (s *scan) window(ctx context.Context, c *cursor, from kafka.Offset) (*Piece, error) {
	ctx, cancel := context.WithTimeout(ctx, s.attempt())
	defer cancel()
	return Fetch(ctx, s.Client, c.log(), s.query.Isolation, from, windowBytes)
}

// sample returns distinct sightings, and reports whether every window could be read.
func (s *scan) sample(ctx context.Context, cursors []*cursor) (sightings []sighting, whole bool) {
	var mu sync.Mutex
	seen := map[sighting]bool{}
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(concurrentSamples)
	for _, c := range cursors {
		readers.Go(func() error {
			next, stride := c.From, (c.End-1-c.From)/(windows-1)
			for window := range kafka.Offset(windows) {
				from := c.From + window*stride
				if from < next {
					continue
				}
				piece, err := s.window(ctx, c, from)
				if err != nil {
					return err
				}
				found, err := sightingsIn(piece, s.judge)
				if err != nil {
					return err
				}
				next = piece.End()
				mu.Lock()
				for _, sighting := range found {
					if !seen[sighting] {
						seen[sighting], sightings = true, append(sightings, sighting)
					}
				}
				mu.Unlock()
			}
			return nil
		})
	}
	err := readers.Wait()
	return sightings, err == nil
}

// sightingsIn takes some keys from all of a piece's batches, which may have different producers.
func sightingsIn(piece *Piece, j *judge) (sightings []sighting, err error) {
	end := piece.End()
	piece.From = 0 // a window at the log's end has only its last batch to go by
	var all int64
	none := func([]byte) bool { return false }
	if _, err := piece.walk(end, sieve{key: none, seen: &all}, nil); err != nil {
		return nil, err
	}
	var keys int64
	encoded := false
	stride := all/windowKeys + 1
	_, err = piece.walk(end, sieve{key: func(key []byte) bool {
		if len(key) > 0 {
			if keys%stride == 0 {
				sightings = append(sightings, sightingOf(key, piece.Partition))
			}
			keys++
			encoded = encoded || j.mayDecode(key)
		}
		return false
	}}, nil)
	if encoded {
		return nil, errEncodedKeys
	}
	return sightings, err
}

var errEncodedKeys = errors.New("a key's decoded text does not tell which bytes were hashed")
