package controller

import (
	"log/slog"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// fencingChange is the state that the heartbeats call for in one broker epoch: fenced or unfenced, impaired or not.
type fencingChange struct {
	node     kafka.NodeID
	epoch    metadata.Index
	fenced   bool
	impaired bool
	reason   string
}

// updateFencing takes all changes at once, so that no partition moves to a broker that the next one fences.
// It ignores a change for an earlier broker epoch.
func (d *decision) updateFencing(changes []fencingChange) {
	var impaired []kafka.NodeID
	for _, change := range changes {
		before := d.node(change.node)
		if before == nil || before.Epoch != change.epoch {
			continue
		}
		node := *before
		node.Fenced, node.Impaired = change.fenced, change.impaired
		if node.Fenced == before.Fenced && node.Impaired == before.Impaired {
			continue
		}
		if node.Impaired && !before.Impaired {
			impaired = append(impaired, node.ID)
		}
		d.putNode(node)
		d.noteFencing(*before, change)
	}
	if len(d.nodes) > 0 {
		d.editAll(func(p *partitionBuilder) { d.removeImpairedFromISR(p, impaired) })
	}
}

// fenceAllBut comes before the registration of a node that has recovered the quorum
// alone, so that it does not wait out the sessions of nodes that are lost.
func (d *decision) fenceAllBut(survivor kafka.NodeID) {
	var changes []fencingChange
	for _, node := range d.image.Nodes() {
		if node.ID != survivor {
			changes = append(changes, fencingChange{
				node: node.ID, epoch: node.Epoch, fenced: true, reason: "it is no longer a member of the quorum",
			})
		}
	}
	d.updateFencing(changes)
}

// removeImpairedFromISR drops followers that have just become unable to write, where the ISR
// can spare them. Every produce would otherwise wait until they counted as lagging.
func (d *decision) removeImpairedFromISR(p *partitionBuilder, impaired []kafka.NodeID) {
	for _, id := range impaired {
		d.removeInactiveFromISR(p)
		d.electLeader(p)
		if id != p.Leader && len(p.ISR) > p.MinISR {
			p.removeFromISR(id)
		}
	}
}

func (d *decision) noteFencing(before metadata.Node, change fencingChange) {
	node, reason := slog.Int("node", int(change.node)), slog.String("reason", change.reason)
	switch {
	case change.fenced && before.InControlledShutdown:
		d.note(slog.LevelInfo, "a node has stopped", node)
	case change.fenced:
		d.note(slog.LevelWarn, "fenced a node", node, reason)
	case change.impaired:
		d.note(slog.LevelWarn, "moved leaderships off a node", node, reason)
	default:
		d.note(slog.LevelInfo, "a node is back in service", node)
	}
}
