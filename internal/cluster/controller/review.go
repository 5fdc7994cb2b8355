package controller

import (
	"bytes"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// maxUnreviewed is how many changed topics are worth listing. Beyond that a review takes them all.
const maxUnreviewed = 1024

// topicSet is some topics, or all.
type topicSet struct {
	all bool
	ids map[kafka.TopicID]bool
}

// in visits those that an image has, always in the same order.
func (s topicSet) in(image *metadata.Image) iter.Seq[*metadata.Topic] {
	if s.all {
		return image.Topics()
	}
	return func(yield func(*metadata.Topic) bool) {
		byBytes := func(a, b kafka.TopicID) int { return bytes.Compare(a[:], b[:]) }
		for _, id := range slices.SortedFunc(maps.Keys(s.ids), byBytes) {
			if topic := image.TopicByID(id); topic != nil && !yield(topic) {
				return
			}
		}
	}
}

// unreviewed gathers the topics in which the periodic decision may find something to do.
type unreviewed struct {
	mu     sync.Mutex // guards topics; no other lock is taken under it
	topics topicSet
}

func (u *unreviewed) add(delta metadata.Delta) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.topics.all || delta.Nodes || delta.Settings || len(u.topics.ids)+len(delta.Topics) > maxUnreviewed {
		u.topics = topicSet{all: true}
		return
	}
	if u.topics.ids == nil {
		u.topics.ids = map[kafka.TopicID]bool{}
	}
	for _, id := range delta.Topics {
		u.topics.ids[id] = true
	}
}

func (u *unreviewed) take() topicSet {
	u.mu.Lock()
	defer u.mu.Unlock()
	taken := u.topics
	u.topics = topicSet{}
	return taken
}
