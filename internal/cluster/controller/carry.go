package controller

import (
	"context"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/resize"
)

// ReportCarry commits a node's progress in a carry. The node learns the outcome from the image.
func (c *Controller) ReportCarry(ctx context.Context, report resize.CarryReport) error {
	return c.commitOwn(ctx, func(d *decision) error {
		topic := d.image.TopicByID(report.Topic)
		update, differs := report.Decide(topic)
		if !differs {
			return nil
		}
		d.write(update)
		for _, earlier := range resize.VoidedBy(update, topic) {
			d.write(earlier)
		}
		return nil
	})
}

// checkCompaction judges what new topic defaults, and settings of its own, do to a topic's resize.
func (d *decision) checkCompaction(topic *metadata.Topic, defaults *config.Broker, own map[string]string) error {
	if topic.Tiered {
		return d.checkTieredCompaction(topic, defaults.Topic(own))
	}
	if topic.Resize == nil && topic.Carrying() == nil {
		return nil
	}
	return resize.CheckCompaction(topic, d.settings.Topic(topic.Settings).Compact, defaults.Topic(own).Compact)
}

// carryOf returns that of a goal's step. It deletes records, so the topic must be compacted now. A split that is
// ordered only because it revives partitions has no hash that was proven.
func (d *decision) carryOf(c course) metadata.Carry {
	goal := c.resize.Goal
	if d.settings.Topic(c.topic.Settings).Compact && (goal.Ordered || c.folds()) {
		return goal.Carry
	}
	return metadata.Carry{Stopped: goal.Carry.Stopped}
}
