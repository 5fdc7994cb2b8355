package controller

import (
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
)

// decision gathers the records of one entry. It reads no clock and does no I/O, so it can be made again from a later
// image, or thrown away. Its image is the one that it began from: node and edit show what it has changed since.
type decision struct {
	image    *metadata.Image
	settings *config.Broker
	newID    func() kafka.TopicID
	now      time.Time // to the millisecond, as it is stored

	records         []metadata.Record // apart from changes to existing partitions, which entry adds
	notes           []note
	losses          [metadata.LossCauses]bool
	bucket          *metadata.Bucket // nil unless it has changed
	deleted         []metadata.DeletedTopic
	addedPartitions int
	mutations       mutations
	nodes           map[kafka.NodeID]*metadata.Node // those that it has changed
	topics          map[string]*topicBuilder
	scratch         partitionBuilder // see editIn
}

func (c *Controller) newDecision(image *metadata.Image) *decision {
	return &decision{
		image: image, settings: c.options.Settings(), newID: kafka.NewUUID, now: time.UnixMilli(time.Now().UnixMilli()),
	}
}

func (d *decision) write(record metadata.Record) { d.records = append(d.records, record) }
