package node

import (
	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/replica/share"
	"github.com/partita-log/partita/internal/replica/tier"
	"github.com/partita-log/partita/internal/resize/barrier"
	"github.com/partita-log/partita/internal/resize/keys"
	"github.com/partita-log/partita/internal/resize/usage"
	"github.com/partita-log/partita/internal/storage/store"
)

// Parts are the insides of a node, for a simulation to drive and to check.
type Parts struct {
	Quorum     *quorum.Quorum
	Controller *controller.Controller
	Replicas   *replica.Manager
	Store      *store.Store
	Growth     *barrier.Manager
	Keys       *keys.Finder
	Census     *usage.Tracker
	Shares     *share.Manager
	Tier       *tier.Manager // nil without a bucket
}

// Parts returns the node's parts, which work until it stops.
func (n *Node) Parts() Parts {
	return Parts{
		Quorum: n.quorum, Controller: n.controller, Replicas: n.replicas, Store: n.store, Growth: n.growth,
		Keys: n.keys, Census: n.census, Shares: n.shares, Tier: n.tier,
	}
}
