package clients

import (
	"testing"

	"github.com/partita-log/partita/test/internal/driver"
	"github.com/partita-log/partita/test/internal/harness"
)

// brisk shortens the waits for a member to notice a rebalance and to commit.
var brisk = []string{"heartbeat.interval.ms=200", "auto.commit.interval.ms=200"}

// testRebalances grows a group past its topic's partitions and shrinks it again. Each
// record is read exactly once, so every new owner started at its predecessor's commit.
func testRebalances(t *testing.T, addr string, client driver.Client, strategy string) {
	const partitions = 2
	topic := newTopic(t, addr, partitions)
	group := topic.newGroup(client, append(brisk, "partition.assignment.strategy="+strategy)...)
	var members []*driver.Member
	flow := func() {
		if protocol := group.awaitStable(len(members)).Protocol; protocol != strategy {
			t.Errorf("the group uses %q, want %q", protocol, strategy)
		}
		group.produceAndCatchUp()
	}
	for range partitions + 1 {
		members = append(members, group.start())
		flow()
	}
	for range partitions {
		members[0].Stop() // the leader
		members = members[1:]
		flow()
	}
}

// testStaticMembers replaces the follower and then the leader, and expects no rebalance.
func testStaticMembers(t *testing.T, addr string, client driver.Client) {
	group := newTopic(t, addr, 4).newGroup(client, brisk...)
	instances := []string{"group.instance.id=leader", "group.instance.id=follower"}
	var members []*driver.Member
	for _, instance := range instances {
		members = append(members, group.start(instance))
		group.awaitStable(len(members))
	}
	group.produceAndCatchUp()
	generation := group.generation()

	for _, i := range []int{1, 0} {
		members[i].Kill()
		group.start(instances[i])
		group.produceAndCatchUp()
		if got := group.generation(); got != generation {
			t.Fatalf("the return of %s moved the generation from %d to %d", instances[i], generation, got)
		}
	}
}

// testBrokerRestarts expects groups to carry on, without a rebalance, through a clean restart and a crash.
func testBrokerRestarts(t *testing.T, clients []driver.Client) {
	b := harness.StartSubject(t, nil)
	topic := newTopic(t, b.Addr, 4)
	generations := map[*group]int32{}
	for _, client := range clients {
		group := topic.newGroup(client, brisk...)
		group.start()
		group.start()
		generations[group] = 0
	}
	for group := range generations {
		group.awaitStable(2)
	}
	flow := func() {
		topic.produce()
		for group := range generations {
			group.awaitEverything()
			group.awaitCommits()
		}
	}
	flow()
	for group := range generations {
		generations[group] = group.generation()
	}

	for _, halt := range []func(){func() { harness.Must(t, b.Stop()) }, b.Kill} {
		halt()
		harness.Must(t, b.Start(t.Context()))
		flow()
		for group, want := range generations {
			if got := group.generation(); got != want {
				t.Fatalf("a restart moved the generation of %s from %d to %d", group.name, want, got)
			}
		}
	}
}
