package config

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
)

const openPort = "cluster.allow.plaintext=true"

func TestPeersAsPeopleTypeThem(t *testing.T) {
	want := []Peer{{0, "partita-0.partita:9093"}, {1, "[::1]:9093"}, {2, "10.0.0.2:9093"}}
	for _, list := range []string{
		"0@partita-0.partita:9093,1@[::1]:9093,2@10.0.0.2:9093",
		" 2@10.0.0.2:9093 , 0@partita-0.partita:9093,\n1@[::1]:09093, ",
		"0@partita-0.partita:9093 1@[::1]:9093 2@10.0.0.2:9093",
	} {
		testutil.DeepEqual(t, brokerWith(t, openPort, "node.id=0", "cluster.peers="+list).Peers, want)
	}
	testutil.DeepEqual(t, brokerWith(t, openPort, "cluster.listener=:1", "cluster.join=a:1, [::1]:2 a:1,3@b:3,").Join,
		[]string{"a:1", "[::1]:2", "b:3"})
}

func TestClusterAddresses(t *testing.T) {
	host, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	for settings, want := range map[string][2]string{
		"cluster.peers= cluster.listener=":                    {"", ""},
		"cluster.peers=1@a:1,2@b:2":                           {"a:1", "a:1"},
		"cluster.peers=1@a:1,2@b:2 cluster.listener=:7":       {":7", "a:1"},
		"cluster.listener=a:7":                                {"a:7", "a:7"},
		"cluster.listener=0.0.0.0:7":                          {"0.0.0.0:7", net.JoinHostPort(host, "7")},
		"cluster.listener=[::]:7":                             {"[::]:7", net.JoinHostPort(host, "7")},
		"cluster.listener=:7 cluster.advertised.listener=b:8": {":7", "b:8"},
	} {
		b := brokerWith(t, append(strings.Fields(settings), openPort)...)
		testutil.DeepEqual(t, [2]string{b.ClusterListen, b.ClusterAdvertise}, want)
	}
}

func TestClusterMistakes(t *testing.T) {
	for settings, want := range map[string]string{
		"cluster.peers=1@a:1,1@b:1":                          "lists node 1 twice",
		"cluster.peers=1@a:1,1@a:1":                          "lists node 1 twice",
		"cluster.peers=1@a:1,2@A:1":                          "for both node 1 and node 2",
		"cluster.peers=0@a:1,2@b:1":                          "does not list this node, whose id is 1",
		"cluster.peers=a:1":                                  "ID@HOST:PORT",
		"cluster.peers=-1@a:1":                               "ID@HOST:PORT",
		"cluster.peers=1@a":                                  "must be HOST:PORT",
		"cluster.peers=1@::1:9093":                           "in brackets",
		"cluster.peers=1@0.0.0.0:1":                          "no node can connect",
		"cluster.peers=1@a:0":                                "no node can connect",
		"cluster.peers=1@a:1 cluster.join=b:1":               "both set",
		"cluster.join=b:1":                                   "add --cluster-listen",
		"cluster.advertised.listener=b:1":                    "add --cluster-listen",
		"cluster.listener=9093":                              "must be HOST:PORT",
		"cluster.listener=:1 cluster.join=tcp://b:1":         "without a protocol",
		"cluster.listener=:1 cluster.advertised.listener=:1": "no node can connect",
		"cluster.listener=:1 broker.heartbeat.interval.ms=2000": "broker.session.timeout.ms (2000) must " +
			"be at least twice",
		"cluster.listener=:1 broker.lease.ms=300": "broker.lease.ms (300) must be at least twice",
		"node.id=partita":                         "a name that ends in one",
		"node.id=web-7d4b9-x2k45":                 "a name that ends in one",
		"node.id=partita-99999999999":             "a whole number from",
	} {
		_, err := Load(Sources{Flags: flags(append(strings.Fields(settings), openPort)...)})
		wantError(t, err, "--set: ", want)
	}
}

func TestNodeIDFromAName(t *testing.T) {
	for name, want := range map[string]int32{
		"7": 7, "partita-0": 0, "kafka3": 3, "eu-1-partita-012": 12, "partita-2.partita.ns1.svc": 2,
	} {
		testutil.DeepEqual(t, brokerWith(t, "node.id="+name).NodeID, want)
		testutil.DeepEqual(t, brokerWith(t, "broker.id="+name).NodeID, want)
	}
	host, _ := os.Hostname()
	static, err := Load(Sources{Environ: []string{"PARTITA_NODE_ID=hostname"}})
	if numberedName.MatchString(host) {
		testutil.DeepEqual(t, static.Resolve(nil, nil).NodeID, brokerWith(t, "node.id="+host).NodeID)
	} else {
		wantError(t, err, "PARTITA_NODE_ID", "does not end in a number")
	}
}

// The changes are those of Kafka's reassignment tool.
func TestThrottlesChangeWhileRunning(t *testing.T) {
	static := mustLoad(t, Sources{})
	b := static.Resolve(nil, nil)
	alter := func(
		edit func(Overrides, []Change) (Overrides, error),
		current Overrides,
		op kmsg.IncrementalAlterConfigOp,
		pairs ...string,
	) Overrides {
		var changes []Change
		for _, a := range flags(pairs...) {
			changes = append(changes, Change{a.Name, op, a.Value})
		}
		next, err := edit(current, changes)
		testutil.DeepEqual(t, err, nil)
		return next
	}
	rates := []string{
		"leader.replication.throttled.rate=10", "follower.replication.throttled.rate=20",
		"replica.alter.log.dirs.io.max.bytes.per.second=30",
	}
	node := alter(b.AlterNode, nil, kmsg.IncrementalAlterConfigOpSet, rates...)
	throttled := static.Resolve(nil, node)
	testutil.DeepEqual(t, []int64{throttled.LeaderThrottleRate, throttled.FollowerThrottleRate}, []int64{10, 20})
	testutil.DeepEqual(t, alter(b.AlterNode, node, kmsg.IncrementalAlterConfigOpDelete, rates...), Overrides{})

	lists := []string{
		"leader.replication.throttled.replicas=0:1, 011:2,,3:14", "follower.replication.throttled.replicas=*",
	}
	own := alter(b.AlterTopic, nil, kmsg.IncrementalAlterConfigOpSet, lists...)
	topic := b.Topic(own)
	for replica, want := range map[[2]int32]bool{
		{0, 1}: true, {11, 2}: true, {3, 14}: true, {1, 2}: false, {3, 1}: false, {0, 11}: false,
	} {
		testutil.DeepEqual(t, topic.LeaderThrottled.Has(replica[0], replica[1]), want)
		testutil.DeepEqual(t, topic.FollowerThrottled.Has(replica[0], replica[1]), true)
		testutil.DeepEqual(t, b.Topic(nil).LeaderThrottled.Has(replica[0], replica[1]), false)
	}
	testutil.DeepEqual(t, ReplicaList("4:5").Has(4, 5), true)
	testutil.DeepEqual(t, b.Topic(alter(b.AlterTopic, own, kmsg.IncrementalAlterConfigOpDelete, lists...)),
		b.Topic(nil))
}
