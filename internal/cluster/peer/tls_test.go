package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/certs"
	"github.com/partita-log/partita/internal/server/auth/certs/certtest"
)

const nodeName = "partita-node"

// tlsOf trusts one authority, and shows a certificate with the names from another or the same.
func tlsOf(t testing.TB, trusted, issuer *certtest.Identity, names ...string) *TLS {
	material := &certs.Material{
		Certificate: issuer.Issue(t, pkix.Name{CommonName: nodeName}, names...).Certificate, Trusted: trusted.Pool(),
	}
	return &TLS{Material: func() *certs.Material { return material }, Names: []string{nodeName, "node.example.com"}}
}

// warnings receives what a transport logs.
type warnings chan string

func (w warnings) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}

// overTCP starts a dialer and the node 1 that it knows.
// Only real sockets show whether a refusal survives the hang-up after it.
func overTCP(t *testing.T, dialing, accepting *TLS) (a, b *Transport, logged warnings) {
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testutil.Must(t, err)
		return listener
	}
	logged = make(warnings, 16)
	b = start(t, Options{
		Node: 1, Listener: listen(), TLS: accepting, Logger: slog.New(slog.NewTextHandler(logged, nil)),
	})
	a = start(t, Options{
		Node: 0, Listener: listen(), TLS: dialing, Peers: map[kafka.NodeID]string{1: b.Self().Address},
	})
	a.SetMembership(Membership{Cluster: ours.Cluster, Generation: ours.Generation})
	return a, b, logged
}

func TestCallsOverTLS(t *testing.T) {
	ca := certtest.NewAuthority(t)
	a, b, _ := overTCP(t, tlsOf(t, ca, ca, nodeName), tlsOf(t, ca, ca, "other", "NODE.example.com"))
	for _, size := range []int{1, tlsRecordBytes - 4, tlsRecordBytes + 1, keptBufferBytes} {
		request := bytes.Repeat([]byte("abc"), size)[:size]
		if reply, err := a.call(t.Context(), 1, LogEnds, request); err != nil || !bytes.Equal(reply, request) {
			t.Errorf("%d bytes came back as %d: %v", size, len(reply), err)
		}
	}
	b.Close()
	if err := call(t, a, 1); !IsRefused(err) {
		t.Errorf("a closed node gave %v, which is not the sign of a crash", err)
	}
}

func TestOnlyNodesAreAdmitted(t *testing.T) {
	ca, other := certtest.NewAuthority(t), certtest.NewAuthority(t)
	node := tlsOf(t, ca, ca, nodeName)
	const (
		refused  = "the other node refused the TLS handshake"
		noNode   = "is not a node's"
		unsigned = "which is not in cluster.ssl.truststore.location"
	)
	for name, c := range map[string]struct {
		dialing, accepting *TLS
		dialer, log        string
	}{
		"a client of the same authority dials":   {tlsOf(t, ca, ca), node, refused, noNode},
		"a client of the same authority answers": {node, tlsOf(t, ca, ca), noNode, refused},
		"a wildcard dials":                       {tlsOf(t, ca, ca, "*.example.com"), node, refused, noNode},
		"another authority's node dials":         {tlsOf(t, ca, other, nodeName), node, refused, unsigned},
		"another authority's node answers":       {node, tlsOf(t, ca, other, nodeName), unsigned, refused},
		"plaintext dials":                        {nil, node, errTLSPeer.Error(), errPlainPeer.Error()},
		"plaintext answers":                      {node, nil, errPlainPeer.Error(), errTLSPeer.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			a, _, logged := overTCP(t, c.dialing, c.accepting)
			for range 10 {
				if err := call(t, a, 1); !strings.Contains(fmt.Sprint(err), c.dialer) || IsRefused(err) {
					t.Fatalf("got %v, want %q and no sign of a crash", err, c.dialer)
				}
			}
			if line := <-logged; !strings.Contains(line, c.log) || len(logged) > 1 {
				t.Errorf("logged %s and %d more, want one line with %q", line, len(logged), c.log)
			}
		})
	}
}

func TestOwnCertificateIsChecked(t *testing.T) {
	ca := certtest.NewAuthority(t)
	testutil.Must(t, tlsOf(t, ca, ca, nodeName).CheckOwn())
	if tlsOf(t, ca, ca).CheckOwn() == nil || tlsOf(t, ca, certtest.NewAuthority(t), nodeName).CheckOwn() == nil {
		t.Error("a certificate that other nodes refuse was accepted")
	}
}

// secured runs node 1 at n1:1, and node 0 to dial it.
func secured(t *testing.T, dialing, accepting *TLS) (network *peertest.Network, dialer *Transport) {
	network = peertest.New()
	for id, settings := range []*TLS{accepting, dialing} {
		host := fmt.Sprint("n", 1-id)
		listener, err := network.Listen(host + ":1")
		testutil.Must(t, err)
		dialer = start(t, Options{
			Node: kafka.NodeID(1 - id), Listener: listener, Dial: network.Dialer(host), TLS: settings,
		})
	}
	return network, dialer
}

func TestEachHandshakeUsesCurrentCertificates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, renewed := certtest.NewAuthority(t), certtest.NewAuthority(t)
		var current [2]atomic.Pointer[certs.Material]
		var sides [2]*TLS
		for i := range sides {
			sides[i] = tlsOf(t, old, old, nodeName)
			current[i].Store(sides[i].Material())
			sides[i].Material = current[i].Load
		}
		_, a := secured(t, sides[0], sides[1])
		testutil.Must(t, call(t, a, 1))
		dial := func() error {
			_, err := a.Dial(t.Context(), 1, LogEnds)
			return err
		}
		current[1].Store(tlsOf(t, renewed, renewed, nodeName).Material())
		if dial() == nil {
			t.Error("the nodes trust different authorities, yet connected")
		}
		testutil.Must(t, call(t, a, 1)) // on the connection from before
		current[0].Store(tlsOf(t, renewed, renewed, nodeName).Material())
		testutil.Must(t, dial())
		time.Sleep(8 * 24 * time.Hour)
		if err := dial(); !strings.Contains(fmt.Sprint(err), "is valid only from") {
			t.Errorf("got %v once the certificates had expired", err)
		}
	})
}

func TestTLSHandshakeIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := certtest.NewAuthority(t)
		node := tlsOf(t, ca, ca, nodeName)
		network, a := secured(t, node, node)
		for name, begin := range map[string]func(net.Conn) error{
			"silence": func(net.Conn) error { return nil },
			"half a record": func(socket net.Conn) error {
				_, err := socket.Write([]byte{tlsHandshakeByte, 3, 1, 1, 0, 1})
				return err
			},
			"no hello": func(socket net.Conn) error {
				return tls.Client(socket, node.config(x509.ExtKeyUsageServerAuth)).Handshake()
			},
		} {
			socket, err := network.Dialer("n0")(t.Context(), "n1:1")
			testutil.Must(t, err)
			began := time.Now()
			testutil.Must(t, errors.Join(begin(socket), socket.SetDeadline(began.Add(2*handshakeTimeout))))
			if _, err := io.ReadAll(socket); err != nil || time.Since(began) != handshakeTimeout {
				t.Errorf("%s ended after %v: %v", name, time.Since(began), err)
			}
		}
		network.Cut("n1", "n0")
		if err := call(t, a, 1); !errors.Is(err, context.DeadlineExceeded) || IsRefused(err) {
			t.Errorf("across a cut: %v", err)
		}
	})
}

// A dying process, or a proxy in front of a dead one, accepts and then hangs up.
func TestHangUpDuringTLSCountsAsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := certtest.NewAuthority(t)
		network, a := secured(t, tlsOf(t, ca, ca, nodeName), nil)
		listener, err := network.Listen("proxy:1")
		testutil.Must(t, err)
		defer listener.Close()
		go func() {
			if socket, err := listener.Accept(); err == nil {
				socket.Close()
			}
		}()
		if _, err := a.DialAddress(t.Context(), "proxy:1"); !IsRefused(err) {
			t.Errorf("got %v", err)
		}
	})
}
