package replica

import "sync"

// topicIndex finds topics without a lock. Adding one does not copy the others.
type topicIndex[K comparable] struct{ topics sync.Map }

// find returns nil for an unknown key.
func (x *topicIndex[K]) find(key K) *Topic {
	value, _ := x.topics.Load(key)
	topic, _ := value.(*Topic)
	return topic
}

func (x *topicIndex[K]) each(visit func(*Topic)) {
	for _, topic := range x.topics.Range {
		visit(topic.(*Topic))
	}
}

func (x *topicIndex[K]) add(key K, topic *Topic) { x.topics.Store(key, topic) }
func (x *topicIndex[K]) remove(key K)            { x.topics.Delete(key) }
