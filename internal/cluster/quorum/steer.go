package quorum

import (
	"slices"

	"github.com/partita-log/partita/internal/cluster/peer"
)

// outlook is what a leader knows of the members, by Raft id.
type outlook struct {
	self     uint64
	live     map[uint64]bool
	caughtUp map[uint64]bool
	address  map[uint64]string // as each last announced it
}

// WantedVoters is the largest odd number that the members allow.
func WantedVoters(members int) int { return (min(members, maxVoters) - 1) | 1 }

// nextRoster returns the leader's next step towards the roster that the cluster
// should have, or nil. No step changes more than one voter or leaves a majority
// of them silent, and none takes the leader's own vote: it hands over first.
func nextRoster(r *roster, o outlook) *roster {
	for _, m := range r.members {
		if address := o.address[m.raftID]; address != "" && address != m.Address {
			m.Address = address
			return r.with(m)
		}
	}
	for _, next := range steps(r, o) {
		voters := next.voters()
		live := next.filter(func(m Member) bool { return m.Voter && o.live[m.raftID] })
		if 2*len(live) > len(voters) {
			return next
		}
	}
	return nil
}

// steps lists what could be done next, best first.
func steps(r *roster, o outlook) (options []*roster) {
	for _, m := range r.members {
		if m.leaving && m.raftID != o.self {
			options = append(options, r.without(m, peer.Removed))
		}
	}
	wanted := WantedVoters(len(r.filter(func(m Member) bool { return !m.leaving })))
	voters := r.filter(func(m Member) bool { return m.Voter && !m.leaving })
	ready := r.filter(func(m Member) bool { return !m.Voter && !m.leaving && o.live[m.raftID] && o.caughtUp[m.raftID] })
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
				if o.live[m.raftID] == live && m.raftID != o.self {
					options = append(options, r.with(m))
				}
			}
		}
	}
	return options
}
