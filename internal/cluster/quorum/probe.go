package quorum

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

// probe is what was found at one address.
type probe struct {
	address string
	err     error         // why no node answered
	who     peer.Identity // if one did
	refusal *peer.Refusal // if it turned this node down
	peers   string        // the founders that it was given, if it belongs to no cluster yet
}

// bootstrapAddresses returns those that the operator gave.
func (o Options) bootstrapAddresses() []string {
	return append(slices.Sorted(maps.Values(o.Peers)), o.Join...)
}

// probeAll looks at all addresses at once.
func probeAll(ctx context.Context, transport *peer.Transport, addresses []string) []probe {
	addresses = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(addresses))), func(a string) bool {
		return a == ""
	})
	probes := make([]probe, len(addresses))
	var looking sync.WaitGroup
	for i, address := range addresses {
		looking.Go(func() { probes[i] = probeOne(ctx, transport, address) })
	}
	looking.Wait()
	return probes
}

func probeOne(ctx context.Context, transport *peer.Transport, address string) probe {
	conn, err := transport.DialAddress(ctx, address)
	if refusal, ok := errors.AsType[*peer.Refusal](err); ok {
		return probe{address: address, who: refusal.By, refusal: refusal}
	}
	if err != nil {
		return probe{address: address, err: err}
	}
	defer conn.Close()
	p := probe{address: address, who: conn.Identity()}
	if p.who.Cluster.IsZero() {
		if r, err := request(ctx, conn, askPeers, nil); err == nil && r.kind == replyDone {
			p.peers = string(r.body)
		}
	}
	return p
}

// others returns the probes of nodes other than this very process.
func others(probes []probe, self peer.Identity) []probe {
	return slices.DeleteFunc(slices.Clone(probes), func(p probe) bool {
		return p.err != nil || p.who.Run == self.Run
	})
}

// checkPlace decides from some probes whether a member is where it belongs. It is confirmed by a fellow member at one
// of the operator's addresses. Where two clusters meet only one side must give way, and never a cluster to a stray:
// so the stranger is the node that asked to join, the one in the minority, or one that starts up alone.
func (o Options) checkPlace(probes []probe, startsAlone bool) (confirmed bool, _ *Dismissal) {
	self, foreign := o.Transport.Self(), map[kafka.UUID][]probe{}
	for _, p := range others(probes, self) {
		switch {
		case p.who.RaftID == self.RaftID:
			return false, dismissf("node id %d is in use by the running node at %q, whose data directory is a copy "+
				"of this one; give a new node an empty directory and an id of its own", self.Node, p.address)
		case p.refusal != nil && p.refusal.Expels():
			return false, expelledBy(p.refusal)
		case !slices.Contains(o.bootstrapAddresses(), p.address):
		case p.who.Cluster == self.Cluster:
			confirmed = true
		case !p.who.Cluster.IsZero():
			foreign[p.who.Cluster] = append(foreign[p.who.Cluster], p)
		}
	}
	for cluster, seen := range foreign {
		if !confirmed && (len(o.Join) > 0 || 2*len(seen) > len(o.Peers) || startsAlone) {
			return false, dismissf("this node's data directory belongs to cluster %s, but node %d at %q to cluster "+
				"%s; correct --data, --peers or --join, or start with an empty directory to join that cluster",
				self.Cluster, seen[0].who.Node, seen[0].address, cluster)
		}
	}
	return confirmed, nil
}

// watchBootstrapAddresses goes on with Form's check until the node is in touch with fellow members.
func (q *Quorum) watchBootstrapAddresses() {
	addresses := q.options.bootstrapAddresses()
	for len(addresses) > 0 && q.pause(q.running, nil, q.options.timeout()) == nil {
		if v := q.view.Get(); v.leader != kafka.NoNode && len(v.membership.members) > 1 {
			return
		}
		confirmed, dismissal := q.options.checkPlace(probeAll(q.running, q.options.Transport, addresses), false)
		if dismissal != nil {
			_ = q.post(q.running, func(d *driver) { d.fault = dismissal }) // fails if it has stopped already
		}
		if confirmed || len(q.options.Peers) == 1 {
			return
		}
	}
}
