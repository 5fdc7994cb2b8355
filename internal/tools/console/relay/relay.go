// Package relay gives the console Kafka connections to every node, in a visitor's name.
//
// They end in the code that serves any client, so the same ACLs, quotas and limits hold,
// for the visitor's own user and address. They use no client port: one to this node stays
// in the process, and one to another goes through the cluster port. So the console needs
// no route to the advertised addresses, no trust in their certificates, and no password.
package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/network"
	"github.com/partita-log/partita/internal/tools/console/access"
)

// A connection between nodes opens with a sealed Visitor.
// Each later message is a piece of the Kafka connection's bytes.
const (
	kindVisitor    envelope.Kind    = 'V'
	visitorVersion envelope.Version = 0
	visitorTimeout                  = 5 * time.Second
	pieceBytes                      = 32 << 10
)

// Visitor is someone whom the console has let in.
type Visitor struct {
	User     string         `json:"user"` // empty without a login
	Addr     netip.AddrPort `json:"addr"`
	Listener string         `json:"listener"`
}

// Relay is one node's end.
type Relay struct {
	Node      kafka.NodeID
	Listeners []access.Listener
	Server    *network.Server
	Peers     *peer.Transport // nil without a cluster port
	Image     func() *metadata.Image
}

// Address returns what this node advertises on a listener.
func (r *Relay) Address(listener string) string {
	var at metadata.Endpoint
	if node := r.Image().Node(r.Node); node != nil {
		at, _ = node.Endpoints.On(listener) // NodeAt refuses the empty one
	}
	return at.Address()
}

// NodeAt returns the node that advertises an address on a listener.
func (r *Relay) NodeAt(listener, address string) (kafka.NodeID, error) {
	for _, node := range r.Image().Nodes() {
		if at, ok := node.Endpoints.On(listener); ok && at.Address() == address && (!node.Fenced || node.ID == r.Node) {
			return node.ID, nil
		}
	}
	return kafka.NoNode, fmt.Errorf("no running node advertises %s", address)
}

// Dial connects to a node. The context bounds only the dial.
func (r *Relay) Dial(ctx context.Context, v Visitor, node kafka.NodeID) (net.Conn, error) {
	if node == r.Node || r.Peers == nil {
		return r.adopt(v)
	}
	conn, err := r.Peers.Dial(ctx, node, peer.Console)
	if err != nil {
		return nil, err
	}
	body, _ := json.Marshal(v) // every field has an encoding
	if err := conn.Send(envelope.Seal(kindVisitor, visitorVersion, body)); err != nil {
		_ = conn.Close() // it never fails
		return nil, err
	}
	near, far := net.Pipe()
	go splice(conn, far)
	return near, nil
}

// DialForLogin connects to this node with nobody vouched for, so the connection must log in like any other.
func (r *Relay) DialForLogin(v Visitor) net.Conn { return r.pipe(v, "") }

// Serve handles peer.Console.
func (r *Relay) Serve(_ context.Context, conn *peer.Conn) {
	sealed, err := conn.ReceiveWithin(visitorTimeout)
	body, damaged := envelope.OpenAs(kindVisitor, visitorVersion, sealed)
	var v Visitor
	if cmp.Or(err, damaged) != nil || json.Unmarshal(body, &v) != nil {
		return
	}
	if socket, err := r.adopt(v); err == nil {
		splice(conn, socket)
	}
}

// adopt checks the listener again, because the node that let the visitor in may have other settings than this one.
func (r *Relay) adopt(v Visitor) (net.Conn, error) {
	i := slices.IndexFunc(r.Listeners, func(l access.Listener) bool { return l.Name == v.Listener })
	switch {
	case i < 0 || v.User == "" && r.Listeners[i].Identifies():
		return nil, fmt.Errorf("node %d has no listener %s that is open to this visitor", r.Node, v.Listener)
	case v.User == "":
		return r.pipe(v, auth.Anonymous), nil
	}
	return r.pipe(v, auth.User(v.User)), nil
}

func (r *Relay) pipe(v Visitor, vouched auth.Principal) net.Conn {
	near, far := net.Pipe()
	r.Server.Adopt(visitorConn{far, net.TCPAddrFromAddrPort(v.Addr)}, v.Listener, string(vouched))
	return near
}

type visitorConn struct {
	net.Conn
	from net.Addr
}

func (c visitorConn) RemoteAddr() net.Addr { return c.from }

// splice copies both ways until either side ends, and then closes both.
func splice(conn *peer.Conn, socket net.Conn) {
	var receiving sync.WaitGroup
	defer receiving.Wait()
	defer socket.Close()
	defer conn.Close()
	receiving.Go(func() {
		defer socket.Close()
		for {
			piece, err := conn.Receive()
			if err != nil {
				return
			}
			if _, err := socket.Write(piece); err != nil {
				return
			}
		}
	})
	for piece := make([]byte, pieceBytes); ; {
		if n, err := socket.Read(piece); err != nil || conn.Send(piece[:n]) != nil {
			return
		}
	}
}
