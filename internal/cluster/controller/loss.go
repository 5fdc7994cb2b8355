package controller

import (
	"context"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// LostPartition is a partition whose only complete copy is in a data directory that is given up.
type LostPartition struct {
	kafka.TopicPartition
	// Whole means that it has no other replica at all, and so begins again at offset 0.
	Whole bool
}

// AcceptLoss gives up the data directory of a node that is down, so that another may take its place. It returns
// the partitions that lose records by that.
func (c *Controller) AcceptLoss(ctx context.Context, id kafka.NodeID, validateOnly bool) ([]LostPartition, error) {
	var lost []LostPartition
	err := c.commit(ctx, validateOnly, func(d *decision) (err error) {
		lost, err = d.acceptLoss(id)
		return err
	})
	return lost, err
}

// acceptLoss leaves no partition waiting for the node's replica. Each that depended on it then goes to the longest
// log among its replicas, so if the directory does return before that, nothing is lost after all.
func (d *decision) acceptLoss(id kafka.NodeID) ([]LostPartition, error) {
	switch node := d.node(id); {
	case node == nil:
		return nil, unknownNode(id)
	case !node.Fenced:
		return nil, kafka.Errorf(kerr.InvalidRequest,
			"node %d is running, so its data directory is not lost; check the id with `partita cluster status`", id)
	}
	var lost []LostPartition
	for _, name := range d.image.OnlyCopiesOn(id) {
		replicas := d.image.Topic(name.Topic).Partitions.At(name.Partition).Replicas
		lost = append(lost, LostPartition{name, len(replicas) == 1})
	}
	d.editAll(func(p *partitionBuilder) {
		if !slices.Contains(p.Replicas, id) {
			return
		}
		p.removeFromISRAndELR(id)
		p.LastKnownELR = without(p.LastKnownELR, id)
	})
	if len(lost) > 0 {
		d.countLoss(metadata.LostDirectory)
		d.note(slog.LevelWarn,
			"an operator accepted the loss of a data directory, and of the records that only it held",
			slog.Int("node", int(id)), slog.Int("partitions", len(lost)), slog.String("first", lost[0].String()))
	}
	return lost, nil
}

// countLoss notes that the decision may lose acknowledged records. It is one event, for any number of partitions.
func (d *decision) countLoss(cause metadata.LossCause) { d.losses[cause] = true }

// lossRecords is empty while some node's release does not know the record. The log then tells of the event alone.
func (d *decision) lossRecords() (records []metadata.Record) {
	for cause, happened := range d.losses {
		if happened && d.level() >= metadata.SecondLevel {
			records = append(records, d.image.CountLoss(metadata.LossCause(cause), d.now))
		}
	}
	return records
}
