package producer

import (
	"errors"
	"maps"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// undelivered counts, for each partition, the records that it has been dealt and has not acknowledged.
type undelivered struct {
	mu     sync.Mutex
	counts map[int32]int
}

// OnProduceRecordPartitioned implements kgo.HookProduceRecordPartitioned.
func (u *undelivered) OnProduceRecordPartitioned(record *kgo.Record, _ int32) {
	u.add(record.Partition, 1)
}

// OnProduceRecordUnbuffered implements kgo.HookProduceRecordUnbuffered.
func (u *undelivered) OnProduceRecordUnbuffered(record *kgo.Record, err error) {
	if err == nil {
		u.add(record.Partition, -1)
	}
}

func (u *undelivered) add(partition int32, records int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.counts[partition] += records
}

// leaderless lists those with records for which the sender last heard of no leader. It sends them nothing to refuse.
func (u *undelivered) leaderless(sender *kgo.Client, topic string) (partitions []int32) {
	u.mu.Lock()
	counts := maps.Clone(u.counts)
	u.mu.Unlock()
	for partition, records := range counts {
		_, _, err := sender.PartitionLeader(topic, partition)
		if records > 0 && errors.Is(err, kerr.LeaderNotAvailable) {
			partitions = append(partitions, partition)
		}
	}
	return partitions
}
