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

// sighting is what was found at one address.
type sighting struct {
	address string
	err     error         // why no node answered
	who     peer.Identity // if one did
	refusal *peer.Refusal // if it turned this node down
	peers   string        // the founders that it was given, if it belongs to no cluster yet
}

// seeds returns the addresses that the operator gave.
func (o Options) seeds() []string { return append(slices.Sorted(maps.Values(o.Peers)), o.Join...) }

// survey looks at all addresses at once.
func survey(ctx context.Context, transport *peer.Transport, addresses []string) []sighting {
	addresses = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(addresses))), func(a string) bool {
		return a == ""
	})
	sightings := make([]sighting, len(addresses))
	var looking sync.WaitGroup
	for i, address := range addresses {
		looking.Go(func() { sightings[i] = look(ctx, transport, address) })
	}
	looking.Wait()
	return sightings
}

func look(ctx context.Context, transport *peer.Transport, address string) sighting {
	conn, err := transport.DialAddress(ctx, address)
	if refusal, ok := errors.AsType[*peer.Refusal](err); ok {
		return sighting{address: address, who: refusal.By, refusal: refusal}
	}
	if err != nil {
		return sighting{address: address, err: err}
	}
	defer conn.Close()
	s := sighting{address: address, who: conn.Identity()}
	if s.who.Cluster.IsZero() {
		if r, err := request(ctx, conn, askPeers, nil); err == nil && r.kind == replyDone {
			s.peers = string(r.body)
		}
	}
	return s
}

// others returns the sightings of nodes other than this very process.
func others(sightings []sighting, self peer.Identity) []sighting {
	return slices.DeleteFunc(slices.Clone(sightings), func(s sighting) bool {
		return s.err != nil || s.who.Run == self.Run
	})
}

// checkPlace decides from a survey whether a member is where it belongs. It is
// confirmed by a fellow member at one of the operator's addresses.
// Where two clusters meet only one
// side must give way, and never a cluster to a stray: so the stranger is the
// node that asked to join, the one in the minority, or one that starts up alone.
func (o Options) checkPlace(sightings []sighting, startsAlone bool) (confirmed bool, _ *Dismissal) {
	self, foreign := o.Transport.Self(), map[kafka.UUID][]sighting{}
	for _, s := range others(sightings, self) {
		switch {
		case s.who.RaftID == self.RaftID:
			return false, dismissf("node id %d is in use by the running node at %q, whose data directory is a copy "+
				"of this one; give a new node an empty directory and an id of its own", self.Node, s.address)
		case s.refusal != nil && s.refusal.Expels():
			return false, expelledBy(s.refusal)
		case !slices.Contains(o.seeds(), s.address):
		case s.who.Cluster == self.Cluster:
			confirmed = true
		case !s.who.Cluster.IsZero():
			foreign[s.who.Cluster] = append(foreign[s.who.Cluster], s)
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

// watchSeeds goes on with Form's check until the node is in touch with fellow members.
func (q *Quorum) watchSeeds() {
	seeds := q.options.seeds()
	for len(seeds) > 0 && q.pause(q.running, nil, q.options.timeout()) == nil {
		if v := q.view.Get(); v.leader != kafka.NoNode && len(v.roster.members) > 1 {
			return
		}
		confirmed, dismissal := q.options.checkPlace(survey(q.running, q.options.Transport, seeds), false)
		if dismissal != nil {
			_ = q.post(q.running, func(d *driver) { d.fault = dismissal }) // fails if it has stopped already
		}
		if confirmed || len(q.options.Peers) == 1 {
			return
		}
	}
}
