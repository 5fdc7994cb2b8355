package controller

import (
	"slices"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// settle draws the consequences of the nodes' states and the topic's policy for
// one partition. Every change to a partition ends here, so each rule is stated
// once. It only makes elections that cannot lose a committed record.
func (d *decision) settle(p *draft, policy policy) {
	d.dropInactive(p)
	d.chooseLeader(p)
	d.completeReassignment(p, policy)
	p.MinISR = policy.minimum(p.MinISR, len(p.Replicas)-len(p.Adding), len(p.ISR))
	p.noteEligible()
}

// dropInactive leaves a stopping leader in place: it goes on serving until another replica can take over.
func (d *decision) dropInactive(p *draft) {
	for _, id := range p.ISR {
		if node := d.node(id); !node.Active() && (node == nil || node.Fenced || id != p.Leader) {
			p.leave(id)
		}
	}
}

func (d *decision) chooseLeader(p *draft) {
	if p.Leader == kafka.NoNode {
		d.fillVacancy(p)
		return
	}
	leader := d.node(p.Leader)
	if !leader.Stopping && !leader.Impaired {
		return
	}
	switch next := d.best(among(p.Replicas, p.ISR)); {
	case next == kafka.NoNode:
	case leader.Stopping:
		p.leave(leader.ID)
		p.Leader = next
	case !d.node(next).Impaired:
		p.Leader = next
	}
}

func (d *decision) fillVacancy(p *draft) {
	p.Leader = d.best(among(p.Replicas, p.ISR))
	if p.Leader != kafka.NoNode {
		return
	}
	candidates := p.complete()
	if len(p.Replicas) == 1 {
		candidates = p.Replicas // whatever it has lost, nobody has more
	}
	p.Leader = d.best(candidates)
	if p.Leader != kafka.NoNode {
		p.ISR = []kafka.NodeID{p.Leader}
	}
}

// best returns the first active candidate, passing over impaired ones if it can, or kafka.NoNode.
func (d *decision) best(candidates []kafka.NodeID) kafka.NodeID {
	best := kafka.NoNode
	for _, id := range candidates {
		switch node := d.node(id); {
		case node == nil:
		//rule:kip841-inactive-not-elected
		case !node.Active():
		case !node.Impaired:
			return id
		case best == kafka.NoNode:
			best = id
		}
	}
	return best
}

// completeReassignment waits until the new replicas are in sync, and those that
// stay meet both the coming minimum and, as far as they can, the present one.
// Until then the old ones may be needed, and afterwards nobody is left eligible.
func (d *decision) completeReassignment(p *draft, policy policy) {
	if !p.Reassigning() {
		return
	}
	target := p.target()
	isr, leader := among(target, p.ISR), p.Leader
	if !slices.Contains(isr, leader) {
		leader = d.best(isr)
	}
	needed := max(policy.minimum(p.MinISR, len(target), len(isr)), min(p.MinISR, len(target)))
	if leader != kafka.NoNode && len(isr) >= needed && len(without(among(target, p.Adding), isr...)) == 0 {
		p.Leader = leader
		p.Replicas = target
		p.ISR = isr
		p.Adding = nil
		p.Removing = nil
	}
}

// minimum returns the MinISR that follows current. A setting holds at once, as
// far as there are replicas. The default rises only when the ISR satisfies it,
// so that more replicas never stop writes.
func (p policy) minimum(current, replicas, inSync int) int {
	if p.minISR > 0 {
		return min(p.minISR, replicas)
	}
	if aim := metadata.DefaultMinISR(replicas); aim <= current || aim <= inSync {
		return aim
	}
	return current
}

// noteEligible applies KIP-966. Below the minimum the watermark stands still, so
// a replica that had every committed record still has. At or above it nobody
// outside the ISR can be vouched for. The leader reads the ISR and the minimum
// from one record, so this holds however late it learns of a change to either.
func (p *draft) noteEligible() {
	if len(p.ISR) >= p.MinISR {
		p.ELR, p.LastKnownELR = nil, nil
		return
	}
	//rule:kip966-dropped-stay-eligible
	p.ELR = without(p.complete(), p.ISR...)
	//rule:kip966-await-every-report
	p.LastKnownELR = without(among(p.Replicas, p.LastKnownELR), p.ISR...)
}
