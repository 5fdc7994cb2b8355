package machine

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/record"
)

// checkCommitter reports whether a member, of either protocol, may commit these offsets.
func (m *Machine) checkCommitter(claim Claim, offsets []Offset) error {
	g := m.groups[claim.Group]
	if g == nil || g.consumer == nil {
		_, _, err := m.verify(claim)
		return err
	}
	mb := g.consumer.consumers[claim.MemberID]
	switch {
	case mb == nil:
		return kerr.UnknownMemberID
	case claim.Generation == mb.progress.Epoch:
		return nil
	case claim.Generation > mb.progress.Epoch:
		return kerr.StaleMemberEpoch
	}
	// A commit can cross the reply that raises the epoch. It is good if the
	// member has held each partition ever since the epoch that it claims (KIP-1251).
	for _, offset := range offsets {
		grant, held := findGrant(mb.progress.Assigned, offset.TopicID, offset.Partition)
		if !held {
			grant, held = findGrant(mb.progress.Revoked, offset.TopicID, offset.Partition)
		}
		if !held || claim.Generation < grant.Epoch {
			return kerr.StaleMemberEpoch
		}
	}
	return nil
}

// admitConsumerCommit checks an OffsetCommit, whose older versions have no code for a stale epoch.
func (c *consumerGroup) admitConsumerCommit(req CommitRequest) error {
	if c.consumers[req.MemberID] != nil && !req.KnowsMissing {
		return kerr.UnsupportedVersion
	}
	return c.m.checkCommitter(req.Claim, req.Offsets)
}

// CheckReader reports whether a member may fetch its group's offsets. Only the consumer protocol checks that.
func (m *Machine) CheckReader(groupID, memberID string, epoch record.Generation) error {
	g := m.groups[groupID]
	if g == nil || g.consumer == nil {
		return nil
	}
	switch mb := g.consumer.consumers[memberID]; {
	case mb == nil:
		return kerr.UnknownMemberID
	case epoch != mb.progress.Epoch:
		return kerr.StaleMemberEpoch
	}
	return nil
}
