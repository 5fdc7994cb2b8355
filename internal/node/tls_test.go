package node_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/server/auth/certs/certtest"
)

func named(name string) pkix.Name { return pkix.Name{CommonName: name} }

func TestStockClientOverSASLAndTLS(t *testing.T) {
	authority := certtest.NewAuthority(t)
	own := authority.Issue(t, named("node"))
	b := start(t, "listeners=PLAINTEXT://127.0.0.1:0,SASL_SSL://127.0.0.1:0",
		"ssl.keystore.location="+own.CertFile, "ssl.key.location="+own.KeyFile,
		"sasl.bootstrap.user=admin", "sasl.bootstrap.password="+adminPassword)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	value := strings.Repeat(rand.Text(), 20_000) // more than the writer buffers
	for _, mechanism := range mechanisms("admin", adminPassword) {
		topic := b.create(mechanism.Name(), 1).name
		client := testutil.Get(kgo.NewClient(kgo.SeedBrokers(b.ListenerAddr("SASL_SSL")),
			kgo.DialTLSConfig(&tls.Config{RootCAs: authority.Pool()}), kgo.SASL(mechanism),
			kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic), kgo.DefaultProduceTopic(topic),
			kgo.ProducerBatchCompression(kgo.NoCompression())))
		testutil.Get(0, client.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr())
		fetches := client.PollFetches(ctx)
		testutil.Equal(t, string(testutil.Get(fetches.Records(), fetches.Err())[0].Value) == value, true)
		client.Close()
	}
}

// encrypted is a simulated node with a TLS listener on port 9094.
type encrypted struct {
	*simulated
	journal
	authority, own *certtest.Identity
}

func withEncryptedNode(t *testing.T, test func(t *testing.T, e *encrypted), settings ...string) {
	synctest.Test(t, func(t *testing.T) {
		e := &encrypted{authority: certtest.NewAuthority(t)}
		e.own = e.authority.Issue(t, named("first"), "n1")
		e.simulated = simulate(t, peertest.New(), 1, append([]string{
			"listeners=PLAINTEXT://n1:9092,SSL://n1:9094", "ssl.keystore.location=" + e.own.CertFile,
			"ssl.key.location=" + e.own.KeyFile,
			"ssl.truststore.location=" + e.authority.CertFile,
		}, settings...)...)
		e.options.Logger = e.logger()
		startAll(t, e.simulated)
		test(t, e)
	})
}

// connect shows a client's certificate, if there is one, whichever authorities the node asks for.
func (e *encrypted) connect(client *certtest.Identity, maxVersion uint16) *conn {
	c := e.dialGuarded()
	c.socket = tls.Client(c.socket, &tls.Config{
		ServerName: "n1", RootCAs: e.authority.Pool(), MaxVersion: maxVersion,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			if client == nil {
				return &tls.Certificate{}, nil
			}
			return &client.Certificate, nil
		},
	})
	return c
}

// try returns the name in the node's certificate if a request is answered, and else the error.
func (c *conn) try() string {
	_, err := c.socket.Write(kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ApiVersionsRequest{}, 1))
	if _, readErr := readFrame(c.socket); readErr != nil || err != nil {
		return fmt.Sprint(readErr)
	}
	return c.socket.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName
}

func TestClientCertificates(t *testing.T) {
	for mode, without := range map[string]string{
		"required": "remote error: tls: certificate required", "requested": "first",
	} {
		withEncryptedNode(t, func(t *testing.T, e *encrypted) {
			testutil.Equal(t, e.connect(e.authority.Issue(t, named("app-1")), 0).try(), "first")
			testutil.Equal(t, e.connect(nil, 0).try(), without)
			testutil.Equal(t, e.connect(certtest.NewAuthority(t).Issue(t, named("app-1")), 0).try(),
				"remote error: tls: unknown certificate authority")
			testutil.Equal(t, e.connect(e.authority.Issue(t, named("person")), 0).try(), "EOF")
			testutil.Equal(t, e.has("give no name to the certificate of"), true)
			testutil.Equal(t, e.connect(e.authority.Issue(t, named("app-1")), tls.VersionTLS12).try(),
				"remote error: tls: protocol version not supported")
		}, "ssl.client.auth="+mode, "ssl.principal.mapping.rules=RULE:CN=app-(.*)/$1/", "ssl.enabled.protocols=TLSv1.3")
	}
}

func TestCertificatesAreRenewedWithoutARestart(t *testing.T) {
	withEncryptedNode(t, func(t *testing.T, e *encrypted) {
		app, next := e.authority.Issue(t, named("app")), e.authority.Issue(t, named("second"), "n1")
		early := e.connect(app, 0)
		testutil.Equal(t, early.try(), "first")
		replace := func(path, content string) {
			testutil.Get(0, os.WriteFile(path, []byte(content), 0o600))
			time.Sleep(time.Second)
		}
		for content, logged := range map[string]string{
			"": "is empty", next.CertPEM[:300]: "cut short", next.CertPEM: "does not serve the first certificate",
		} {
			replace(e.own.CertFile, content)
			testutil.Equal(t, e.connect(app, 0).try(), "first")
			testutil.Equal(t, e.has(logged), true)
		}
		replace(e.own.CertFile, next.CertPEM)
		replace(e.own.KeyFile, next.KeyPEM)
		testutil.Equal(t, e.connect(app, 0).try(), "second")

		other := certtest.NewAuthority(t)
		replace(e.authority.CertFile, other.CertPEM)
		testutil.Equal(t, e.connect(other.Issue(t, named("app")), 0).try(), "second")
		testutil.Equal(t, e.connect(app, 0).try(), "remote error: tls: unknown certificate authority")
		testutil.Equal(t, early.try(), "first")
	}, "ssl.client.auth=required")
}

func TestStalledHandshakeHoldsUpNobody(t *testing.T) {
	withEncryptedNode(t, func(t *testing.T, e *encrypted) {
		stalled := e.dialGuarded()
		unencrypted := e.dialGuarded()
		began := time.Now()
		testutil.Get(stalled.socket.Write([]byte{0x16, 3, 1}))
		unencrypted.send(&kmsg.ApiVersionsRequest{})
		unencrypted.wantClosed()
		testutil.Equal(t, e.has("this listener speaks TLS, and the client does not"), true)

		// A parked request is watched by reads that time out, which must not harm the TLS stream.
		events, consumer := e.create("events", 1), e.connect(nil, 0)
		req := waiting(fetchRequest(events, at(0, 0)))
		id := consumer.send(req)
		time.Sleep(3 * time.Second)
		e.put(events, 0, "a")
		wantList(t, fetched(consumer.receive(req, id)), "p0 0:a")
		wantList(t, consumer.brokers(), "n1:9094")

		stalled.wantClosed()
		testutil.Equal(t, time.Since(began).Truncate(time.Second), 5*time.Second)
	}, "connections.max.login.ms=5000")
}

func TestRepliesNameTheCallersListener(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := peertest.New()
		two := func(id int) *simulated {
			return simulate(t, network, id, threePeers,
				fmt.Sprintf("listeners=PLAINTEXT://n%d:9092,OUT://n%[1]d:9094", id),
				fmt.Sprintf("advertised.listeners=OUT://public%d:443", id),
				"listener.security.protocol.map=OUT:PLAINTEXT")
		}
		nodes := []*simulated{two(0), two(1), simulate(t, network, 2, threePeers)}
		startAll(t, nodes...)
		inside, outside := nodes[0].conn, nodes[0].dialGuarded()
		elsewhere, hidden := nodes[0].createOn("elsewhere", 1, 0), nodes[0].createOn("hidden", 2, 0)
		wantList(t, inside.brokers(), "n0:9092", "n1:9092", "n2:9092")
		wantList(t, outside.brokers(), "public0:443", "public1:443")

		for c, want := range map[*conn]string{inside: "n1:9092", outside: "public1:443"} {
			described := c.ask(&kmsg.DescribeClusterRequest{}).(*kmsg.DescribeClusterResponse).Brokers[1]
			toProducer := c.ask(produceRequest(elsewhere, 0, -1, batchOf("a"))).(*kmsg.ProduceResponse).Brokers[0]
			toConsumer := c.ask(fetchRequest(elsewhere, at(0, 0))).(*kmsg.FetchResponse).Brokers[0]
			wantList(t, []string{
				fmt.Sprint(described.Host, ":", described.Port), fmt.Sprint(toProducer.Host, ":", toProducer.Port),
				fmt.Sprint(toConsumer.Host, ":", toConsumer.Port),
			}, want, want, want)
		}
		lookUp := &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"}
		id := inside.ask(lookUp).(*kmsg.FindCoordinatorResponse).NodeID
		found := outside.ask(lookUp).(*kmsg.FindCoordinatorResponse)
		testutil.Equal(t, verdict(found.ErrorCode)+" "+found.Host,
			[]string{"ok public0", "ok public1", "COORDINATOR_NOT_AVAILABLE "}[id])

		for version, want := range map[int16]string{5: "LEADER_NOT_AVAILABLE -1", 6: "LISTENER_NOT_FOUND -1"} {
			p := outside.ask(&kmsg.MetadataRequest{
				Version: version, Topics: []kmsg.MetadataRequestTopic{{Topic: &hidden.name}},
			}).(*kmsg.MetadataResponse).Topics[0].Partitions[0]
			testutil.Equal(t, fmt.Sprint(verdict(p.ErrorCode), " ", p.Leader), want)
		}
		testutil.Equal(t, len(outside.ask(produceRequest(hidden, 0, -1, batchOf("a"))).(*kmsg.ProduceResponse).Brokers),
			0)
	})
}

// relabelled claims an address that it is not bound to.
type relabelled struct {
	net.Listener
	ip net.IP
}

func (r relabelled) Addr() net.Addr { return &net.TCPAddr{IP: r.ip, Port: 9092} }

func TestOpenListenerOffLoopbackIsWarnedOf(t *testing.T) {
	const anyone, unencrypted = "lets in anyone who can reach it", "sends logins and records unencrypted"
	authority := certtest.NewAuthority(t)
	files := []string{
		"ssl.keystore.location=" + authority.Issue(t, named("node")).StoreFile,
		"ssl.truststore.location=" + authority.CertFile,
	}
	for _, c := range []struct{ protocol, ip, clientAuth, want string }{
		{"PLAINTEXT", "127.0.0.1", "none", ""}, {"PLAINTEXT", "::1", "none", ""}, {"PLAINTEXT", "::", "none", anyone},
		{"PLAINTEXT", "192.0.2.1", "none", anyone},
		{"SSL", "::", "requested", anyone}, {"SSL", "::", "required", ""},
		{"SASL_PLAINTEXT", "::", "none", unencrypted}, {"SASL_SSL", "::", "none", ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			network, log := peertest.New(), &journal{}
			s := simulate(t, network, 1, append([]string{
				"listeners=" + c.protocol + "://n1:9092", "ssl.client.auth=" + c.clientAuth,
			}, files...)...)
			s.options.Logger, s.options.Machine.FS = log.logger(), s.files
			s.options.Machine.Listen = func(address string) (net.Listener, error) {
				return relabelled{testutil.Get(network.Listen(address)), net.ParseIP(c.ip)}, nil
			}
			s.Node = testutil.Get(node.Start(t.Context(), s.options))
			testutil.Equal(t, [2]bool{log.has(anyone), log.has(unencrypted)}, [2]bool{
				c.want == anyone, c.want == unencrypted,
			})
		})
	}
}
