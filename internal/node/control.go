package node

import (
	"context"

	"github.com/partita-log/partita/internal/controller"
	"github.com/partita-log/partita/internal/metadata"
)

// control is the node's part in the cluster's decisions.
type control struct {
	controller *controller.Controller
}

// register also starts a new leader epoch in each partition that the node leads.
func (n *Node) register(ctx context.Context) error {
	n.controller = controller.New(controller.Options{Quorum: n.quorum, Settings: n.settings.Load, Logger: n.logger})
	host, port, err := advertised(n.settings.Load().Advertise, n.settings.Load().Listen, n.kafka.Addr())
	if err != nil {
		return err
	}
	return n.controller.RegisterNode(ctx, metadata.Node{
		ID: n.id, Directory: n.dir.DirectoryID, Host: host, Port: port, Rack: n.settings.Load().Rack, Level: metadata.CurrentLevel,
	})
}
