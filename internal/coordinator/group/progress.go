package group

import (
	"github.com/partita-log/partita/internal/coordinator/group/machine"
	"github.com/partita-log/partita/internal/kafka"
)

// Count returns how many groups this node coordinates.
func (c *Coordinator) Count() int { return int(c.groups.Load()) }

// Breaches counts the times that this node has released partitions to a group that had not passed their fences.
func (c *Coordinator) Breaches() uint64 { return c.breaches.Load() }

// CommittedTopics returns the topics in which this node's groups have positions.
func (c *Coordinator) CommittedTopics() map[kafka.TopicID]bool {
	topics := map[kafka.TopicID]bool{}
	c.glance(func(m *machine.Machine) {
		for _, id := range m.CommittedTopics() {
			topics[id] = true
		}
	})
	return topics
}

// Progress is machine.Machine.Progress for all this node's groups. Requests wait while visit runs.
// It reports false if it left out some that are loading.
func (c *Coordinator) Progress(watermarks map[kafka.TopicID][]kafka.Offset, visit func(machine.Progress)) bool {
	return c.glance(func(m *machine.Machine) { m.Progress(c.env(), watermarks, visit) })
}

// glance is for statistics: it waits neither for a shard to load nor for what it sees to be durable.
func (c *Coordinator) glance(read func(*machine.Machine)) (all bool) {
	all = true
	for s := range c.drivers.All() {
		s.mu.Lock()
		if s.serving() {
			read(s.machine)
		} else {
			all = false
		}
		s.mu.Unlock()
	}
	return all
}
