package controller

import (
	"github.com/partita-log/partita/internal/cluster/metadata"
)

// enforceRules draws the consequences of the brokers' states and the topic's policy for one partition. Every change
// to a partition ends here, so each rule is stated once. It makes only clean elections.
//
// The order matters: an election needs an ISR without fenced brokers, a reassignment needs a leader to complete, the
// minimum follows the replicas that remain, and the ELR follows the minimum.
func (d *decision) enforceRules(p *partitionBuilder, policy policy) {
	d.removeInactiveFromISR(p)
	d.electLeader(p)
	d.completeReassignment(p, policy)
	p.MinISR = policy.nextMinISR(p.MinISR, len(p.Replicas)-len(p.Adding), len(p.ISR))
	p.updateELR()
}

// nextMinISR returns the MinISR that follows current. A setting holds at once, as
// far as there are replicas. The default rises only when the ISR satisfies it,
// so that more replicas never stop writes.
func (p policy) nextMinISR(current, replicas, inSync int) int {
	if p.minISR > 0 {
		return min(p.minISR, replicas)
	}
	if aim := metadata.DefaultMinISR(replicas); aim <= current || aim <= inSync {
		return aim
	}
	return current
}
