package controller

import (
	"context"

	"github.com/partita-log/partita/internal/cluster/metadata"
)

// CountDamageLoss records that an operator has given up damaged records.
func (c *Controller) CountDamageLoss(ctx context.Context) error {
	return c.commit(ctx, false, func(d *decision) error {
		d.countLoss(metadata.DamagedRecords)
		return nil
	})
}
