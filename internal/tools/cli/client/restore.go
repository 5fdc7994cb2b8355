package client

import (
	"cmp"
	"context"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
)

// DeletedTopics lists those with a name, or all, that can be restored from the bucket.
func (c *Conn) DeletedTopics(ctx context.Context, name string) ([]ext.DeletedTopic, error) {
	return askAnyNode(ctx, c, func(node int32) ([]ext.DeletedTopic, error) {
		reply, err := admin.AskOwn(ctx, c.RequestOwn, node, ext.DeletedQuery{Topic: name})
		return reply.Topics, cmp.Or(err, admin.ErrorIn(reply.Outcome))
	})
}

// RestoreTopic brings back a deleted topic.
func (c *Conn) RestoreTopic(ctx context.Context, query ext.RestoreQuery) error {
	_, err := askAnyNode(ctx, c, func(node int32) (ext.RestoreReply, error) {
		reply, err := admin.AskOwn(ctx, c.RequestOwn, node, query)
		return reply, cmp.Or(err, admin.ErrorIn(reply.Outcome))
	})
	return err
}
