package client

import (
	"cmp"
	"context"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
)

// AcceptLoss gives up the data directory of a node that is down, and returns what is lost with it.
func (c *Conn) AcceptLoss(ctx context.Context, query ext.LossQuery) ([]ext.LostTopic, error) {
	return askAnyNode(ctx, c, func(node int32) ([]ext.LostTopic, error) {
		reply, err := admin.AskOwn(ctx, c.RequestOwn, node, query)
		return reply.Topics, cmp.Or(err, admin.ErrorIn(reply.Outcome))
	})
}
