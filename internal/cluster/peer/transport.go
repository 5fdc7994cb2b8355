// Package peer carries messages between the nodes of a cluster.
//
// A connection serves one Service and opens with a handshake, in which each
// side says who it is and the accepting side accepts or refuses. After that it
// carries length-prefixed messages both ways, whose meaning is the service's.
// With TLS, each side first shows a certificate that marks it as a node.
//
// Nodes are dialled by id. An address is a name that is looked up at every
// dial, and the handshake checks that the right node answered.
//
// A service of requests and responses declares a Call, and each node binds an Endpoint to it. A service that streams,
// such as Raft or Replication, uses Dial and Handle.
//
// Transport.mu and pipeline.mu are never held together, nor across I/O.
package peer

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"

	"golang.org/x/time/rate"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// Service says what a connection is for. The numbers are part of the protocol.
type Service uint8

// The services. Only Join is open to a node that belongs to no cluster yet.
const (
	Join Service = iota + 1
	Raft
	Heartbeat
	Replication
	LogEnds
	Transactions
	Growth
	Watermarks
	Console
	Healing
	Gates
	Forwarding
	Carrying
	Usage
	Keys
	Load
	Resizing
	ShareStates
	DeadLetters
	Mutations
	History
	Offloads
)

// maxMessageBytes is zero for a service that this release does not know.
func (s Service) maxMessageBytes() int {
	switch s {
	case Join, Raft: // these carry the whole metadata image
		return 512 << 20
	case Replication, Transactions, LogEnds, Growth, Watermarks, Gates, Forwarding, Usage, Keys, Load, Resizing:
		return 128 << 20
	case ShareStates: // may be about every partition that a node leads
		return 128 << 20
	case Healing, Carrying, DeadLetters: // the largest batch, in base64
		return 192 << 20
	case Heartbeat, Console, Mutations, History, Offloads:
		return 16 << 20
	default:
		return 0
	}
}

// MaxConnections bounds the connections that a Transport accepts, and also those that it dials.
const MaxConnections = 1024

// DialFunc connects to a host and port, looking the host up afresh.
type DialFunc func(ctx context.Context, address string) (net.Conn, error)

// Options configure a Transport.
type Options struct {
	Node      kafka.NodeID
	RaftID    uint64
	Directory kafka.UUID
	Level     metadata.Level
	Address   string                  // where other nodes reach Listener
	Peers     map[kafka.NodeID]string // addresses that the operator gave
	Listener  net.Listener            // the Transport closes it
	Dial      DialFunc                // nil for TCP
	TLS       *TLS                    // nil for plaintext
	Logger    *slog.Logger
}

// Transport is a node's end of all its connections to other nodes. It is safe for concurrent use.
type Transport struct {
	options  Options
	ctx      context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup
	dialled  chan struct{}  // a token for each connection that this node opened
	warnings rate.Sometimes // of failed handshakes

	mu         sync.Mutex // guards the rest; never held across I/O
	expelled   chan *Refusal
	self       Identity
	membership Membership
	working    map[kafka.NodeID]string // the address that each node last announced or answered at
	handlers   map[Service]func(context.Context, *Conn)
	conns      map[*Conn]struct{}
	idle       map[route][]*Conn
}

// New starts to accept connections. Until SetMembership it admits them only to the Join service.
func New(options Options) *Transport {
	if options.Dial == nil {
		options.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	t := &Transport{
		options: options,
		self: Identity{
			Node: options.Node, RaftID: options.RaftID, Run: rand.Uint64(), Level: options.Level,
			oldestLevel: oldestLevel, Address: options.Address,
			Directory: options.Directory,
		},
		dialled:  make(chan struct{}, MaxConnections),
		expelled: make(chan *Refusal, 1),
		warnings: rate.Sometimes{Interval: warningInterval},
		working:  map[kafka.NodeID]string{},
		handlers: map[Service]func(context.Context, *Conn){},
		conns:    map[*Conn]struct{}{},
		idle:     map[route][]*Conn{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.tasks.Go(t.accept)
	return t
}

// Handle serves each connection to a service in a goroutine of its own, and
// closes it when serve returns. The context ends when the connection is closed
// on this side. Until a service has a handler, its dialers are told to try later.
func (t *Transport) Handle(service Service, serve func(context.Context, *Conn)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.handlers[service] = serve
}

// Self returns what this node tells others about itself.
func (t *Transport) Self() Identity {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.self
}

// Close ends every connection and waits for the handlers. It may be called more than once.
func (t *Transport) Close() {
	// The port closes first, so that a node which sees its connection end is then refused.
	_ = t.options.Listener.Close() // fails only if it is closed already
	t.cancel()
	t.tasks.Wait()
}
