package quorum

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/kafka"
)

func TestReconfigurationIsSafeAndEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := &membership{}
		o := memberHealth{self: 1, live: map[uint64]bool{}, caughtUp: map[uint64]bool{}}
		healthy := rapid.Bool().Draw(t, "healthy")
		for id := range rapid.Uint64Range(1, 8).Draw(t, "members") {
			leader := id == 0
			r = r.with(Member{
				Node: kafka.NodeID(id), raftID: id + 1,
				Voter:   leader || id < maxVoters && rapid.Bool().Draw(t, "voter"),
				leaving: !leader && rapid.Bool().Draw(t, "leaving"),
			})
			o.live[id+1] = leader || healthy || rapid.Bool().Draw(t, "live")
			o.caughtUp[id+1] = healthy || rapid.Bool().Draw(t, "caught up")
		}
		for taken := 0; nextMembership(r, o) != nil; taken++ {
			next := nextMembership(r, o)
			self, _ := next.byRaftID(o.self)
			live := next.filter(func(m Member) bool { return m.Voter && o.live[m.raftID] })
			if taken > 20 || len(r.changesTo(next)) != 1 || !self.Voter || 2*len(live) <= len(next.voters()) {
				t.Fatalf("step %d leads from %+v to %+v", taken, r.members, next.members)
			}
			r = next
		}
		if _, left := r.find(func(m Member) bool { return m.leaving }); healthy &&
			(left || len(r.voters()) != WantedVoters(len(r.members))) {
			t.Fatalf("it ended at %+v", r.members)
		}
	})
}
