package client

import (
	"cmp"
	"context"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
)

// Damage asks every node that is up for its damaged replicas, of which Apache Kafka has none to tell.
// With an error, they are those of the other nodes.
func (c *Conn) Damage(ctx context.Context) ([]ext.Damage, error) {
	if isPartita, err := c.IsPartita(ctx); !isPartita {
		return []ext.Damage{}, err
	}
	brokers, unlisted := c.brokers(ctx)
	all, err := admin.Damaged(ctx, c.RequestOwn, brokers.NodeIDs())
	return all, cmp.Or(unlisted, err)
}

// Repair has a node go through all of its replicas of a topic, and returns those that it could not heal. The timeout
// applies to each step.
func (c *Conn) Repair(ctx context.Context, node int32, query ext.RepairQuery) (all []ext.Damage, err error) {
	for {
		step, cancel := c.Bound(ctx)
		reply, err := admin.AskOwn(step, c.RequestOwn, node, query)
		cancel()
		all = append(all, reply.Replicas...)
		if err := cmp.Or(err, admin.ErrorIn(reply.Outcome)); err != nil || reply.Next == nil {
			return all, err
		}
		query.From = *reply.Next
	}
}
