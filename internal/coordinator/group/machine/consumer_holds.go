package machine

import (
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

func (c *consumerGroup) holdExemption() string { return "" } // the coordinator assigns

// followHolds has the next heartbeat look at what is assignable. If that has changed,
// it raises the group epoch and computes new targets before it assigns anything.
func (c *consumerGroup) followHolds() { c.refreshed = false }

// assignable returns, in ascending order, the partitions of a topic that members may be given.
func (c *consumerGroup) assignable(topic *metadata.Topic) []kafka.Partition {
	withheld, partitions := c.withheld(topic), make([]kafka.Partition, 0, topic.Partitions.Len())
	for p := range topic.Partitions.Numbers() {
		if !withheld[p] {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

func (c *consumerGroup) mayOwn(topic *metadata.Topic, partitions map[kafka.Partition]bool) bool {
	for p := range partitions {
		if c.owners.has(topic.ID, p) {
			return true
		}
	}
	return false
}
