package producer

import (
	"math"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Spread deals records out to the partitions in turn. If hashKeys is set, a
// record with a key goes instead where Java's producer sends that key.
//
// The usual sticky partitioners stay on one partition for a batch or more,
// which would put all of a short input in one place.
func Spread(hashKeys bool) kgo.Partitioner { return spread{hashKeys: hashKeys} }

type spread struct{ hashKeys bool }

// ForTopic starts at a random partition, so that many one-line runs are spread too.
func (s spread) ForTopic(topic string) kgo.TopicPartitioner {
	return &topicSpread{spread: s, java: kgo.StickyKeyPartitioner(nil).ForTopic(topic), turn: rand.IntN(math.MaxInt32)}
}

type topicSpread struct {
	spread
	java kgo.TopicPartitioner
	turn int
}

func (s *topicSpread) RequiresConsistency(record *kgo.Record) bool {
	return s.hashKeys && record.Key != nil
}

func (s *topicSpread) Partition(record *kgo.Record, partitions int) int {
	if s.RequiresConsistency(record) {
		return s.java.Partition(record, partitions)
	}
	s.turn = (s.turn + 1) % partitions
	return s.turn
}

// fixed sends every record to one partition.
func fixed(partition int32) kgo.Partitioner {
	return kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int {
		return func(*kgo.Record, int) int { return int(partition) }
	})
}
