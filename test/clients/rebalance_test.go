package clients

import (
	"fmt"
	"slices"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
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
	// A member must be back within its session, however long a loaded machine takes to start it.
	session := fmt.Sprint("session.timeout.ms=", testutil.Patience.Milliseconds())
	// With a sticky strategy, a returning franz-go leader may ask for a rebalance of its own accord.
	group := newTopic(t, addr, 4).newGroup(client, append(brisk, session, "partition.assignment.strategy=range")...)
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

// testBrokerRestarts expects groups to carry on, without a rebalance, through a clean restart
// and a crash of each node. In a cluster that moves every leader and coordinator.
func testBrokerRestarts(t *testing.T, nodes int, clients []driver.Client) {
	cluster := harness.StartSubjectCluster(t, nodes, nil)
	topic := newTopic(t, cluster.Nodes[0].Addr, 4)
	var groups []*group
	for _, client := range clients {
		// The others give up their membership when they cannot reach the coordinator.
		if client.Name == "java" || client.Name == "librdkafka" {
			settings := brisk
			if client.Name == "java" {
				// Whenever no broker answers, Java forgets its metadata, and its leader then asks for a rebalance.
				settings = append(slices.Clip(brisk), "metadata.recovery.strategy=none")
			}
			group := topic.newGroup(client, settings...)
			group.start()
			group.start()
			groups = append(groups, group)
		}
	}
	for _, group := range groups {
		group.awaitStable(2)
	}
	// flow has every group read and commit more, and returns who is in which generation.
	flow := func() (membership []string) {
		topic.produce()
		for _, group := range groups {
			group.awaitEverything()
			group.awaitCommits()
			for _, member := range group.awaitStable(2).Members {
				membership = append(membership, fmt.Sprint(member.MemberID, " in generation ", group.generation()))
			}
		}
		return membership
	}

	before := flow()
	for _, node := range cluster.Nodes {
		for _, halt := range []func(){func() { testutil.Must(t, node.Stop()) }, node.Kill} {
			halt()
			testutil.Must(t, cluster.Start(t.Context()))
			if after := flow(); !slices.Equal(after, before) {
				t.Fatalf("a restart of node %d changed the members from %q to %q", node.ID, before, after)
			}
		}
	}
}
