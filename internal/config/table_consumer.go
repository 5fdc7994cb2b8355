package config

import (
	"math"
	"time"
)

// ConsumerGroup is the settings of groups that use the consumer protocol (KIP-848).
type ConsumerGroup struct {
	SessionTimeout     time.Duration // group.consumer.session.timeout.ms
	HeartbeatInterval  time.Duration // group.consumer.heartbeat.interval.ms
	AssignmentInterval time.Duration // group.consumer.assignment.interval.ms
	MaxSize            int           // group.consumer.max.size
	Assignors          []string      // group.consumer.assignors; never empty
}

const (
	consumerSessionName   = "group.consumer.session.timeout.ms"
	consumerHeartbeatName = "group.consumer.heartbeat.interval.ms"
	consumerAssignorsName = "group.consumer.assignors"
)

func consumerGroupRows() []*setting {
	return []*setting{
		{
			name: consumerSessionName, kind: integer, def: whole(45_000), rule: atLeast(1),
			doc:       "How long a member with `group.protocol=consumer` may be silent before it is removed.",
			setBroker: func(b *Broker, v value) { b.Group.Consumer.SessionTimeout = v.duration(time.Millisecond) },
		},
		{
			name: consumerHeartbeatName, kind: integer, def: whole(5000), rule: atLeast(1),
			doc:       "How often such a member is told to heartbeat, and so how soon it learns of a new assignment.",
			setBroker: func(b *Broker, v value) { b.Group.Consumer.HeartbeatInterval = v.duration(time.Millisecond) },
		},
		{
			name: "group.consumer.assignment.interval.ms", kind: integer, def: whole(1000), rule: atLeast(0),
			dynamic:   true,
			doc:       "The least time between two assignments that such members cause by joining or leaving.",
			setBroker: func(b *Broker, v value) { b.Group.Consumer.AssignmentInterval = v.duration(time.Millisecond) },
		},
		{
			name: "group.consumer.max.size", kind: integer, def: whole(math.MaxInt32), rule: atLeast(1),
			doc:       "The most such members in one group.",
			setBroker: func(b *Broker, v value) { b.Group.Consumer.MaxSize = int(v.int()) },
		},
		{
			name: consumerAssignorsName, kind: list, def: new("uniform,range"), rule: anyOf("uniform", "range"),
			doc:       "The assignors that such members may ask for. The first is the default.",
			setBroker: func(b *Broker, v value) { b.Group.Consumer.Assignors = filledItems(v.text) },
		},
	}
}

func (c ConsumerGroup) check(set assigned) error {
	if len(c.Assignors) == 0 {
		return set[consumerAssignorsName].errorf("%s must name uniform, range or both", consumerAssignorsName)
	}
	if c.HeartbeatInterval >= c.SessionTimeout {
		a, _ := set.first(consumerHeartbeatName, consumerSessionName)
		return a.errorf("%s (%d) must be below %s (%d)",
			consumerHeartbeatName, c.HeartbeatInterval.Milliseconds(), consumerSessionName,
			c.SessionTimeout.Milliseconds())
	}
	return nil
}
