package machine

import "github.com/partita-log/partita/internal/coordinator/group/record"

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

// DescribeGroup returns a classic group and its members. Any other is Dead.
func (m *Machine) DescribeGroup(groupID string) Description {
	c, isClassic := groupAs[*classicGroup](m, groupID)
	if !isClassic {
		return Description{Summary: Summary{ID: groupID, State: Dead}}
	}
	description := Description{Summary: c.summary()}
	for _, mb := range c.sortedMembers() {
		shown := mb.toRecord(nil, mb.assignment)
		if c.state == Stable {
			description.Protocol = c.protocol
			shown.Subscription = mb.subscription(c.protocol)
		}
		description.Members = append(description.Members, shown)
	}
	return description
}

func (c *classicGroup) summary() Summary {
	return Summary{ID: c.id, Type: Classic, State: c.state, ProtocolType: c.protocolType}
}
