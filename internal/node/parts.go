package node

import (
	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/resize/barrier"
	"github.com/partita-log/partita/internal/storage/store"
)

// Parts are the insides of a node, for a simulation to drive and to check.
type Parts struct {
	Quorum     *quorum.Quorum
	Controller *controller.Controller
	Replicas   *replica.Manager
	Store      *store.Store
	Growth     *barrier.Manager
}

// Parts returns the node's parts, which work until it stops.
func (n *Node) Parts() Parts { return Parts{n.quorum, n.controller, n.replicas, n.store, n.growth} }
