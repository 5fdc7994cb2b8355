package controller

import (
	"context"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
)

// Reassignment asks for a partition to have other replicas.
type Reassignment struct {
	kafka.TopicPartition
	Replicas []kafka.NodeID // the preferred leader first; nil cancels the reassignment in progress
}

// Reassign starts, replaces or cancels reassignments. It answers for each in
// turn; the last error is for the request as a whole.
func (c *Controller) Reassign(
	ctx context.Context, requests []Reassignment, allowFactorChange bool,
) (outcomes []error, err error) {
	err = c.commit(ctx, false, func(d *decision) error {
		outcomes = d.reassign(requests, allowFactorChange)
		return nil
	})
	return outcomes, err
}

func (d *decision) reassign(requests []Reassignment, allowFactorChange bool) []error {
	names := make([]kafka.TopicPartition, len(requests))
	for i, request := range requests {
		names[i] = request.TopicPartition
	}
	accepted := 0
	outcomes := d.editEach(names, func(i int, p *partitionBuilder) (err error) {
		if requests[i].Replicas == nil {
			err = d.cancelReassignment(p)
		} else {
			err = d.checkTarget(p, requests[i].Replicas, allowFactorChange)
			if err == nil {
				p.retarget(requests[i].Replicas)
			}
		}
		if err == nil {
			accepted++
		}
		return err
	})
	d.note(slog.LevelInfo, "changed the assignment of replicas", slog.Int("partitions", accepted))
	return outcomes
}

func (d *decision) checkTarget(p *partitionBuilder, target []kafka.NodeID, allowFactorChange bool) error {
	if err := d.checkReplicas(target); err != nil {
		return err
	}
	if factor := len(p.target()); !allowFactorChange && len(target) != factor {
		return kafka.Errorf(kerr.InvalidReplicationFactor,
			"the replication factor would change from %d to %d, and the request does not allow that",
			factor, len(target))
	}
	return nil
}

// target returns the replicas that the partition has once its reassignment, if any, is complete.
func (p *partitionBuilder) target() []kafka.NodeID { return without(p.Replicas, p.Removing...) }

// retarget keeps the partition's own replicas until completeReassignment lets
// them go. Of those that an earlier reassignment was adding and this one does
// not want, it keeps the ones that have caught up: they may be the only
// completeReplicas ones. Those are both added and removed, so a cancellation drops them too.
func (p *partitionBuilder) retarget(target []kafka.NodeID) {
	own := without(p.Replicas, p.Adding...)
	needed := p.Replicas // without a complete one, any may turn out to have the longest log
	if complete := p.completeReplicas(); len(complete) > 0 {
		needed = among(p.Replicas, with(own, complete...))
	}
	p.Removing = without(needed, target...)
	p.Replicas = with(target, p.Removing...)
	p.Adding = without(p.Replicas, own...)
}

// cancelReassignment drops the added replicas, unless only they are sure to hold every committed record.
func (d *decision) cancelReassignment(p *partitionBuilder) error {
	if !p.Reassigning() {
		return kafka.Errorf(kerr.NoReassignmentInProgress, "the partition is not being reassigned")
	}
	own := without(p.Replicas, p.Adding...)
	if holders := among(own, p.completeReplicas()); len(holders) == 0 ||
		slices.Contains(p.Adding, p.Leader) && d.bestCandidate(holders) == kafka.NoNode {
		return kafka.Errorf(kerr.InvalidReplicaAssignment,
			"no earlier replica of the partition is in sync, so cancelling could lose records; "+
				"let one catch up, or assign other replicas")
	}
	for _, id := range p.Adding {
		p.removeFromISR(id)
	}
	p.Replicas = own
	p.Adding = nil
	p.Removing = nil
	return nil
}

// completeReassignment waits until the new replicas are in sync, and those that
// stay meet both the coming minimum and, as far as they can, the present one.
// Until then the old ones may be needed, and afterwards the ELR is empty.
func (d *decision) completeReassignment(p *partitionBuilder, policy policy) {
	if !p.Reassigning() {
		return
	}
	target := p.target()
	isr, leader := among(target, p.ISR), p.Leader
	if !slices.Contains(isr, leader) {
		leader = d.bestCandidate(isr)
	}
	needed := max(policy.nextMinISR(p.MinISR, len(target), len(isr)), min(p.MinISR, len(target)))
	if leader != kafka.NoNode && len(isr) >= needed && len(without(among(target, p.Adding), isr...)) == 0 {
		p.Leader = leader
		p.Replicas = target
		p.ISR = isr
		p.Adding = nil
		p.Removing = nil
	}
}
