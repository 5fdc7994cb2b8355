package producer

import (
	"math"
	"math/rand/v2"

	"github.com/partita-log/partita/internal/tools/cli/client"
)

// partitioner hashes the keys that the placement says to, and deals the other records out to the partitions in turn.
//
// The usual sticky partitioners stay on one partition for a batch or more,
// which would put all of a short input in one place.
type partitioner struct {
	client.Placement
	turn int
}

// newPartitioner starts at a random partition, so that many one-line runs are spread too.
func newPartitioner(placement client.Placement) *partitioner {
	return &partitioner{Placement: placement, turn: rand.IntN(math.MaxInt32)}
}

func (p *partitioner) partition(key []byte, topic *layout) int32 {
	keyless := key == nil || p.DealEmpty && len(key) == 0
	if !p.IgnoreKeys && (p.HashNull || !keyless) {
		return p.Hash.Partition(key, int32(len(topic.leaders)))
	}
	p.turn = (p.turn + 1) % len(topic.writable)
	return topic.writable[p.turn]
}
