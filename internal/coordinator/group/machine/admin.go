package machine

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// Summary is a group as ListGroups shows it.
type Summary struct {
	ID           string
	Type         Type
	State        State
	ProtocolType string
}

// Description is a group as DescribeGroups shows it. The protocol and subscriptions
// are there only while the group is stable. During a rebalance, the assignments are the previous ones.
type Description struct {
	Summary
	Protocol string
	Members  []record.Member
}

// Size is about how many bytes the description takes in a reply.
func (d Description) Size() int {
	size := len(d.ProtocolType) + len(d.Protocol)
	for _, member := range d.Members {
		size += len(member.ID) + len(member.ClientID) + len(member.ClientHost) + len(member.Subscription) +
			len(member.Assignment)
		if member.InstanceID != nil {
			size += len(*member.InstanceID)
		}
	}
	return size
}

// List returns every group, in no particular order.
func (m *Machine) List() []Summary {
	summaries := make([]Summary, 0, len(m.groups))
	for _, g := range m.groups {
		summaries = append(summaries, g.summary())
	}
	return summaries
}

func (g *group) summary() Summary {
	if g.consumer != nil {
		return Summary{ID: g.id, Type: Consumer, State: g.consumer.shownState(), ProtocolType: g.protocolType}
	}
	return Summary{ID: g.id, Type: Classic, State: g.state, ProtocolType: g.protocolType}
}

// Describe returns a classic group and its members. Any other is Dead.
func (m *Machine) Describe(groupID string) Description {
	g := m.groups[groupID]
	if g == nil || g.consumer != nil {
		return Description{Summary: Summary{ID: groupID, State: Dead}}
	}
	description := Description{Summary: g.summary()}
	for _, mb := range g.roster() {
		shown := mb.toRecord(nil, mb.assignment)
		if g.state == Stable {
			description.Protocol = g.protocol
			shown.Subscription = mb.metadata(g.protocol)
		}
		description.Members = append(description.Members, shown)
	}
	return description
}

// Delete removes an empty group and its offsets. The group's own record goes
// last, so an attempt that fails part-way can be repeated.
func (m *Machine) Delete(env Env, groupID string) (Effects, error) {
	m.begin(env)
	g := m.groups[groupID]
	switch {
	case g == nil:
		return m.end(), kerr.GroupIDNotFound
	case g.state != Empty:
		return m.end(), kerr.NonEmptyGroup
	}
	g.removePositions(g.allPartitions(), func(err error) {
		if err == nil {
			g.discard("it was deleted")
		}
	})
	return m.end(), nil
}

// DeleteOffsets removes positions in topics that no member reads, and returns
// an outcome for each partition or an error for all.
func (m *Machine) DeleteOffsets(env Env, groupID string, partitions []kafka.TopicPartition) ([]error, Effects, error) {
	m.begin(env)
	g := m.groups[groupID]
	switch {
	case g == nil:
		return nil, m.end(), kerr.GroupIDNotFound
	case g.state != Empty && g.protocolType != consumerProtocolType:
		return nil, m.end(), kerr.NonEmptyGroup
	}
	outcomes := make([]error, len(partitions))
	var doomed []kafka.TopicPartition
	seen := make(map[kafka.TopicPartition]bool)
	for i, tp := range partitions {
		if g.mayRead(tp.Topic) {
			outcomes[i] = kerr.GroupSubscribedToTopic
		} else if _, has := g.positions[tp]; (has || g.isUnsettled(tp)) && !seen[tp] {
			doomed, seen[tp] = append(doomed, tp), true
		}
	}
	g.checkExpirySoon()
	g.removePositions(doomed, func(error) {}) // the caller reports a refusal
	return outcomes, m.end(), nil
}
