package tools

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

func TestKafkaToolsOnThreeNodes(t *testing.T) {
	// Leaders stay where a test leaves them.
	cluster := harness.StartSubjectCluster(t, 3, harness.Settings{"auto.leader.rebalance.enable": "false"})
	addr := cluster.Node(1).Addr
	pool := harness.NewPool(t, 2)
	pool.Run("reassign-partitions and log-dirs", func(t *testing.T) { testReassignment(shell{t, addr}) })
	pool.Run("preferred election", func(t *testing.T) { testPreferredElection(shell{t, addr}) })
	pool.Run("cluster", func(t *testing.T) { testClusterTool(shell{t, addr}, cluster) })
	pool.Run("metadata-quorum", func(t *testing.T) { testMetadataQuorum(shell{t, addr}, cluster) })
	pool.Wait()
	// These come last, because they lose node 2 for good.
	if t.Run("unclean election", func(t *testing.T) { testUncleanElection(shell{t, addr}, cluster) }) {
		t.Run("unregister", func(t *testing.T) { testUnregister(shell{t, addr}) })
	}
}

func testReassignment(sh shell) {
	sh.createOn("moved", 1, 2)
	// A throttle may let the first megabyte pass. The rest would take an hour.
	values := sh.fill("moved", 8<<20)
	out := sh.run(broker.ReassignPartitions, "--generate --broker-list 2,3 --topics-to-move-json-file",
		sh.file(`{"version":1,"topics":[{"topic":"moved"}]}`))
	sh.expect(out, `^Current partition replica assignment\n.*"topic":"moved","partition":0,"replicas":\[1,2\]`,
		`^Proposed partition reassignment configuration\n.*"topic":"moved","partition":0,"replicas":\[(2,3|3,2)\]`)
	_, proposal, _ := strings.Cut(out, "Proposed partition reassignment configuration\n")
	plan := sh.file(proposal)
	reassign := func(args string) string {
		return sh.run(broker.ReassignPartitions, args+" --reassignment-json-file", plan)
	}

	const started = `^Successfully started partition reassignment for moved-0$`
	sh.expect(reassign("--execute --throttle 1000"), `^The inter-broker throttle limit was set to 1000 B/s$`, started)
	sh.expect(sh.run(broker.ReassignPartitions, "--list"),
		`^moved-0: replicas: (2,3|3,2),1\. adding: 3\. removing: 1\.$`)
	sh.expect(reassign("--verify"), `^Reassignment of partition moved-0 is still in progress\.$`)
	sh.expect(reassign("--cancel"), `^Successfully cancelled partition reassignment for: moved-0$`,
		`^Clearing topic-level throttles on topic moved$`)
	sh.awaitReplicas("moved", 1, 2)

	sh.expect(reassign("--execute --throttle 1000"), started)
	sh.expect(reassign("--execute --additional --throttle 1000000000"),
		`^The inter-broker throttle limit was set to 1000000000 B/s$`)
	sh.awaitReplicas("moved", 2, 3)
	sh.expect(reassign("--verify"), `^Reassignment of partition moved-0 is completed\.$`,
		`^Clearing broker-level throttles on brokers 1,2,3$`, `^Clearing topic-level throttles on topic moved$`)
	sh.expect(sh.run(broker.ReassignPartitions, "--list"), `^No partition reassignments found\.$`)
	sh.reject(sh.run(broker.Configs, "--describe --topic moved"), `throttled`)

	if sizes := sh.replicaSizes("moved"); len(sizes) != 2 || sizes[2] < 8<<20 || sizes[3] != sizes[2] {
		sh.t.Errorf("the sizes by node are %v, want the same 8 MiB or more on 2 and 3", sizes)
	}
	sh.expectValues("moved", values...)
}

func testPreferredElection(sh shell) {
	sh.createOn("elected", 1, 2, 3)
	sh.produce("elected", 0, "before")
	// Reordering the replicas changes the preferred leader, and not the leader.
	sh.run(broker.ReassignPartitions, "--execute --reassignment-json-file",
		sh.file(`{"version":1,"partitions":[{"topic":"elected","partition":0,"replicas":[3,2,1]}]}`))
	sh.expect(sh.run(broker.Topics, "--describe --topic elected"),
		`^Topic: elected Partition: 0 Leader: 1 Replicas: 3,2,1 Isr: \d,\d,\d\b`)

	const elect = "--election-type preferred --topic elected --partition "
	sh.expect(sh.run(broker.LeaderElection, elect+"0"),
		`^Successfully completed leader election \(PREFERRED\) for partitions elected-0$`)
	sh.awaitPartition("elected", "leader 3", func(p partition) bool { return p.Leader == 3 })
	sh.expect(sh.run(broker.LeaderElection, elect+"0"), `^Valid replica already elected for partitions elected-0$`)
	sh.fails(broker.LeaderElection, elect+"1", `UnknownTopicOrPartition`)
	sh.produce("elected", 0, "after")
	sh.expectValues("elected", "before", "after")
}

func testClusterTool(sh shell, cluster *broker.Cluster) {
	sh.expect(sh.run(broker.ClusterTool, "cluster-id"), `^Cluster ID: `+sh.clusterID()+`$`)
	out := sh.run(broker.ClusterTool, "list-endpoints")
	for _, node := range cluster.Nodes {
		sh.expect(out, fmt.Sprintf(`^%d %s null unfenced broker$`,
			node.ID, regexp.QuoteMeta(strings.Replace(node.Addr, ":", " ", 1))))
	}
}

func testMetadataQuorum(sh shell, cluster *broker.Cluster) {
	controller, err := cluster.Controller(sh.t.Context())
	testutil.Must(sh.t, err)
	status := sh.run(broker.MetadataQuorum, "describe --status")
	replication := sh.run(broker.MetadataQuorum, "describe --replication")
	sh.expect(status, `^ClusterId: `+sh.clusterID()+`$`, fmt.Sprintf(`^LeaderId: %d$`, controller.ID),
		`^LeaderEpoch: [1-9]`, `^HighWatermark: [1-9]`, `^MaxFollowerLag: \d+$`, `^CurrentObservers: \[\]$`)
	for _, node := range cluster.Nodes {
		role := "Follower"
		if node == controller {
			role = "Leader"
		}
		sh.expect(status, fmt.Sprintf(`^CurrentVoters: .*\{"id": %d, [^}]*"endpoints": \["\w+://%s"\]\}`,
			node.ID, regexp.QuoteMeta(node.ClusterAddr)))
		sh.expect(replication, fmt.Sprintf(`^%d \S{22} [1-9]\d* \d+ \d{13} \d{13} %s$`, node.ID, role))
	}
}

// testUncleanElection loses the only replica with the last record, and has the operator give that record up.
func testUncleanElection(sh shell, cluster *broker.Cluster) {
	sh.createOn("risked", 2, 3)
	sh.run(broker.Configs, "--alter --topic risked --add-config min.insync.replicas=1")
	sh.produce("risked", 0, "on both")
	testutil.Must(sh.t, cluster.Node(3).Stop())
	sh.awaitPartition("risked", "one replica in sync", func(p partition) bool { return len(p.ISR) == 1 })
	sh.produce("risked", 0, "only on node 2")
	cluster.Node(2).Kill()
	testutil.Must(sh.t, cluster.Node(3).Start(sh.t.Context()))
	sh.awaitPartition("risked", "no leader", func(p partition) bool { return p.Leader == -1 })

	sh.expect(sh.run(broker.Topics, "--describe --unavailable-partitions"),
		`^Topic: risked Partition: 0 Leader: none Replicas: 2,3 `)
	sh.expect(sh.run(broker.LeaderElection, "--election-type unclean --topic risked --partition 0"),
		`^Successfully completed leader election \(UNCLEAN\) for partitions risked-0$`)
	sh.produce("risked", 0, "afterwards")
	sh.expectValues("risked", "on both", "afterwards")
}

func testUnregister(sh shell) {
	const list = "list-endpoints --include-fenced-brokers"
	sh.expect(sh.run(broker.ClusterTool, list), `^2 .* fenced broker$`)
	if harness.SubjectIsPartita() {
		sh.fails(broker.ClusterTool, "unregister --id 2", `node 2 still holds replicas`)
	}
	admin := harness.Admin(sh.t, sh.addr)
	topics, err := admin.ListTopics(sh.t.Context())
	testutil.Must(sh.t, err)
	deleted, err := admin.DeleteTopics(sh.t.Context(), topics.Names()...)
	testutil.Must(sh.t, err)
	testutil.Must(sh.t, deleted.Error())

	sh.expect(sh.run(broker.ClusterTool, "unregister --id 2"), `^Broker 2 is no longer registered\.$`)
	out := sh.run(broker.ClusterTool, list)
	sh.expect(out, `^1 .* unfenced broker$`, `^3 .* unfenced broker$`)
	sh.reject(out, `^2 `)
	sh.createOn("later", 1, 3)
	sh.produce("later", 0, "two nodes go on")
}
