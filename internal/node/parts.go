package node

import (
	"github.com/partita-log/partita/internal/controller"
	"github.com/partita-log/partita/internal/fence"
	"github.com/partita-log/partita/internal/quorum"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/store"
)

// Parts are the insides of a node, for a simulation to drive and to check.
type Parts struct {
	Quorum     *quorum.Quorum
	Controller *controller.Controller
	Replicas   *replica.Manager
	Store      *store.Store
	Growth     *fence.Keeper
}

// Parts returns the node's parts, which work until it stops.
func (n *Node) Parts() Parts { return Parts{n.quorum, n.controller, n.replicas, n.store, n.growth} }
