package client

import (
	"cmp"
	"context"

	"github.com/partita-log/partita/internal/kafka/ext"
)

// AcceptLoss gives up the data directory of a node that is down, and returns what is lost with it.
func (c *Conn) AcceptLoss(ctx context.Context, query ext.LossQuery) ([]ext.LostTopic, error) {
	reply, err := askAnyNode(ctx, c, query)
	return reply.Topics, cmp.Or(err, errorIn(reply.Outcome))
}
