package quorum

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
)

func TestFoundingChoosesAnOddNumberOfVoters(t *testing.T) {
	for count, want := range map[int]string{
		2: "[0 1] of which [0] vote",
		3: "[0 1 2] of which [0 1 2] vote",
		4: "[0 1 2 3] of which [0 1 2] vote",
		7: "[0 1 2 3 4 5 6] of which [0 1 2 3 4] vote",
	} {
		inBubble(t, func(c *cluster) {
			began := time.Now()
			all := c.found(count)
			if took := time.Since(began); took > 300*time.Millisecond {
				c.Errorf("founding %d nodes took %v", count, took)
			}
			c.create(all[count-1], 0, "a")
			c.wantMembership(c.awaitLeader(all...), want)
		})
	}
}

func TestFoundingWaitsForEveryPeer(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.founders(3)
		c.start(all[:2]...)
		time.Sleep(15 * time.Second)
		if all[0].q() != nil || all[1].q() != nil {
			c.Fatal("two of three founders made a cluster")
		}
		c.start(all[2])
		c.awaitLeader(all...)
	})
}

func TestFoundersMustHaveOneList(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.founders(3)
		all[0].peers = maps.Clone(all[0].peers)
		delete(all[0].peers, 2)
		c.start(all[1:]...)
		time.Sleep(time.Second)
		c.start(all[0])
		c.wantExit(all[0],
			`node 1 at "b1:9093" was given the peers "0@a0:9093,1@b1:9093,2@c2:9093", `+
				`but this node "0@a0:9093,1@b1:9093"`)
	})
}

func TestFoundingSurvivesCrashes(t *testing.T) {
	for seed := range uint64(15) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inBubble(t, func(c *cluster) {
				rng, all := rand.New(rand.NewPCG(seed, 0)), c.founders(3)
				for range 8 {
					m := all[rng.IntN(len(all))]
					c.stop(m)
					m.fs = m.fs.Crash(rng)
					m.fs.StopAfter(1 + rng.IntN(8))
					c.start(m)
					time.Sleep(time.Duration(rng.IntN(40)) * time.Millisecond)
				}
				c.restart(all...)
				c.create(c.awaitLeader(all...), 0, "a")
			})
		})
	}
}

func TestEmptyDirectoryAloneIsRefused(t *testing.T) {
	inBubble(t, func(c *cluster) {
		for _, m := range []*machine{c.machine(1), c.founders(1)[0]} {
			c.start(m)
			c.wantExit(m, "needs other nodes")
		}
	})
}

// alone returns a stopped single node that has a topic.
func (c *cluster) alone(m *machine, topic string) *machine {
	m.portless = true
	c.start(m)
	c.create(c.awaitLeader(m), 0, topic)
	c.stop(m)
	m.portless = false
	return m
}

func TestSingleNodeGrowsByJoins(t *testing.T) {
	inBubble(t, func(c *cluster) {
		first := c.alone(c.machine(1), "kept")
		c.start(first)
		all := []*machine{first}
		for _, want := range []string{
			"[1 2] of which [1] vote", "[1 2 3] of which [1 2 3] vote", "[1 2 3 4] of which [1 2 3] vote",
			"[1 2 3 4 5] of which [1 2 3 4 5] vote", "[1 2 3 4 5 6] of which [1 2 3 4 5] vote",
		} {
			all = append(all, c.joiner(kafka.NodeID(len(all)+1), all[len(all)-1]))
			c.wantMembership(c.awaitLeader(all...), want)
		}
		c.stop(first)
		wantTopics(c.T, c.awaitLeader(all[1:]...).q(), "kept")

		first.portless = true
		c.start(first)
		c.wantExit(first, "member of a cluster of 6 nodes, but has no cluster port")
	})
}

func TestPeersJoinTheOneThatHasData(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.founders(3)
		c.alone(all[1], "kept")
		c.start(all...)
		wantTopics(c.T, c.awaitLeader(all...).q(), "kept")
	})
}

func TestLearnerThatIsBehindIsNotPromoted(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(2)
		all[1].writeTime.Store(int64(time.Hour))
		all = append(all, c.joiner(2, all[0]))
		time.Sleep(10 * time.Second)
		c.wantMembership(all[0], "[0 1 2] of which [0] vote")
		all[1].writeTime.Store(0)
		c.wantMembership(all[0], "[0 1 2] of which [0 1 2] vote")
	})
}

func TestAddressesChange(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		wantRecorded := func() {
			c.eventually("the addresses are recorded", func() bool {
				v := c.awaitLeader(all...).q().view.Get()
				return slices.EqualFunc(v.membership.members, all, func(member Member, m *machine) bool {
					return member.Address == m.address()
				})
			})
		}
		// One moves, and its old address goes dark. The others' --peers still name that one.
		c.isolate(all[2])
		c.stop(all[2])
		all[2].host, all[2].peers = "moved", nil
		c.start(all[2])
		wantRecorded()

		c.stop(all...)
		for _, m := range all {
			m.host += "-again"
		}
		introduce(all...)
		c.start(all...)
		wantRecorded()
	})
}

func TestNodeOfAnotherClusterExits(t *testing.T) {
	const want = "this node's data directory belongs to cluster"
	inBubble(t, func(c *cluster) {
		all, foreign := c.found(3), c.found(3)
		c.stop(foreign...)

		c.stop(all[2])
		all[2].fs, all[2].raftID = foreign[2].fs, foreign[2].raftID
		c.start(all[2])
		c.wantExit(all[2], want)

		// It is told even if the cluster comes up later, and the cluster does not give way to it.
		c.stop(all...)
		stray := c.alone(c.machine(7), "other")
		stray.join = []string{all[0].address()}
		c.start(stray, all[2])
		time.Sleep(5 * time.Second)
		c.start(all[:2]...)
		c.wantExit(stray, want)
		c.wantExit(all[2], want)
		c.awaitLeader(all[:2]...)
	})
}

func TestEmptyDirectoryBetweenTwoClustersExits(t *testing.T) {
	inBubble(t, func(c *cluster) {
		m := c.machine(9)
		m.join = []string{c.found(2)[0].address(), c.found(2)[0].address()}
		c.start(m)
		c.wantExit(m, "belong to two clusters")
	})
}

func TestDuplicateNodeIDExits(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		for i, holder := range all {
			c.wantExit(c.joiner(holder.node, all[(i+1)%3]),
				fmt.Sprintf("node id %d is in use by the running node at %q", holder.node, holder.address()))
		}
		twin := c.machine(1)
		twin.raftID = all[1].raftID
		c.copyTable(all[1], twin)
		c.start(twin)
		c.wantExit(twin, "whose data directory is a copy of this one")
		c.awaitLeader(all...)
	})
}

func TestOneOfTwoJoinersWithOneIDStays(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		time.Sleep(15 * time.Second)
		a, b := c.joiner(5, all[0]), c.joiner(5, all[1])
		c.eventually("one exits", func() bool { return a.exited() || b.exited() })
		if b.exited() {
			a, b = b, a
		}
		c.wantExit(a, "node id 5 is in use")
		c.awaitLeader(append(all, b)...)
	})
}

func TestMemberOutlivesTheAddressItJoinedThrough(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		late := c.joiner(3, all[0])
		c.awaitLeader(append(all, late)...)
		c.stop(all[0])
		c.restart(late)
		stranger := c.alone(c.machine(9), "other")
		stranger.host = all[0].host
		time.Sleep(5 * time.Second)
		c.start(stranger)
		time.Sleep(15 * time.Second)
		c.awaitLeader(all[1], all[2], late)
	})
}

func (c *cluster) copyTable(from, to *machine) {
	table, err := from.fs.OpenTable(tableName)
	c.must(err)
	update(c.T, to.fs, func(w disk.Writer) error {
		return table.View(func(r disk.Reader) error { return r.Scan(nil, w.Put) })
	})
}

func TestWipedSuccessorReplacesItsPredecessor(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		c.create(all[0], 0, "kept")
		for _, m := range all { // the first founder too, which must not found again
			c.stop(m)
			old := c.machine(m.node)
			old.fs, old.raftID = m.fs, m.raftID
			m.wipe()
			c.start(m)
			wantTopics(c.T, c.awaitLeader(all...).q(), "kept")
			c.start(old)
			c.wantExit(old, fmt.Sprint("another data directory has taken over node id ", m.node))
		}
	})
}

// Were the successor to vote in its predecessor's place, it would elect the member that lacks the topic.
func TestWipedSuccessorDoesNotVote(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		c.stop(all[2])
		c.create(c.awaitLeader(all[:2]...), 0, "kept")
		c.stop(all...)
		all[1].wipe()
		c.start(all[1:]...)
		time.Sleep(15 * time.Second)
		if _, _, ok := all[2].q().Leader(); ok || all[1].q() != nil {
			c.Fatalf("a minority went on:\n%s", c.describe())
		}
		c.start(all[0])
		wantTopics(c.T, c.awaitLeader(all...).q(), "kept")
	})
}

func TestOldCopyOfADirectoryIsTurnedAway(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		m, backup := except(all, c.awaitLeader(all...))[0], c.machine(9)
		c.copyTable(m, backup)
		c.create(m, 0, "a", "b")
		c.awaitLeader(all...)
		c.stop(m)
		m.fs = backup.fs
		c.start(m)
		c.wantExit(m, "has lost metadata that it once confirmed")
		m.rejoin = true
		c.start(m)
		wantTopics(c.T, c.awaitLeader(all...).q(), "a b")
	})
}

func TestMembersAreRemovedDownToTheLast(t *testing.T) {
	inBubble(t, func(c *cluster) {
		left := c.found(6)
		for len(left) > 1 {
			leader := c.awaitLeader(left...)
			left = except(left, leader)
			c.must(left[0].q().RemoveMember(c.Context(), leader.node))
			c.wantExit(leader, "this node was removed from the cluster")
			if members, _ := c.awaitLeader(left...).q().Members(); len(members) != len(left) {
				c.Fatalf("the members are %v after the removal of %d", members, leader.node)
			}
		}
		c.must(left[0].q().RemoveMember(c.Context(), 77))
		wantCode(c.T, left[0].q().RemoveMember(c.Context(), left[0].node), kerr.InvalidRequest)
		left[0].portless = true
		c.restart(left[0])
		c.create(c.awaitLeader(left...), 0, "a")
	})
}

func TestRemovalBesideADeadVoterKeepsAMajority(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		c.stop(all[0])
		c.must(all[1].q().RemoveMember(c.Context(), 1))
		c.wantExit(all[1], "removed")
		c.wantMembership(all[2], "[0 2] of which [2] vote")
		c.must(all[2].q().RemoveMember(c.Context(), 0))
		c.start(all[0])
		c.wantExit(all[0], "this node was removed from the cluster, says node 2")
	})
}
