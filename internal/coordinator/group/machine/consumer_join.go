package machine

import (
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/assignor"
	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// firstEpoch is that of a group that has had no member. Zero would read as a request to join.
const firstEpoch record.Generation = 1

// found starts a consumer group for its first member, in place of other, which is of another type or nil.
func (b *consumerHeartbeat) found(other *group) error {
	switch {
	case other != nil && !other.membership.isEmpty():
		return kafka.Errorf(kerr.GroupIDNotFound,
			"group %q has members that use the %s protocol; stop them all before starting any with group.protocol=%s",
			b.Group, other.membership.groupType(), Consumer)
	case b.Generation != JoinEpoch:
		return kafka.Errorf(kerr.GroupIDNotFound,
			"there is no group %q that uses the consumer protocol; join it with epoch 0", b.Group)
	}
	var entries []record.Entry
	own := &record.Membership{ProtocolType: consumerProtocolType, Since: b.m.now()}
	if other != nil {
		entries = other.membership.tombstones()
		own.FirstUse = other.firstUses()
		own.Holds = other.storedHolds(own.FirstUse)
	} else if err := b.m.checkNewGroup(b.Group); err != nil {
		return err
	}

	// A member that would be refused must leave no trace, so it is tried on a group that is not kept.
	trial := newConsumerGroup(newGroup(b.m, b.Group))
	b.c = trial
	if _, err := b.nextProfile(nil); err != nil {
		return err
	}
	entries = append(entries,
		record.Group{ID: b.Group, Membership: own},
		record.GroupEpoch{Group: b.Group, Value: &record.Epoch{Number: firstEpoch}},
		record.TargetEpoch{Group: b.Group, Value: new(firstEpoch)})
	b.m.propose(entries, func(err error) {
		if err == nil {
			b.c, _ = groupAs[*consumerGroup](b.m, b.Group) // the records have made it one
			b.c.regexes = trial.regexes
			b.c.emptinessChanged()
			err = b.enrol(nil)
		}
		if err != nil {
			b.result.Err = err
		}
	})
	return nil
}

// enrol stores what is new about the member.
// was is nil for a newcomer, and has another id for a static member's successor.
func (b *consumerHeartbeat) enrol(was *consumer) error {
	c := b.c
	profile, err := b.nextProfile(was)
	if err != nil {
		return err
	}
	if was != nil && was.id == b.MemberID {
		c.renew(was) // even if the log refuses what follows
	}
	resubscribes := was != nil && !sameSubscription(was.profile, profile)
	entries := b.memberRecords(was, profile)
	if was == nil || resubscribes {
		entries = append(entries, c.nextEpoch())
	}
	wasEmpty := c.isEmpty()
	b.write(entries, func() {
		mb := c.consumers[b.MemberID]
		if mb != was {
			c.renew(mb)
			c.notify("member joined", mb.id)
		}
		if wasEmpty {
			c.emptinessChanged()
		}
		if resubscribes {
			c.assignAt = time.Time{} // or it could be granted a topic that it no longer reads
		}
		b.survey()
	})
	return nil
}

func (b *consumerHeartbeat) memberRecords(was *consumer, profile *record.MemberMetadata) []record.Entry {
	key := b.c.key(b.MemberID)
	var entries []record.Entry
	target, progress := &assignor.Assignment{}, &record.CurrentAssignment{}
	switch {
	case was == nil:
	case was.id != b.MemberID:
		entries = b.c.memberTombstones(was)
		target = was.target
		progress.Assigned = was.progress.Assigned
	case reflect.DeepEqual(was.profile, profile):
		return nil
	default:
		return []record.Entry{record.MemberProfile{MemberKey: key, Value: profile}}
	}
	return append(entries,
		record.MemberProfile{MemberKey: key, Value: profile},
		record.MemberTarget{MemberKey: key, Value: target},
		record.MemberProgress{MemberKey: key, Value: progress})
}

// nextProfile returns the member's profile with the request's changes, if the group has room for that.
func (b *consumerHeartbeat) nextProfile(was *consumer) (*record.MemberMetadata, error) {
	var next record.MemberMetadata
	cost := 0
	if was != nil {
		next, cost = *was.profile, consumerCost(was.id, was.profile)
	} else if limit := b.m.env.Config.Consumer.MaxSize; len(b.c.consumers) >= limit {
		return nil, kafka.Errorf(kerr.GroupMaxSizeReached,
			"the group is at its limit, group.consumer.max.size=%d; stop a member or raise that", limit)
	}
	if b.Generation == JoinEpoch { // a join says everything
		next = record.MemberMetadata{InstanceID: next.InstanceID}
	}
	next.ClientID, next.ClientHost = b.ClientID, b.ClientHost
	override(&next.InstanceID, b.InstanceID)
	override(&next.Rack, b.Rack)
	override(&next.RebalanceTimeout, b.RebalanceTimeout)
	override(&next.Regex, b.Regex)
	override(&next.Assignor, b.Assignor)
	if b.Topics != nil {
		next.Topics = slices.Compact(slices.Sorted(slices.Values(b.Topics)))
	}
	var err error
	next.Denied, err = b.c.denied(next.Regex, b.MayRead)
	if err != nil {
		return nil, err
	}
	if problem := b.c.lackOfRoom(consumerCost(b.MemberID, &next) - cost); problem != "" {
		return nil, kafka.Errorf(kerr.GroupMaxSizeReached, "%s", problem)
	}
	if b.m.assignedBytes > maxMachineAssignedBytes && b.c.takesUpTopics(was, &next) {
		return nil, kafka.Errorf(kerr.GroupMaxSizeReached,
			"the assignments of all groups on this partition of %s take more than %d MiB; stop unused consumers",
			kafka.OffsetsTopic, maxMachineAssignedBytes>>20)
	}
	return &next, nil
}

// takesUpTopics reports whether a member has changed its subscription to one with a topic that the group does not read.
func (c *consumerGroup) takesUpTopics(was *consumer, next *record.MemberMetadata) bool {
	if was != nil && slices.Equal(was.profile.Topics, next.Topics) && was.profile.Regex == next.Regex {
		return false
	}
	return slices.ContainsFunc(c.subscription(next), func(name string) bool {
		_, read := c.subscribed[name]
		return !read
	})
}

func override[Value any](field, update *Value) {
	if update != nil {
		*field = *update
	}
}

func sameSubscription(a, b *record.MemberMetadata) bool {
	return slices.Equal(a.Topics, b.Topics) && a.Regex == b.Regex && slices.Equal(a.Denied, b.Denied) &&
		a.Assignor == b.Assignor
}
