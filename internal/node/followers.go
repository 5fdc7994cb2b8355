package node

import (
	"sync/atomic"

	"github.com/partita-log/partita/internal/group"
	"github.com/partita-log/partita/internal/metadata"
	"github.com/partita-log/partita/internal/replica"
)

// followers are the parts that act on the metadata.
type followers struct {
	replicas  *replica.Manager
	groups    *group.Coordinator
	following atomic.Bool // replicas and groups exist, and want every delta
}

// follow starts the parts that act on the metadata. Nothing proposes a change meanwhile.
func (n *Node) follow() (err error) {
	image := n.quorum.Image()
	n.replicas, err = replica.Start(replica.Options{NodeID: n.id, Store: n.store, Settings: n.settings.Load, Logger: n.logger}, image)
	if err != nil {
		return err
	}
	n.groups = group.New(group.Options{NodeID: n.id, Log: offsetsLog{n.replicas}, Settings: n.settings.Load, Logger: n.logger})
	n.closers = append(n.closers, always(n.groups.Close))
	n.groups.Apply(metadata.Diff(metadata.Empty(), image))
	n.following.Store(true)
	return nil
}

func (n *Node) applyToFollowers(delta metadata.Delta) {
	if !n.following.Load() {
		return
	}
	if err := n.replicas.Apply(delta); err != nil {
		n.fail(err)
	}
	n.groups.Apply(delta)
}
