package node

import (
	"cmp"
	"fmt"
	"net"
	"os"

	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/coordinator/group/machine"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/network"
	"github.com/partita-log/partita/internal/tools/console/access"
	"github.com/partita-log/partita/internal/tools/console/history"
	"github.com/partita-log/partita/internal/tools/console/login"
	"github.com/partita-log/partita/internal/tools/console/pages"
	"github.com/partita-log/partita/internal/tools/console/relay"
	"github.com/partita-log/partita/internal/tools/schema"
)

// serveConsole mounts the pages. A node without them still answers the consoles of the others.
func (n *Node) serveConsole(server *network.Server) error {
	settings := n.settings.Load()
	r := &relay.Relay{Node: n.id, Server: server, Peers: n.peers, Image: n.quorum.Image}
	for i, l := range settings.Listeners {
		if l.Name != n.options.OwnListener {
			bound, _ := n.clients.listeners[i].Addr().(*net.TCPAddr) // any other kind is open to no other machine
			r.Listeners = append(r.Listeners, access.Listener{
				Listener: l, Bound: bound.AddrPort().Addr().Unmap().WithZone(""),
			})
		}
	}
	if n.peers != nil {
		n.peers.Handle(peer.Console, r.Serve)
	}
	visitors := &login.Gate{
		Relay: r, Policy: n.api.Policy, AllowUnencrypted: settings.Console.AllowUnencrypted,
		ReadIndex: n.controller.ReadIndex,
	}
	n.visitors.Store(visitors)
	gauge := history.NewGauge(history.Options{
		NodeID: n.id, Peers: n.peers, Image: n.quorum.Image, Step: cmp.Or(n.options.ChartStep, history.DefaultStep),
		TakeArrivals: n.replicas.TakeArrivals, Awake: n.replicas.Awake, Lags: n.visitLags,
	})
	if !n.hasConsole() {
		return nil
	}
	registry, err := schema.FromSettings(settings.Console.Registry)
	if err != nil {
		return fmt.Errorf("console.schema.registry: %w", err)
	}
	recorder := history.Record(gauge)
	n.closers = append(n.closers, always(recorder.Close))
	n.web.Mount(pages.New(pages.Options{
		Gate: visitors, ClusterID: n.quorum.ClusterID(), Hosts: n.hostNames(), Logger: n.logger, Registry: registry,
		History: recorder,
	}))
	n.closers = append(n.closers, always(registry.Close), always(func() { n.showStage(pages.Stopping) }))
	return nil
}

func (n *Node) hasConsole() bool { return n.web != nil && n.settings.Load().Console.Enabled }

// showStage has the console say why the node does not serve.
func (n *Node) showStage(stage pages.Stage) {
	if n.hasConsole() {
		n.web.Mount(pages.Waiting(n.id, n.hostNames(), stage))
	}
}

// reach is showStage as a step of starting.
func (n *Node) reach(stage pages.Stage) func() error {
	return always(func() { n.showStage(stage) })
}

// visitLags leaves out the groups that are loading.
func (n *Node) visitLags(visit func(group, topic string, lag kafka.Lag)) (partitions int) {
	logs := n.logRanges(n.groups.ConsumedTopics())
	n.groups.Lags(logs, func(l machine.TopicLag) { visit(l.Group, l.Topic, l.Lag) })
	for _, ranges := range logs {
		partitions += len(ranges)
	}
	return partitions
}

// hostNames returns the names by which a browser may reach the HTTP port. Some may be empty.
func (n *Node) hostNames() []string {
	settings := n.settings.Load()
	machine, _ := os.Hostname() // a machine without a name is reached by its address
	names := append([]string{machine}, settings.Console.Hosts...)
	addresses := []string{settings.HTTPListen, settings.ClusterAdvertise}
	for _, l := range settings.Listeners {
		addresses = append(addresses, l.Listen, l.Advertise)
	}
	for _, address := range addresses {
		host, _, _ := net.SplitHostPort(address) // it is valid or empty
		names = append(names, host)
	}
	return names
}
