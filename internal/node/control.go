package node

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
)

// control is the node's part in the cluster's decisions.
type control struct {
	controller  *controller.Controller
	controlling atomic.Bool // the controller exists, and wants every delta
}

// register ends the node's earlier run in the cluster's eyes, and keeps this one's session from then on.
func (n *Node) register(ctx context.Context) error {
	settings := n.settings.Load()
	n.controller = controller.New(controller.Options{
		Quorum: n.quorum, Peers: n.peers, Settings: n.settings.Load, Logger: n.logger,
		MayHaveLostData: n.mayHaveLostData(), LogEnd: n.logEnd, Health: n.health,
	})
	n.controlling.Store(true)
	self := metadata.Node{
		ID: n.id, Directory: n.dir.DirectoryID, Endpoints: n.clients.endpoints, Rack: settings.Rack, Level: n.level,
	}
	self.Unguarded = settings.Security.ACL.OffByDefault()
	if err := n.controller.RegisterBroker(ctx, self); err != nil {
		return err
	}
	var running sync.WaitGroup
	session, end := context.WithCancel(n.running)
	running.Go(func() {
		if err := n.controller.Run(session); err != nil {
			n.fail(err)
		}
	})
	n.closers = append(n.closers, always(running.Wait), always(end))
	return nil
}

func (n *Node) applyToControl(delta metadata.Delta) {
	if n.controlling.Load() {
		n.controller.Apply(delta)
	}
}
