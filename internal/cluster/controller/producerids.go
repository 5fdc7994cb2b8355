package controller

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/kafka"
)

// producerIDBlock is how many ids one entry reserves. A restart abandons the rest of its block.
const producerIDBlock = 1000

// producerIDs is the unused part of this node's block.
type producerIDs struct {
	turn      *semaphore.Weighted // guards the rest
	next, end kafka.ProducerID
}

// NextProducerID returns an id that the cluster has never given out.
func (c *Controller) NextProducerID(ctx context.Context) (kafka.ProducerID, error) {
	ctx, cancel := context.WithTimeout(ctx, quorum.MaxWait)
	defer cancel()
	ids := &c.producerIDs
	if err := ids.turn.Acquire(ctx, 1); err != nil {
		return kafka.NoProducer, fmt.Errorf("wait for a block of producer ids: %w", err)
	}
	defer ids.turn.Release(1)
	if ids.next == ids.end {
		var first kafka.ProducerID
		err := c.commitOwn(ctx, func(d *decision) error {
			first = d.image.NextProducerID()
			d.write(metadata.ReserveProducerIDs{End: first + producerIDBlock})
			return nil
		})
		if err != nil {
			return kafka.NoProducer, err
		}
		ids.next, ids.end = first, first+producerIDBlock
	}
	ids.next++
	return ids.next - 1, nil
}
