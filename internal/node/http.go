package node

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/partita-log/partita/internal/base/meter"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/node/health"
	"github.com/partita-log/partita/internal/server/httpport"
	"github.com/partita-log/partita/internal/server/network"
	"github.com/partita-log/partita/internal/tools/console/access"
	"github.com/partita-log/partita/internal/tools/console/login"
	"github.com/partita-log/partita/internal/tools/console/pages"
)

// Instruments are the routes that only the command gives a node. The
// libraries behind them add routes to the default mux of whatever imports them.
type Instruments struct {
	// Metrics is given a function that returns nil while the node does not serve.
	Metrics  func(read func(*http.Request) (*health.Reading, error)) http.Handler
	Profiles http.Handler
}

// monitoring is what the HTTP port sees of the node.
type monitoring struct {
	traffic  *meter.Traffic                 // nil if there are no metrics
	monitor  atomic.Pointer[health.Monitor] // nil unless the node serves
	visitors atomic.Pointer[login.Gate]     // set before monitor
	stopping atomic.Bool
}

func (n *Node) listenForHTTP() (err error) {
	settings, instruments := n.settings.Load(), n.options.Instruments
	if settings.HTTPListen == "" {
		return nil
	}
	n.http, err = n.bind(settings.HTTPListen, "HTTP", "--http")
	if err != nil {
		return err
	}
	options := httpport.Options{Logger: n.logger, Health: n.shownFault, Readiness: n.readiness}
	if instruments.Profiles != nil {
		options.Profiles = access.CheckHost(n.hostNames(), instruments.Profiles)
	}
	if instruments.Metrics != nil {
		n.traffic, options.Metrics = new(meter.Traffic), instruments.Metrics(n.readHealth)
	}
	if settings.Console.Enabled {
		options.Pages = pages.Waiting(n.id, n.hostNames(), pages.Recovering)
	}
	n.web = httpport.Serve(n.http, options)
	n.closers = append(n.closers, n.web.Close)
	return nil
}

// watch is needed without an HTTP port too: other nodes ask for watermarks.
func (n *Node) watch(clients *network.Server) {
	n.monitor.Store(health.New(health.Options{
		NodeID: n.id, Settings: n.settings.Load, Quorum: n.quorum, Controller: n.controller, Peers: n.peers,
		Store: n.store, Replicas: n.replicas, Groups: n.groups, Traffic: n.traffic, Connections: clients.Connections,
		Healer: n.healer, Shares: n.shares, Tier: n.tier, Bucket: n.bucket,
	}))
	n.closers = append(n.closers, always(func() { n.monitor.Store(nil) }))
}

// logRanges knows nothing while the node starts or stops.
func (n *Node) logRanges(topics map[kafka.TopicID]bool) map[kafka.TopicID][]kafka.LogRange {
	if monitor := n.monitor.Load(); monitor != nil {
		return monitor.AskLeaders(topics)
	}
	return nil
}

func (n *Node) readHealth(r *http.Request) (*health.Reading, error) {
	if monitor := n.monitor.Load(); monitor != nil {
		return n.visitors.Load().Scrape(r, monitor.Read)
	}
	return nil, nil
}

// shownFault leaves a fault's text to the log where names are guarded, because it may name a topic or a group.
func (n *Node) shownFault() error {
	fault, visitors := n.fault(), n.visitors.Load()
	if fault != nil && (visitors == nil || visitors.GuardsNames()) {
		return errors.New("a fault is stopping this node; its log has the cause")
	}
	return fault
}

func (n *Node) readiness(ctx context.Context) error {
	switch monitor := n.monitor.Load(); {
	case n.fault() != nil:
		return n.shownFault()
	case n.stopping.Load():
		return errors.New("this node is stopping")
	case monitor == nil:
		return errors.New("this node is starting: it is recovering its data, or waiting for its cluster")
	default:
		return monitor.Ready(ctx)
	}
}
