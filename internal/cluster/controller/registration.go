package controller

import (
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// registerBroker begins a new broker epoch. Each partition that the broker leads gets a new leader epoch: it may have
// lost unsynced records, and must not give their offsets to others within the same epoch, since nobody could then
// tell the two histories apart. Unless it lost more it stays in each ISR, whose other members may have died with it
// and not be fenced yet.
func (d *decision) registerBroker(node metadata.Node, mayHaveLostData bool) error {
	if err := d.image.CheckDirectory(node.ID, node.Directory); err != nil {
		return err
	}
	if err := checkGuarded(d.image, node); err != nil {
		return err
	}
	earlier := d.node(node.ID)
	//rule:kip966-new-directory
	if earlier != nil && earlier.Directory != node.Directory {
		mayHaveLostData = true
	}
	if d.image.AwaitsFounder(node.ID) {
		mayHaveLostData = false
	}
	node.Epoch = 0 // which stands for the index of this entry
	d.putNode(node)
	doubted := 0
	d.editAll(func(p *partitionBuilder) {
		if !mayHaveLostData {
			p.newEpoch = p.newEpoch || p.Leader == node.ID
			return
		}
		if !slices.Contains(p.Replicas, node.ID) {
			return
		}
		// With more replicas, unclean recovery decides and counts.
		if len(p.Replicas) == 1 && p.Placement().OnlyCopyOn(node.ID) {
			d.countLoss(metadata.LossyRestart)
		}
		p.removeFromISRAndELR(node.ID)
		doubted += p.count
	})
	if doubted > 0 {
		d.doubt(node.ID, kafka.TopicID{})
	}
	if doubted > 0 && earlier.Level > 0 { // a founder's first start has nothing to lose
		d.note(slog.LevelWarn,
			"this node may have lost records; its replicas catch up before they lead, "+
				"but a partition's only replica leads with what it kept", slog.Int("replicas", doubted))
	}
	d.raiseInternalTopics()
	return nil
}

// expectFounders comes before a cluster's first registration, and enters the founders as nodes that are down. A topic
// that is created before the last of them has started then gets its full count of replicas.
func (d *decision) expectFounders(founders []kafka.NodeID) {
	for _, id := range founders {
		d.putNode(metadata.Node{ID: id, Fenced: true})
	}
}

// retireNode keeps new partitions off a node that is about to be unregistered.
func (d *decision) retireNode(id kafka.NodeID) error {
	if d.node(id) == nil {
		return unknownNode(id)
	}
	err := checkRemovable(d.image, id)
	if err == nil {
		d.beginControlledShutdown(id, d.node(id).Epoch)
	}
	return err
}

// unregisterBroker does nothing if the node is already gone.
func (d *decision) unregisterBroker(id kafka.NodeID) error {
	if d.node(id) == nil {
		return nil
	}
	err := checkRemovable(d.image, id)
	if err == nil {
		d.dropNode(id)
	}
	return err
}

// checkRemovable refuses a node that holds replicas: they may be the only copies.
func checkRemovable(image *metadata.Image, id kafka.NodeID) error {
	if len(image.Nodes()) == 1 {
		return kafka.Errorf(kerr.InvalidRequest, "node %d is the only node of the cluster", id)
	}
	if count, first := replicasOn(image, id); count > 0 {
		return kafka.Errorf(kerr.InvalidRequest,
			"node %d still holds replicas (%d, the first being %s); "+
				"move them with `partita cluster decommission` or a reassignment", id, count, first)
	}
	return nil
}

func (d *decision) dropNode(id kafka.NodeID) {
	d.write(metadata.UnregisterBroker{Node: id})
	d.dropFromBucket(id)
	if len(d.image.NodeSettings(id)) > 0 {
		d.write(metadata.SetNodeSettings{Node: id})
	}
	d.note(slog.LevelInfo, "removed a node from the cluster", slog.Int("node", int(id)))
}

func replicasOn(image *metadata.Image, id kafka.NodeID) (count int, first kafka.TopicPartition) {
	held := func(p *metadata.Placement) bool { return slices.Contains(p.Replicas, id) }
	for placement, partitions := range image.Placements() {
		if held(placement) {
			count += partitions
		}
	}
	for topic, number := range image.Where(held) {
		return count, kafka.TopicPartition{Topic: topic.Name, Partition: number}
	}
	return 0, first
}

func unknownNode(id kafka.NodeID) error {
	return kafka.Errorf(kerr.BrokerIDNotRegistered, "node %d is not in the cluster", id)
}
