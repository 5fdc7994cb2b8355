package machine

import (
	"fmt"
	"reflect"

	"github.com/partita-log/partita/internal/coordinator/extra"
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

type slot struct {
	topic     kafka.TopicID
	partition kafka.Partition
}

func (c *consumerGroup) timers() (all []*timer) {
	for _, mb := range c.consumers {
		all = append(all, &mb.session, &mb.revocation)
	}
	return all
}

func (c *consumerGroup) problemWith(fromLog membership) string {
	replayed := fromLog.(*consumerGroup)
	if *c.epoch != *replayed.epoch || *c.targetEpoch != *replayed.targetEpoch ||
		len(c.consumers) != len(replayed.consumers) {
		return "memory and log differ"
	}
	holders := make(map[slot]string)
	static := 0
	bytes := 0
	for id, mb := range c.consumers {
		if problem := c.problemOf(mb, replayed.consumers[id]); problem != "" {
			return fmt.Sprintf("member %s: %s", id, problem)
		}
		for _, grants := range []record.AssignedPartitions{mb.progress.Assigned, mb.progress.Revoked} {
			for topic, partitions := range grants.Partitions() {
				for _, p := range partitions {
					if other := holders[slot{topic, p}]; other != "" || !c.held.has(topic, p) {
						return fmt.Sprintf("partition %d is held by %q and %q, or missing from the ledger",
							p, id, other)
					}
					holders[slot{topic, p}] = id
				}
			}
		}
		if mb.profile.InstanceID != "" {
			static++
		}
		bytes += consumerCost(id, mb.profile)
	}
	held := 0
	for _, topic := range c.held {
		held += int(topic.total)
	}
	if held != len(holders) || static != len(c.statics) || bytes != c.memberBytes {
		return "its counts are wrong"
	}
	return ""
}

func (c *consumerGroup) problemOf(mb, replayed *consumer) string {
	encode := func(mb *consumer) []record.Raw {
		return []record.Raw{
			record.MemberProfile{Value: mb.profile}.Encode(extra.InHeaders),
			record.MemberTarget{Value: mb.target}.Encode(extra.InHeaders),
			record.MemberProgress{Value: mb.progress}.Encode(extra.InHeaders),
		}
	}
	switch {
	case replayed == nil || !reflect.DeepEqual(encode(mb), encode(replayed)):
		return "memory and log differ"
	case !mb.session.armed, mb.revocation.armed != (len(mb.progress.Revoked) > 0):
		return "its deadlines are wrong"
	case mb.progress.Epoch > *c.targetEpoch, *c.targetEpoch > c.epoch.Number:
		return "the epochs are out of order"
	case mb.profile.InstanceID != "" && c.statics[mb.profile.InstanceID] != mb:
		return "it is not filed under its instance id"
	}
	return ""
}
