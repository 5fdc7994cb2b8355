package node_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/server/auth/certs/certtest"
)

// leaseLost is when a node with default settings has concluded that it is cut off.
const leaseLost = 12 * time.Second

// wantReset connects, over TLS unless that is nil, and asks for metadata as a client's first request.
func wantReset(t *testing.T, address string, secure *tls.Config) {
	t.Helper()
	socket, err := net.Dial("tcp", address)
	if err == nil {
		defer socket.Close()
		if secure != nil {
			socket = tls.Client(socket, secure)
		}
		_, err = socket.Write(kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.MetadataRequest{}, 1))
	}
	if err == nil {
		_, err = readFrame(socket)
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("got %v, want the connection reset", err)
	}
}

func freeAddress() string {
	listener := testutil.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

// On real sockets, since a refusal, a reset and the end of a stream are what clients tell apart.
func TestNodeWithoutAQuorumNeverLooksLikeASecurityMistake(t *testing.T) {
	t.Parallel()
	authority := certtest.NewAuthority(t)
	own := authority.Issue(t, named("node"))
	secure := &tls.Config{RootCAs: authority.Pool(), ServerName: "127.0.0.1"}
	plain := freeAddress()
	encrypted := freeAddress()
	clusterPort := freeAddress()
	peers := fmt.Sprintf("cluster.peers=0@%s,1@%s,2@%s", clusterPort, freeAddress(), freeAddress())

	var nodes [3]*node.Node
	var starting sync.WaitGroup
	launch := func(id int, settings ...string) {
		options := (&broker{dir: t.TempDir(), settings: append(settings, fmt.Sprint("node.id=", id), peers)}).options()
		starting.Go(func() { nodes[id] = testutil.Get(node.Start(context.Background(), options)) })
	}
	launch(0, fmt.Sprintf("listeners=PLAINTEXT://%s,SSL://%s", plain, encrypted), "broker.lease.ms=4000",
		"ssl.keystore.location="+own.CertFile, "ssl.key.location="+own.KeyFile)
	testutil.Until(t, "the node waits for its cluster", func() bool { return dialError(clusterPort) == nil })
	for _, address := range []string{plain, encrypted} {
		if err := dialError(address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("a node that waits for its cluster met a client with %v, want a refusal", err)
		}
		if thief, err := net.Listen("tcp", address); err == nil {
			t.Errorf("a node that waits for its cluster does not hold its port")
			_ = thief.Close()
		}
	}

	launch(1)
	launch(2)
	starting.Wait()
	for _, n := range nodes {
		t.Cleanup(func() { testutil.Equal(t, n.Kill(), nil) })
	}
	served := &conn{t: t, socket: testutil.Get(net.Dial("tcp", plain))}
	defer served.socket.Close()
	testutil.Until(t, "all nodes vote", func() bool {
		described := served.ask(quorumRequest(0, "__cluster_metadata")).(*kmsg.DescribeQuorumResponse)
		return len(described.Topics[0].Partitions[0].CurrentVoters) == 3
	})
	testutil.Equal(t, errors.Join(nodes[1].Kill(), nodes[2].Kill()), nil)
	wantReset(t, plain, nil)
	wantReset(t, encrypted, secure)
	served.send(&kmsg.MetadataRequest{})
	served.wantClosed() // a reset could discard replies that it has not read

	greeted := &conn{t: t, socket: testutil.Get(net.Dial("tcp", plain))}
	defer greeted.socket.Close()
	greeted.ask(&kmsg.ApiVersionsRequest{})
	testutil.Equal(t, nodes[0].Stop(), nil)
	if _, err := readFrame(greeted.socket); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a node that stopped before a client's first request left it with %v, want a reset", err)
	}
}

func dialError(address string) error {
	socket, err := net.Dial("tcp", address)
	if err == nil {
		_ = socket.Close()
	}
	return err
}

// isolate cuts a node off from the other two. Its clients still reach it.
func (s *simulated) isolate() {
	for _, other := range []string{"n0", "n1", "n2"} {
		s.network.Cut(s.host, other)
		s.network.Cut(other, s.host)
	}
}

func TestProducerThatMayNotRetryWaitsForTheQuorum(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		startAll(t, nodes...)
		s := nodes[0]
		orders := s.createOn("orders", 0, 1, 2)
		write := func(timeout time.Duration, records []byte) (string, time.Duration) {
			req, began := produceRequest(orders, 0, 1, records), time.Now()
			req.TimeoutMillis = int32(timeout.Milliseconds())
			return receipt(s.ask(req)), time.Since(began).Round(time.Second)
		}
		const refused = "NOT_LEADER_FOR_PARTITION -1"
		stall := func() {
			for _, s := range nodes {
				s.isolate()
			}
			time.Sleep(leaseLost)
		}

		stall()
		idempotent := build(batch.NewBuilder(batch.None).From(1, 0, 0), "retried")
		testutil.Equal(t, fmt.Sprint(write(patience, idempotent)), refused+"0s")
		testutil.Equal(t, fmt.Sprint(write(3*time.Second, batchOf("impatient"))), refused+"3s")
		time.AfterFunc(10*time.Second, s.network.Heal)
		outcome, _ := write(patience, batchOf("held"))
		testutil.Equal(t, outcome, "ok 0")

		time.Sleep(leaseLost)
		stall()
		outcome, waited := write(patience, batchOf("held in vain"))
		testutil.Equal(t, fmt.Sprint(outcome, waited > 15*time.Second && waited <= 20*time.Second), refused+"true")
		testutil.Equal(t, fmt.Sprint(write(patience, batchOf("late"))), refused+"0s")
	})
}

func TestClientThatRaisesAHangUpWaitsForTheQuorum(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		startAll(t, nodes...)
		s := nodes[0]
		s.ask(&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "kafka-python", ClientSoftwareVersion: "3"})
		for _, s := range nodes {
			s.isolate()
		}
		time.Sleep(leaseLost)
		time.AfterFunc(10*time.Second, s.network.Heal)
		brokers := s.ask(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse).Brokers
		testutil.Equal(t, len(brokers) > 0, true)
	})
}

// Its session would otherwise have no news for ever, while the others take writes.
func TestConsumerOfANodeThatIsCutOffIsSentAway(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		startAll(t, nodes...)
		orders := nodes[0].createOn("orders", 0, 1, 2)
		consumer := &session{conn: nodes[0].conn}
		consumer.want(fetchRequest(orders, at(0, 0)), "p0")
		consumer.want(fetchRequest(orders))
		nodes[0].isolate()
		time.Sleep(leaseLost)
		consumer.want(fetchRequest(orders), "p0 NOT_LEADER_FOR_PARTITION")
	})
}

// A group member of kafka-go asks only the first node that takes its connection.
func TestNodeThatStaysCutOffRefusesConnectionsUntilItIsBack(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		startAll(t, nodes...)
		s := nodes[0]
		wantRefusal := func() {
			s.isolate()
			time.Sleep(leaseLost)
			testutil.Equal(t, s.dialKafka().Close(), nil)
			time.Sleep(25 * time.Second)
			_, err := s.network.Dialer("client")(t.Context(), s.host+":9092")
			testutil.Equal(t, errors.Is(err, syscall.ECONNREFUSED), true)
		}
		wantRefusal()
		s.network.Heal()
		time.Sleep(leaseLost)
		s.socket = s.dialKafka()
		testutil.Equal(t, len(s.brokers()), 3)
		wantRefusal()
		testutil.Equal(t, s.Stop(), nil)
	})
}

func TestLoginWithoutAQuorumIsProvisional(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := peertest.New()
		nodes := []*simulated{
			guarded(t, network, 0, threePeers), guarded(t, network, 1, threePeers), guarded(t, network, 2, threePeers),
		}
		startAll(t, nodes...)
		nodes[1].setPassword("alice", "old")
		s := nodes[0]
		testutil.Equal(t, s.admits("alice", "old"), true)
		s.isolate()
		time.Sleep(leaseLost)
		nodes[1].setPassword("alice", "new")

		logIn := func(user, password string) *conn {
			c := s.dialGuarded()
			testutil.Equal(t, c.logIn(mechanisms(user, password)[1]), "ok 0")
			return c
		}
		early := logIn("admin", adminPassword)
		unchanged := logIn("admin", adminPassword)
		revoked := logIn("alice", "old")
		early.send(&kmsg.ListGroupsRequest{}) // which needs no quorum itself
		early.wantClosed()
		renewed := s.dialGuarded()
		renewed.handshake(1, "PLAIN")
		renewed.send(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00alice\x00new")})
		renewed.wantClosed() // after a refusal, clients would not try another node

		network.Heal()
		time.Sleep(leaseLost)
		testutil.Equal(t, len(unchanged.brokers()), 3)
		revoked.send(&kmsg.ListGroupsRequest{})
		revoked.wantClosed()
		testutil.Equal(t, s.admits("alice", "new"), true)
	})
}
