package quorum

import (
	"slices"

	"github.com/partita-log/partita/internal/cluster/peer"
)

// memberHealth is what a leader knows of the members, by Raft id.
type memberHealth struct {
	self     uint64
	live     map[uint64]bool
	caughtUp map[uint64]bool
	address  map[uint64]string // as each last announced it
}

// WantedVoters is the largest odd number that the members allow.
func WantedVoters(members int) int { return (min(members, maxVoters) - 1) | 1 }

// nextMembership returns the leader's next step towards the membership that the cluster
// should have, or nil. No step changes more than one voter or leaves a majority
// of them silent, and none takes the leader's own vote: it hands over first.
func nextMembership(r *membership, health memberHealth) *membership {
	for _, m := range r.members {
		if address := health.address[m.raftID]; address != "" && address != m.Address {
			m.Address = address
			return r.with(m)
		}
	}
	for _, next := range steps(r, health) {
		voters := next.voters()
		live := next.filter(func(m Member) bool { return m.Voter && health.live[m.raftID] })
		if 2*len(live) > len(voters) {
			return next
		}
	}
	return nil
}

// steps lists what could be done next, best first.
func steps(r *membership, health memberHealth) (options []*membership) {
	for _, m := range r.members {
		if m.leaving && m.raftID != health.self {
			options = append(options, r.without(m, peer.Removed))
		}
	}
	wanted := WantedVoters(len(r.filter(func(m Member) bool { return !m.leaving })))
	voters := r.filter(func(m Member) bool { return m.Voter && !m.leaving })
	ready := r.filter(func(m Member) bool {
		return !m.Voter && !m.leaving && health.live[m.raftID] && health.caughtUp[m.raftID]
	})
	// An even number survives no more losses than the odd one below it, so it is only ever passed through.
	if len(voters) < wanted && len(ready) > len(voters)%2 {
		ready[0].Voter = true
		options = append(options, r.with(ready[0]))
	}
	if len(voters) > wanted {
		slices.Reverse(voters)
		for _, live := range []bool{false, true} {
			for _, m := range voters {
				m.Voter = false
				if health.live[m.raftID] == live && m.raftID != health.self {
					options = append(options, r.with(m))
				}
			}
		}
	}
	return options
}
