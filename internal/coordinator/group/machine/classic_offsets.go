package machine

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// validateOffsetCommit also counts a member's OffsetCommit as a heartbeat.
func (c *classicGroup) validateOffsetCommit(req CommitRequest) error {
	if req.needsNoMember(c) {
		return nil
	}
	mb, err := c.validateMember(req.Claim)
	switch {
	case err != nil:
		return err
	case req.Txn != nil: // good even during a rebalance: RequireStable holds the next owner back (KIP-447)
		return nil
	case c.state == CompletingRebalance:
		// In PreparingRebalance, members commit what they are about to give up. In
		// CompletingRebalance, they know the generation but not yet what they own in it.
		return kerr.RebalanceInProgress
	}
	c.renewSession(mb)
	return nil
}

func (c *classicGroup) validateOffsetFetch(string, record.Epoch) error { return nil }

// validateOffsetDelete refuses while there are members whose subscriptions cannot be read.
func (c *classicGroup) validateOffsetDelete() error {
	if c.state != Empty && c.protocolType != consumerProtocolType {
		return kerr.NonEmptyGroup
	}
	return nil
}

func (c *classicGroup) emptySince() (kafka.Timestamp, bool) {
	return c.since, c.state == Empty && c.protocolType != ""
}
