package fetch

import (
	"iter"
	"math/bits"
	"sync"

	"github.com/partita-log/partita/internal/kafka"
)

const (
	wordBits = 64
	// maxSpareWords bounds the map that is used again. Reading a map costs what it once held, not what it holds.
	maxSpareWords = 32
)

// change names a slot. It is a value, so the slot may move meanwhile.
type change struct {
	topic *cachedTopic
	index kafka.Partition
}

// Changed implements replica.Watcher.
func (t *cachedTopic) Changed(index kafka.Partition) { t.session.changes.add(change{t, index}) }

// changes is the set of a session's partitions that have changed since its last look, as a sparse bitmap.
type changes struct {
	wake chan struct{} // has a token after an add

	mu    sync.Mutex        // guards words, which partitions add to under their own locks
	words map[change]uint64 // by the first partition of each word

	spare map[change]uint64 // empty or nil; it belongs to the request
}

func (c *changes) add(w change) {
	bit := w.index % wordBits // only a partition that exists is watched, so this is not negative
	w.index -= bit
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.words == nil {
		c.words = map[change]uint64{}
	}
	c.words[w] |= 1 << bit
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// take empties the set, and yields what it held.
func (c *changes) take() iter.Seq[change] {
	return func(yield func(change) bool) {
		c.mu.Lock()
		words := c.words
		c.words, c.spare = c.spare, nil
		c.mu.Unlock()
		for first, word := range words {
			for ; word != 0; word &= word - 1 {
				if !yield(change{first.topic, first.index + kafka.Partition(bits.TrailingZeros64(word))}) {
					return
				}
			}
		}
		if len(words) <= maxSpareWords {
			clear(words)
			c.spare = words
		}
	}
}
