package controller

import (
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// registerNode ends a node's earlier run and begins the next. Each partition
// that it leads gets a new epoch: it may have lost unsynced records, and must not
// give their offsets to others within the same epoch, since nobody could then tell
// the two histories apart. Unless it lost more it stays in each ISR, whose other
// members may have died with it and not be fenced yet.
func (d *decision) registerNode(node metadata.Node, mayHaveLostData bool) error {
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
	node.Epoch = 0
	d.putNode(node)
	doubted := 0
	d.editAll(func(p *draft) {
		if !mayHaveLostData {
			p.newEpoch = p.newEpoch || p.Leader == node.ID
			return
		}
		if !slices.Contains(p.Replicas, node.ID) {
			return
		}
		if len(p.Replicas) == 1 && p.OnlyCopyOn(node.ID) { // with more replicas, a survey decides and counts
			d.countLoss(metadata.LossyRestart)
		}
		p.disqualify(node.ID)
		doubted++
	})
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

// verdict is what the sessions say of one run of a node.
type verdict struct {
	node     kafka.NodeID
	epoch    metadata.Index
	fenced   bool
	impaired bool
	reason   string
}

// judgeNodes takes all verdicts at once, so that no partition moves to a node that the next one fences.
func (d *decision) judgeNodes(verdicts []verdict) {
	var impaired []kafka.NodeID
	for _, v := range verdicts {
		before := d.node(v.node)
		if before == nil || before.Epoch != v.epoch {
			continue
		}
		node := *before
		node.Fenced, node.Impaired = v.fenced, v.impaired
		if node.Fenced == before.Fenced && node.Impaired == before.Impaired {
			continue
		}
		if node.Impaired && !before.Impaired {
			impaired = append(impaired, node.ID)
		}
		d.putNode(node)
		d.noteVerdict(*before, v)
	}
	if len(d.nodes) > 0 {
		d.editAll(func(p *draft) { d.relieve(p, impaired) })
	}
}

// fenceAllBut comes before the registration of a node that has recovered the quorum
// alone, so that it does not wait out the sessions of nodes that are lost.
func (d *decision) fenceAllBut(survivor kafka.NodeID) {
	var verdicts []verdict
	for _, node := range d.image.Nodes() {
		if node.ID != survivor {
			verdicts = append(verdicts, verdict{
				node: node.ID, epoch: node.Epoch, fenced: true, reason: "it is no longer a member of the quorum",
			})
		}
	}
	d.judgeNodes(verdicts)
}

// relieve drops followers that have just become unable to write, where the ISR
// can spare them. Every produce would otherwise wait until they counted as lagging.
func (d *decision) relieve(p *draft, impaired []kafka.NodeID) {
	for _, id := range impaired {
		d.dropInactive(p)
		d.chooseLeader(p)
		if id != p.Leader && len(p.ISR) > p.MinISR {
			p.leave(id)
		}
	}
}

func (d *decision) noteVerdict(before metadata.Node, v verdict) {
	node, reason := slog.Int("node", int(v.node)), slog.String("reason", v.reason)
	switch {
	case v.fenced && before.Stopping:
		d.note(slog.LevelInfo, "a node has stopped", node)
	case v.fenced:
		d.note(slog.LevelWarn, "fenced a node", node, reason)
	case v.impaired:
		d.note(slog.LevelWarn, "moved leaderships off a node", node, reason)
	default:
		d.note(slog.LevelInfo, "a node is back in service", node)
	}
}

// beginStopping moves every partition that has somewhere to go off one run of a node.
func (d *decision) beginStopping(id kafka.NodeID, epoch metadata.Index) {
	if current := d.node(id); current != nil && current.Epoch == epoch && !current.Stopping {
		node := *current
		node.Stopping = true
		d.putNode(node)
		d.editAll(asIs)
	}
}

// awaitsSuccessor reports whether a node leads a partition that an active replica could take over
// once it has caught up.
func awaitsSuccessor(image *metadata.Image, id kafka.NodeID) bool {
	active := func(replica kafka.NodeID) bool { return image.Node(replica).Active() }
	for topic := range image.Topics() {
		for _, p := range topic.Partitions {
			if p.Leader == id && slices.ContainsFunc(p.Replicas, active) {
				return true
			}
		}
	}
	return false
}

// retireNode keeps new partitions off a node that is about to be unregistered.
func (d *decision) retireNode(id kafka.NodeID) error {
	if d.node(id) == nil {
		return unknownNode(id)
	}
	err := checkRemovable(d.image, id)
	if err == nil {
		d.beginStopping(id, d.node(id).Epoch)
	}
	return err
}

// unregisterNode does nothing if the node is already gone.
func (d *decision) unregisterNode(id kafka.NodeID) error {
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
	d.write(metadata.UnregisterNode{Node: id})
	if len(d.image.NodeSettings(id)) > 0 {
		d.write(metadata.SetNodeSettings{Node: id})
	}
	d.note(slog.LevelInfo, "removed a node from the cluster", slog.Int("node", int(id)))
}

func replicasOn(image *metadata.Image, id kafka.NodeID) (count int, first kafka.TopicPartition) {
	for topic := range image.Topics() {
		for number, p := range topic.Partitions {
			if !slices.Contains(p.Replicas, id) {
				continue
			}
			count++
			if count == 1 {
				first = kafka.TopicPartition{Topic: topic.Name, Partition: kafka.Partition(number)}
			}
		}
	}
	return count, first
}

func unknownNode(id kafka.NodeID) error {
	return kafka.Errorf(kerr.BrokerIDNotRegistered, "node %d is not in the cluster", id)
}
