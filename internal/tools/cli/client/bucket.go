package client

import (
	"context"

	"github.com/partita-log/partita/internal/tools/admin"
)

// Bucket is admin.ReadBucket for every node that is up. Apache Kafka has nothing to tell.
func (c *Conn) Bucket(ctx context.Context) (*admin.Bucket, error) {
	if isPartita, err := c.IsPartita(ctx); !isPartita {
		return nil, err
	}
	brokers, err := c.brokers(ctx)
	if err != nil {
		return nil, err
	}
	return admin.ReadBucket(ctx, c.RequestOwn, brokers.NodeIDs())
}
