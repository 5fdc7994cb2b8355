package producer

import (
	"math"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/tools/cli/client"
)

// Spread hashes the keys that the placement says to, and deals the other records out to the partitions in turn.
//
// The usual sticky partitioners stay on one partition for a batch or more,
// which would put all of a short input in one place.
func Spread(placement client.Placement) kgo.Partitioner { return spread(placement) }

type spread client.Placement

// ForTopic starts at a random partition, so that many one-line runs are spread too.
func (s spread) ForTopic(string) kgo.TopicPartitioner {
	return &topicSpread{spread: s, turn: rand.IntN(math.MaxInt32)}
}

type topicSpread struct {
	spread
	turn int
}

func (s *topicSpread) RequiresConsistency(record *kgo.Record) bool {
	keyless := record.Key == nil || s.DealEmpty && len(record.Key) == 0
	return !s.IgnoreKeys && (s.HashNull || !keyless)
}

func (s *topicSpread) Partition(record *kgo.Record, partitions int) int {
	if s.RequiresConsistency(record) {
		return int(s.Hash.Partition(record.Key, int32(partitions)))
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
