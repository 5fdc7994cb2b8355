package client

import (
	"cmp"
	"context"

	"github.com/partita-log/partita/internal/ownapi"
)

// AcceptLoss gives up the data directory of a node that is down, and returns what is lost with it.
func (c *Conn) AcceptLoss(ctx context.Context, query ownapi.LossQuery) ([]ownapi.LostTopic, error) {
	reply, err := askAnyNode(ctx, c, query)
	return reply.Topics, cmp.Or(err, errorIn(reply.Outcome))
}
