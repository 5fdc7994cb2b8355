package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

// controlledShutdownLimit bounds a controlled shutdown. Whatever is left then fails over as after a crash.
const controlledShutdownLimit = 5 * time.Second

// ControlledShutdown hands the Raft leadership and every partition to other nodes, as far as that can be done soon.
// The node must go on serving until it returns. It reports whether there are other nodes for its clients to move to.
func (c *Controller) ControlledShutdown(ctx context.Context) bool {
	settings := c.options.Settings()
	if !settings.ControlledShutdown || len(c.images.Get().Nodes()) == 1 || !c.Leased() {
		return false
	}
	var watch sync.WaitGroup
	defer watch.Wait()
	ctx, cancel := context.WithTimeout(ctx, controlledShutdownLimit)
	defer cancel()
	watch.Go(func() {
		defer cancel()
		for ctx.Err() == nil && !c.quorumGone(ctx) {
			clock.Sleep(ctx, settings.HeartbeatInterval)
		}
	})

	err := c.commitOwn(ctx, func(d *decision) error {
		d.beginControlledShutdown(c.self, c.BrokerEpoch())
		return nil
	})
	if err != nil {
		c.options.Logger.Warn("stopping without handing over partitions, because there is no quorum")
		return false
	}
	// The Raft leadership moves only now that all know this node to be stopping,
	// or two that stop together would pass it back and forth.
	c.transferQuorumLeadership(ctx)
	c.awaitImage(ctx, func(image *metadata.Image) bool { return !awaitsSuccessor(image, c.self) })
	// Clients hear of the new leaders from this node, which is quicker than finding it gone.
	clock.Sleep(ctx, settings.HeartbeatInterval)
	c.transferQuorumLeadership(ctx) // it may have won an election meanwhile
	return slices.ContainsFunc(c.images.Get().Nodes(), func(node metadata.Node) bool { return node.Active() })
}

// transferQuorumLeadership is worth one election timeout: after that an election is no slower.
func (c *Controller) transferQuorumLeadership(ctx context.Context) {
	image := c.images.Get()
	_, voters := c.options.Quorum.Members()
	candidates := filter(without(voters, c.self), func(id kafka.NodeID) bool { return image.Node(id).Active() })
	if leader, _, ok := c.options.Quorum.Leader(); !ok || leader != c.self || len(candidates) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, c.options.Settings().ElectionTimeout)
	defer cancel()
	if err := c.options.Quorum.TransferLeadership(ctx); err != nil {
		c.options.Logger.Info("could not hand over the quorum's leadership", "error", err)
	}
}

// quorumGone reports whether so many voters refuse connections that the rest are no majority.
func (c *Controller) quorumGone(ctx context.Context) bool {
	if c.options.Peers == nil {
		return false
	}
	_, voters := c.options.Quorum.Members()
	up := voters
	for _, id := range without(voters, c.self) {
		if c.refuses(ctx, id) {
			up = without(up, id)
		}
	}
	return 2*len(up) <= len(voters)
}

func (c *Controller) refuses(ctx context.Context, id kafka.NodeID) bool {
	ctx, cancel := context.WithTimeout(ctx, c.options.Settings().HeartbeatInterval)
	defer cancel()
	conn, err := c.options.Peers.Dial(ctx, id, peer.Heartbeat)
	if err == nil {
		_ = conn.Close() // never fails
	}
	return peer.IsRefused(err)
}

// beginControlledShutdown moves every partition that has somewhere to go off a broker, in one broker epoch.
func (d *decision) beginControlledShutdown(id kafka.NodeID, epoch metadata.Index) {
	if current := d.node(id); current != nil && current.Epoch == epoch && !current.InControlledShutdown {
		node := *current
		node.InControlledShutdown = true
		d.putNode(node)
		d.editAll(unchanged)
	}
}

// awaitsSuccessor reports whether a node leads a partition that an active replica could take over
// once it has caught up.
func awaitsSuccessor(image *metadata.Image, id kafka.NodeID) bool {
	active := func(replica kafka.NodeID) bool { return image.Node(replica).Active() }
	for p := range image.Placements() {
		if p.Leader == id && slices.ContainsFunc(p.Replicas, active) {
			return true
		}
	}
	return false
}
