package quorum

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

func (c *cluster) briefly() context.Context {
	ctx, cancel := context.WithTimeout(c.Context(), 5*time.Second)
	c.Cleanup(cancel)
	return ctx
}

func TestCommitsAndReadsWaitForNoTimer(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(4)
		began := time.Now()
		for i, m := range all {
			c.create(m, 0, fmt.Sprint(i))
			c.awaitLeader(all...)
		}
		if waited := time.Since(began); waited != 0 {
			c.Errorf("waited %v", waited)
		}
	})
}

// Two nodes may well decide the very same records, such as a block of producer ids.
func TestOneOfEqualEntriesWins(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		entry := metadata.Entry{Records: []metadata.Record{metadata.ReserveProducerIDs{End: 1000}}}
		outcomes, winners := make([]error, 9), 0
		concurrently(len(outcomes), func(i int) { outcomes[i] = all[i%3].q().Commit(c.Context(), entry) })
		for _, err := range outcomes {
			if err == nil {
				winners++
			} else if !errors.Is(err, metadata.ErrStale) {
				c.Error(err)
			}
		}
		if winners != 1 {
			c.Errorf("%d proposers were told that the block is theirs", winners)
		}
	})
}

func TestReadsShareARoundTripAndSeeEveryCommit(t *testing.T) {
	inBubble(t, func(c *cluster) {
		const delay = 40 * time.Millisecond
		all := c.found(3)
		leader := c.awaitLeader(all...)
		far := except(all, leader)[0]
		c.net.Delay(leader.host, far.host, delay)
		c.create(leader, 0, "a")
		began := time.Now()
		concurrently(2*linkQueueLength, func(int) {
			if err := far.q().ReadIndex(c.Context()); err != nil || far.q().Image().Topic("a") == nil {
				c.Errorf("a read missed the topic: %v", err)
			}
		})
		if took := time.Since(began); took > 2*delay {
			c.Errorf("the reads took %v", took)
		}
	})
}

func TestCutOffLeaderNeitherReadsNorCommits(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		old := c.awaitLeader(all...)
		c.isolate(old)
		concurrently(2, func(i int) {
			if i == 0 {
				wantCode(c.T, old.q().ReadIndex(c.briefly()), kerr.RequestTimedOut)
			} else {
				wantCode(c.T, old.q().Commit(c.briefly(), creation(old.q(), "lost", 0)), kerr.RequestTimedOut)
			}
		})
		c.create(c.awaitLeader(except(all, old)...), 0, "a")
		c.net.Heal()
		c.awaitLeader(all...)
		c.restart(all...)
		wantTopics(c.T, c.awaitLeader(all...).q(), "a")
	})
}

func TestKilledLeaderIsReplacedAtOnce(t *testing.T) {
	for _, count := range []int{3, 5} {
		inBubble(t, func(c *cluster) {
			all := c.found(count)
			for round := range 6 {
				time.Sleep(2 * time.Second)
				old := c.awaitLeader(all...)
				rest := except(all, old)
				if round%2 == 1 { // the voter that campaigns first cannot win
					c.net.Delay(old.host, rest[0].host, 10*time.Millisecond)
					c.create(old, 0, fmt.Sprint("before", round))
					c.net.Reset(old.host, rest[0].host)
				}
				c.stop(old)
				began := time.Now()
				c.create(rest[len(rest)-1], 0, fmt.Sprint("after", round))
				if took := time.Since(began); took > 200*time.Millisecond {
					c.Errorf("round %d of %d nodes: the next commit took %v", round, count, took)
				}
				c.net.Heal()
				c.start(old)
			}
		})
	}
}

func TestSlowDisksStillElect(t *testing.T) {
	for _, writeTime := range []time.Duration{20 * time.Millisecond, 400 * time.Millisecond, 1500 * time.Millisecond} {
		inBubble(t, func(c *cluster) {
			all := c.found(3)
			time.Sleep(2 * time.Second)
			old := c.awaitLeader(all...)
			rest := except(all, old)
			for _, m := range rest {
				m.writeTime.Store(int64(writeTime))
			}
			c.stop(old)
			limit := 200*time.Millisecond + 3*writeTime
			if writeTime > time.Second { // an election may time out
				limit = time.Minute
			}
			if took := c.eventually("another leads", func() bool { return agreed(rest) != nil }); took > limit {
				c.Errorf("with writes of %v that took %v", writeTime, took)
			}
		})
	}
}

func TestBusyClusterKeepsItsLeader(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		leader := c.awaitLeader(all...)
		_, term, _ := leader.q().Leader()
		for _, m := range all {
			m.writeTime.Store(int64(1900 * time.Millisecond))
			c.net.Delay(leader.host, m.host, 150*time.Millisecond)
		}
		for i := range 12 {
			c.net.Reset(leader.host, all[i%3].host)
			c.create(all[i%3], 0, fmt.Sprint(i))
		}
		c.restart(except(all, leader)[0])
		time.Sleep(10 * time.Second)
		if _, now, _ := c.awaitLeader(all...).q().Leader(); now != term {
			c.Errorf("the term went from %d to %d", term, now)
		}
	})
}

func TestHandOver(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		old := c.awaitLeader(all...)
		rest := except(all, old)
		c.stop(rest[0])
		began, changed := time.Now(), old.q().LeaderChanged()
		c.must(rest[1].q().TransferLeadership(c.Context())) // which has nothing to hand over
		c.must(old.q().TransferLeadership(c.Context()))
		<-changed
		if leader, _, _ := old.q().Leader(); leader != rest[1].node || time.Since(began) > 100*time.Millisecond {
			c.Errorf("node %d leads after %v", leader, time.Since(began))
		}
		c.must(c.found(2)[0].q().TransferLeadership(c.Context())) // which has nobody to hand over to
	})
}

func TestHandOverPassesByAVoterThatDiesMeanwhile(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		old := c.awaitLeader(all...)
		rest := except(all, old)
		time.Sleep(5 * time.Second)
		c.net.Delay(old.host, rest[0].host, 20*time.Millisecond) // so that the first choice dies before it is asked
		began, handedOver := time.Now(), make(chan error)
		go func() { handedOver <- old.q().TransferLeadership(c.Context()) }()
		time.Sleep(time.Millisecond)
		c.stop(rest[0])
		c.must(<-handedOver)
		if leader, _, _ := old.q().Leader(); leader != rest[1].node || time.Since(began) > 200*time.Millisecond {
			c.Errorf("node %d leads after %v", leader, time.Since(began))
		}
	})
}

func TestLeaderWithABadDiskHandsOver(t *testing.T) {
	for name, setBad := range map[string]func(m *machine, bad int64){
		"hung": func(m *machine, bad int64) { m.writeTime.Store(bad * int64(time.Hour)) },
		"full": func(m *machine, bad int64) { m.fs.SetFree(bad - 1) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(c *cluster) {
				all := c.found(3)
				old := c.awaitLeader(all...)
				rest := except(all, old)
				setBad(old, 1)
				c.create(rest[0], 0, "a")
				if took := c.eventually("another leads", func() bool { return agreed(rest) != nil }); took > 3*
					time.Second {
					c.Errorf("that took %v", took)
				}
				time.Sleep(15 * time.Second)
				c.create(c.awaitLeader(rest...), 0, "b")
				setBad(old, 0)
				wantTopics(c.T, c.awaitLeader(all...).q(), "a b")
			})
		})
	}
}

func TestOnlyAFollowerFarBehindNeedsASnapshot(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		leader := c.awaitLeader(all...)
		slow, topics := except(all, leader)[0], 0
		missWhileAway := func(entries int) (snapshots int32) {
			c.stop(slow)
			for range entries {
				topics++
				c.create(leader, minSnapshotGapBytes/4, fmt.Sprint(topics))
			}
			time.Sleep(time.Second) // until the leader has given up the messages that it queued
			c.start(slow)
			c.awaitLeader(all...)
			return slow.process.diffs.Load()
		}
		for range 4 { // across three compactions
			if missWhileAway(3) != 0 {
				c.Fatal("a snapshot was sent for three entries")
			}
		}
		if missWhileAway(12) != 1 {
			c.Fatal("no snapshot was sent for entries that are gone")
		}
		c.stop(leader)
		c.restart(slow)
		c.create(c.awaitLeader(except(all, leader)...), 0, "last")
	})
}

func TestStatusComesFromTheLeader(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(4)
		leader := c.awaitLeader(all...)
		down := except(all, leader)[0]
		time.Sleep(time.Second)
		c.stop(down)
		stopped := kafka.TimestampOf(time.Now())
		time.Sleep(15 * time.Second)
		c.create(leader, 0, "a")
		c.awaitLeader(except(all, down)...)
		status, err := all[3].q().Status(c.Context())
		c.must(err)
		if status.Leader != leader.node || status.Committed != leader.q().Image().Index() || len(status.Members) != 4 {
			c.Fatalf("got %+v", status)
		}
		for i, p := range status.Members {
			if up := all[i] != down; p.Address != all[i].address() || p.Voter != (i < 3) ||
				(p.Stored == status.Committed) != up || (p.Heard > stopped) != up || p.CaughtUp != p.Heard {
				c.Errorf("got %+v", p)
			}
		}
	})
}

func TestNodeOfALaterReleaseTakesPart(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.founders(3)
		newer := all[0]
		newer.level++
		c.start(all...)
		c.create(c.awaitLeader(all...), 0, "a")

		transport := newer.process.transport
		conn, err := transport.Dial(c.Context(), 1, peer.Raft)
		c.must(err)
		defer conn.Close()
		c.must(conn.Send([]byte{200, 1, 2, 3}))
		_, err = conn.Exchange(c.Context(), message{kind: kindPing}.encode())
		c.must(err) // so the unknown message was skipped
		if r := newer.q().askNode(c.Context(), 1, 200, nil); r.kind != replyUnknown {
			c.Errorf("an unknown request got %+v", r)
		}
		for range all {
			c.must(c.awaitLeader(all...).q().TransferLeadership(c.Context()))
		}
		c.create(newer, 0, "b")
		wantTopics(c.T, c.awaitLeader(all...).q(), "a b")
	})
}

func TestForwardedEntryThatCannotApplyIsDropped(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		leader := c.awaitLeader(all...)
		c.create(leader, 0, "a")
		conn, err := except(all, leader)[0].process.transport.Dial(c.Context(), leader.node, peer.Raft)
		c.must(err)
		defer conn.Close()
		for _, proposal := range [][]byte{
			nil, []byte("not an entry at all"), encodeProposal(1, creation(leader.q(), "a", 0)),
		} {
			c.must(conn.Send(message{kind: kindProposal, proposal: proposal}.encode()))
		}
		_, err = conn.Exchange(c.Context(), message{kind: kindPing}.encode())
		c.must(err)
		if _, err := conn.Exchange(c.Context(),
			message{kind: kindRaft, raft: &raftpb.Message{Type: raftpb.MsgProp.Enum()}}.encode()); err == nil {
			c.Error("a malformed message was answered")
		}
		c.create(leader, 0, "b")
		wantTopics(c.T, c.awaitLeader(all...).q(), "a b")
	})
}
