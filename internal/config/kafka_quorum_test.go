package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
)

// combined is the file of node 1, which is a broker and a controller, with further lines.
func combined(t *testing.T, lines string) string {
	return fileWith(t,
		"process.roles=broker,controller\nnode.id=1\ncontroller.listener.names=C\n"+
			strings.Join(strings.Fields(lines), "\n"))
}

const (
	localVoters  = "controller.quorum.voters=1@localhost:1,2@localhost:2 listeners=PLAINTEXT://:9,C://:1 "
	remoteVoters = "controller.quorum.voters=1@a:1,2@b:1 listeners=PLAINTEXT://:9,C://:1 "
	clusterTLS   = " cluster.ssl.keystore.location=node.pem cluster.ssl.truststore.location=ca.pem"
	brokerOnly   = "process.roles=broker node.id=7 listeners=PLAINTEXT://:9 "
	alone        = " as , peers [], join []"
)

func placeOf(b *Broker) string {
	return fmt.Sprintf("%s as %s, peers %v, join %v", b.ClusterListen, b.ClusterAdvertise, b.Peers, b.Join)
}

func TestKafkaQuorumPlacesTheNode(t *testing.T) {
	const local = "localhost:1 as localhost:1, peers [{1 localhost:1} {2 localhost:2}], join []"
	const remote = ":1 as a:1, peers [{1 a:1} {2 b:1}], join []"
	for lines, want := range map[string]string{
		localVoters:                    local,
		localVoters + "process.roles=": local,
		localVoters + "zookeeper.connect=left.over:2181":                  local,
		localVoters + "listener.security.protocol.map=C:SSL" + clusterTLS: local,
		remoteVoters + openPort:                                           remote,
		remoteVoters + clusterTLS:                                         remote,
		remoteVoters + "cluster.listener=localhost:5": "localhost:5 as a:1, peers [{1 a:1} " +
			"{2 b:1}], join []",

		remoteVoters + brokerOnly + "cluster.listener=localhost:5": "localhost:5 as localhost:5, " +
			"peers [], join [a:1 b:1]",

		// Partita's own settings win.
		remoteVoters + "cluster.peers=1@localhost:5,3@localhost:6": "localhost:5 as localhost:5, " +
			"peers [{1 localhost:5} {3 localhost:6}], join []",
		remoteVoters + "cluster.join=c:1 cluster.listener=localhost:5": "localhost:5 as localhost:5, " +
			"peers [], join [c:1]",

		"process.roles= zookeeper.connect=z:1 cluster.peers=1@localhost:5,3@localhost:6": "localhost:5 as " +
			"localhost:5, peers [{1 localhost:5} {3 localhost:6}], join []",

		// A quorum of one opens no port, so it needs no TLS.
		remoteVoters + "controller.quorum.voters=1@kafka:1":                                      alone,
		remoteVoters + "controller.quorum.voters=1@0.0.0.0:1,":                                   alone,
		remoteVoters + "controller.quorum.voters=1@kafka:1 listener.security.protocol.map=C:SSL": alone,

		"listeners=PLAINTEXT://:9,C://:1 " +
			"controller.quorum.bootstrap.servers=localhost:1": alone,
		"listeners=PLAINTEXT://:9,C://127.0.0.1:1 " +
			"controller.quorum.bootstrap.servers=localhost:1": alone,
		"listeners=PLAINTEXT://:9,C://:1 controller.quorum.bootstrap.servers=kafka:1 " +
			"advertised.listeners=PLAINTEXT://kafka:9": alone,
		"listeners=PLAINTEXT://:9,C://:1 controller.quorum.bootstrap.servers=kafka:2 " +
			"advertised.listeners=C://kafka:2": alone,
	} {
		static, err := Load(Sources{File: combined(t, lines)})
		if err != nil {
			t.Errorf("%s: %v", lines, err)
		} else if got := placeOf(static.Resolve(nil, nil)); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", lines, got, want)
		}
	}
}

func TestListenFlagLeavesTheControllerListener(t *testing.T) {
	listen := []Assignment{ListenerShorthand(listenersName, "localhost:0", "--listen")}
	b := mustLoad(t, Sources{File: combined(t, remoteVoters+openPort), Flags: listen}).Resolve(nil, nil)
	testutil.DeepEqual(t, b.ClusterListen, ":1")
	b = mustLoad(t, Sources{File: "testdata/kraft.properties", Flags: listen}).Resolve(nil, nil)
	testutil.DeepEqual(t, placeOf(b), alone)
}

func TestVotersThatYieldAreReported(t *testing.T) {
	static := mustLoad(t, Sources{
		File: combined(t, remoteVoters), Flags: flags("cluster.peers=1@localhost:5,3@localhost:6"),
	})
	testutil.DeepEqual(t, static.Ignored(), []string{votersName, rolesName})
	testutil.DeepEqual(t, static.Resolve(nil, nil).FromVoters, false)
}

func TestKafkaClustersThatCannotBeFounded(t *testing.T) {
	const dynamic = "listeners=PLAINTEXT://:9,C://:1 controller.quorum.bootstrap.servers="
	for lines, want := range map[string][]string{
		"process.roles= zookeeper.connect=z:2181":               {"ZooKeeper", "--peers", "--set zookeeper.connect="},
		localVoters + "process.roles= zookeeper.connect=z:2181": {"ZooKeeper"},
		localVoters + "process.roles=controller":                {"controller alone", "--peers"},
		dynamic + "localhost:1,localhost:2":                     {"dynamic quorum", "--peers", "--join"},
		dynamic + "localhost:2":                                 {"dynamic quorum"},
		dynamic + "elsewhere.example:1":                         {"dynamic quorum"},
		dynamic + "localhost:1 " + brokerOnly:                   {"dynamic quorum"},
		brokerOnly:                                              {"names no cluster to join", "--peers"},
		localVoters + brokerOnly:                                {"--cluster-listen", "--peers"},
		brokerOnly + "controller.quorum.voters=1@a:1":           {"--cluster-listen"},
		localVoters + "process.roles=broker":                    {"lists node 1", "--node-id"},
		localVoters + "node.id=3":                               {"does not list this controller", "--node-id"},
		"node.id=2 controller.quorum.voters=1@a:1":              {"does not list this controller"},
		"controller.quorum.voters=1@a:1,b:1":                    {`controller.quorum.voters cannot have "b:1"`},
		remoteVoters:                                            {`the cluster port ":1" has no TLS`, openPort},

		localVoters + "listener.security.protocol.map=C:SSL": {
			"asks for SSL between nodes", clusterChainName,
		},
		localVoters + "listener.security.protocol.map=C:SASL_PLAINTEXT": {
			"asks for SASL_PLAINTEXT between nodes", openPort,
		},
		localVoters + "security.inter.broker.protocol=SASL_SSL": {
			"security.inter.broker.protocol asks for SASL_SSL",
		},
		localVoters + "inter.broker.listener.name=ssl": {"inter.broker.listener.name asks for SSL"},
	} {
		_, err := Load(Sources{File: combined(t, lines)})
		wantError(t, err, append(want, `server.properties": `)...)
	}
}
