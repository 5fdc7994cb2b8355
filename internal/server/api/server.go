// Package api serves Kafka's requests, as KafkaApis does. Each file is one API or one family of them, and decodes,
// calls the layers below, and encodes. A handler has its API's name: Fetch is Server.fetch. The routing table in
// routes.go lists them all, and is also the source of the ApiVersions reply.
//
// Every request passes the same steps, in session.Admit and session.Serve: the checks of its API key, size and login;
// that of its version; the wait for this node's lease (lease.go); the wait for the memory that it will take (cost.go);
// and then its handler, which checks the ACLs that its route declares.
//
// A connection's requests are served one at a time, so its session and caller need no lock. Only a Produce reply is
// completed later, beside the next request, and it therefore copies what it needs of the caller.
package api

import (
	"context"
	"log/slog"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/meter"
	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/coordinator/group"
	"github.com/partita-log/partita/internal/coordinator/txn"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/replica/fetch"
	"github.com/partita-log/partita/internal/replica/heal"
	"github.com/partita-log/partita/internal/replica/share"
	"github.com/partita-log/partita/internal/replica/tier"
	"github.com/partita-log/partita/internal/resize/auto"
	"github.com/partita-log/partita/internal/resize/barrier"
	"github.com/partita-log/partita/internal/resize/driver"
	"github.com/partita-log/partita/internal/resize/fold"
	"github.com/partita-log/partita/internal/resize/gate"
	"github.com/partita-log/partita/internal/resize/keys"
	"github.com/partita-log/partita/internal/resize/usage"
	"github.com/partita-log/partita/internal/resize/verdict"
	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/server/auth/sasl"
	"github.com/partita-log/partita/internal/server/quota"
)

// Options are the parts of a node that requests reach.
type Options struct {
	NodeID       kafka.NodeID
	ClusterID    kafka.UUID
	Logger       *slog.Logger
	Settings     func() *config.Broker
	Image        func() *metadata.Image
	Controller   *controller.Controller
	QuorumStatus func(context.Context) (quorum.Status, error)
	Groups       *group.Coordinator
	Transactions *txn.Coordinator
	Replicas     *replica.Manager
	Healer       *heal.Healer
	Shares       *share.Manager
	Tier         *tier.Manager // nil without a bucket
	Auto         *auto.Runner
	Listeners    map[string]Listener // by name
	Growth       *barrier.Manager
	Folds        *fold.Manager
	Gates        *gate.Manager
	Resizer      *driver.Driver
	Keys         *keys.Finder
	Census       *usage.Tracker
	Examiner     *verdict.Examiner
	// RestoreTopic brings back a deleted topic under a name.
	RestoreTopic func(ctx context.Context, deleted metadata.DeletedTopic, name string) error
	// LogRanges asks the leaders of some topics. What it returns may lack any topic or partition.
	LogRanges func(topics map[kafka.TopicID]bool) map[kafka.TopicID][]kafka.LogRange
	Peers     *peer.Transport // nil without a cluster port
	Policy    *acl.Policy     // nil if ACLs are off
	Traffic   *meter.Traffic  // may be nil
}

// Server implements network.Handler.
type Server struct {
	Options
	routes    map[kmsg.Key]*route
	fetches   *fetch.Sessions
	logins    *sasl.Server
	usage     *quota.Manager
	mutations *quota.Manager // has windows of its own
	charges   *peer.Endpoint[mutationCharge, struct{}]
	maxCost   int // of one request
	started   time.Time

	lastProduce lastUse
	denials     denialLog
}

// NewServer returns a server that owns no goroutine, so it needs no closing.
func NewServer(options Options) *Server {
	s := &Server{Options: options, routes: map[kmsg.Key]*route{}, logins: sasl.NewServer(), started: time.Now()}
	s.fetches = fetch.NewSessions(s.Replicas, s.Settings().FetchSessionSlots)
	s.maxCost = affordableCost()
	s.usage = quota.NewManager(s.Settings().QuotaWindows, s.Settings().QuotaWindow)
	s.mutations = quota.NewManager(s.Settings().MutationWindows+1, s.Settings().MutationWindow) // all count for a burst
	s.charges = mutationsCall.Bind(s.NodeID, s.Peers, s.takeCharge)
	s.charges.Handle()
	for _, r := range routingTable() {
		s.routes[r.key] = &r
	}
	return s
}

// caller is the client at the other end of a connection.
type caller struct {
	ClientID string     // of the request being served
	Host     string     // its IP address
	addr     netip.Addr // the same, for ACLs
	// Principal is who the client has proved to be. It does not change once any handler has seen it.
	Principal auth.Principal
	Listener  string // the name of the one that it came in by, in upper case
	login     login
	vouched   bool // by a console, in place of a login
	refusals  refusals
	software  string            // as it says in ApiVersions
	producer  *barrier.Producer // nil until it has produced
	forwarder *forwarder        // nil until it has produced to a partition that a fold retired
	reader    *gate.Reader      // nil until it has fetched
	census    *usage.Conn       // nil until it has produced or fetched
}

// identity is that of the request being served.
func (c *caller) identity() kafka.Identity { return c.givenIdentity().Clipped() }

func (c *caller) givenIdentity() kafka.Identity {
	return kafka.Identity{Principal: string(c.Principal), Host: c.Host, ClientID: c.ClientID, Software: c.software}
}
