package controller

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
)

// The eligible leader replicas (ELR) of KIP-966 let an ISR become empty without an unclean election to follow.
// A replica moves between four states:
//
//   - In the ISR, it holds every committed record.
//   - In the ELR, it has left an ISR that is below its minimum. Nothing has been committed since, so it may be elected.
//   - In the last known ELR, it was in one of those two and then may have lost data. Unclean recovery waits for it.
//   - In none, it must catch up before it counts again.

// updateELR rests on the high watermark standing still while the ISR is below its minimum: a replica that had every
// committed record still has. At or above the minimum nobody outside the ISR can be vouched for. The leader reads the
// ISR and the minimum from one record, so this holds however late it learns of a change to either.
func (p *partitionBuilder) updateELR() {
	if len(p.ISR) >= p.MinISR {
		p.ELR, p.LastKnownELR = nil, nil
		return
	}
	//rule:kip966-dropped-stay-eligible
	p.ELR = without(p.completeReplicas(), p.ISR...)
	//rule:kip966-await-every-report
	p.LastKnownELR = without(among(p.Replicas, p.LastKnownELR), p.ISR...)
}

// completeReplicas returns the replicas that hold every committed record.
func (p *partitionBuilder) completeReplicas() []kafka.NodeID {
	return among(p.Replicas, with(p.intact, p.ISR...))
}

// removeFromISRAndELR makes a replica that may have lost data, as in an unclean shutdown, unelectable until it has
// joined the ISR again. If it was in either set, it moves to the last known ELR.
func (p *partitionBuilder) removeFromISRAndELR(node kafka.NodeID) {
	if slices.Contains(p.completeReplicas(), node) {
		p.LastKnownELR = with(p.LastKnownELR, node)
	}
	p.removeFromISR(node)
	//rule:kip966-disqualified-not-eligible
	p.intact = without(p.intact, node)
}
