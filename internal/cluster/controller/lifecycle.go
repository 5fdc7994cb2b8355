package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

// shutdownLimit bounds a controlled shutdown. Whatever is left then fails over as after a crash.
const shutdownLimit = 5 * time.Second

// RegisterNode records that a node has started; the node must not serve before
// it returns. The registration's Level is metadata.CurrentLevel as that node
// knows it, and its Epoch is ignored. With a cluster port it waits for a quorum until ctx ends.
func (c *Controller) RegisterNode(ctx context.Context, node metadata.Node) error {
	for {
		var refusal error
		err := c.commitOwn(ctx, func(d *decision) error {
			switch members, _ := c.options.Quorum.Roster(); {
			case slices.Equal(members, []kafka.NodeID{node.ID}):
				d.fenceAllBut(node.ID)
			case len(members) > 1 && len(d.image.Nodes()) == 0:
				d.expectFounders(without(members, node.ID))
			}
			//rule:kip966-report-unclean-shutdown
			mayHaveLostData := c.options.MayHaveLostData
			refusal = d.registerNode(node, mayHaveLostData)
			return refusal
		})
		if err == nil {
			break
		}
		if refusal != nil {
			return refusal
		}
		if c.options.Peers == nil || !clock.Sleep(ctx, c.options.Settings().HeartbeatInterval) {
			return fmt.Errorf("register with the cluster: %w", err)
		}
		c.warn("cannot register yet; a majority of the voters must be up", err)
	}
	registered := c.options.Quorum.Image().Node(node.ID)
	if registered == nil || registered.Directory != node.Directory {
		return displaced(node.ID, registered)
	}
	if node.ID == c.self {
		c.nodeEpoch.Store(uint64(registered.Epoch))
	}
	return nil
}

// NodeEpoch returns the epoch of this run of the node, or 0 before it has registered.
func (c *Controller) NodeEpoch() metadata.Index { return metadata.Index(c.nodeEpoch.Load()) }

// Run keeps a registered node in its cluster until ctx ends. It returns an
// error if the cluster goes on without this run of the node, which must then stop.
func (c *Controller) Run(ctx context.Context) error {
	if peers := c.options.Peers; peers != nil {
		peers.Handle(peer.Heartbeat, c.sendHeartbeats)
	}
	c.logEnds.Handle()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tasks.Go(func() { c.keepLease(ctx) })
	tasks.Go(func() { c.govern(ctx) })

	image := c.awaitImage(ctx, func(image *metadata.Image) bool { return c.checkRun(image) != nil })
	if image == nil {
		return nil
	}
	return c.checkRun(image)
}

// checkRun says why this run of the node must end, if it must.
func (c *Controller) checkRun(image *metadata.Image) error {
	switch node := image.Node(c.self); {
	case node == nil || node.Epoch > c.NodeEpoch():
		return displaced(c.self, node)
	case node.Epoch < c.NodeEpoch(): // the image is from before this run registered
		return nil
	default:
		return checkGuarded(image, *node) // ACLs may have come while it was fenced
	}
}

// ErrDisplaced means that the cluster no longer counts this process as one of its nodes.
var ErrDisplaced = errors.New("this node is no longer part of the cluster")

func displaced(id kafka.NodeID, successor *metadata.Node) error {
	if successor == nil {
		return fmt.Errorf("%w: node %d was unregistered; to bring it back, join with an empty data directory",
			ErrDisplaced, id)
	}
	return fmt.Errorf("%w: another process, at %q, has registered as node %d; give every node an id of its own",
		ErrDisplaced, successor.Endpoints, id)
}

// ShutDown hands the Raft leadership and every partition to other nodes, as far
// as that can be done soon. The node must go on serving until it returns. It reports
// whether there are other nodes for its clients to move to.
func (c *Controller) ShutDown(ctx context.Context) bool {
	settings := c.options.Settings()
	if !settings.ControlledShutdown || len(c.images.Get().Nodes()) == 1 || !c.Leased() {
		return false
	}
	var watch sync.WaitGroup
	defer watch.Wait()
	ctx, cancel := context.WithTimeout(ctx, shutdownLimit)
	defer cancel()
	watch.Go(func() {
		defer cancel()
		for ctx.Err() == nil && !c.quorumGone(ctx) {
			clock.Sleep(ctx, settings.HeartbeatInterval)
		}
	})

	err := c.commitOwn(ctx, func(d *decision) error {
		d.beginStopping(c.self, c.NodeEpoch())
		return nil
	})
	if err != nil {
		c.options.Logger.Warn("stopping without handing over partitions, because there is no quorum")
		return false
	}
	// Only now that all know this node to be stopping, or two that stop together would pass the office back and forth.
	c.handOver(ctx)
	c.awaitImage(ctx, func(image *metadata.Image) bool { return !awaitsSuccessor(image, c.self) })
	// Clients hear of the new leaders from this node, which is quicker than finding it gone.
	clock.Sleep(ctx, settings.HeartbeatInterval)
	c.handOver(ctx) // it may have won an election meanwhile
	return slices.ContainsFunc(c.images.Get().Nodes(), func(node metadata.Node) bool { return node.Active() })
}

// handOver is worth one election timeout: after that an election is no slower.
func (c *Controller) handOver(ctx context.Context) {
	image := c.images.Get()
	_, voters := c.options.Quorum.Roster()
	heirs := filter(without(voters, c.self), func(id kafka.NodeID) bool { return image.Node(id).Active() })
	if leader, _, ok := c.options.Quorum.Leader(); !ok || leader != c.self || len(heirs) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, c.options.Settings().ElectionTimeout)
	defer cancel()
	if err := c.options.Quorum.HandOver(ctx); err != nil {
		c.options.Logger.Info("could not hand over the quorum's leadership", "error", err)
	}
}

// quorumGone reports whether so many voters refuse connections that the rest are no majority.
func (c *Controller) quorumGone(ctx context.Context) bool {
	if c.options.Peers == nil {
		return false
	}
	_, voters := c.options.Quorum.Roster()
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

// UnregisterNode removes a node that holds no replica from the quorum and the
// cluster. If the node is up, it stops. The quorum comes first, since it may need
// that node's vote; if the last step is then missed, the active controller takes it.
func (c *Controller) UnregisterNode(ctx context.Context, id kafka.NodeID) error {
	err := c.commit(ctx, false, func(d *decision) error {
		if d.node(id) == nil && c.isMember(id) { // it joined, but never registered
			return nil
		}
		return d.retireNode(id)
	})
	if err == nil && c.isMember(id) {
		err = c.options.Quorum.RemoveMember(ctx, id)
	}
	if err != nil || id == c.self {
		return err
	}
	return c.commit(ctx, false, func(d *decision) error { return d.unregisterNode(id) })
}

func (c *Controller) isMember(id kafka.NodeID) bool {
	members, _ := c.options.Quorum.Roster()
	return slices.Contains(members, id)
}
