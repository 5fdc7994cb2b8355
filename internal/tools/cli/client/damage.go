package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
)

// Damage asks every node that is up for its damaged replicas, of which Apache Kafka has none to tell.
// With an error, they are those of the other nodes.
func (c *Conn) Damage(ctx context.Context) ([]ext.Damage, error) {
	all := []ext.Damage{}
	if isPartita, err := c.IsPartita(ctx); !isPartita {
		return all, err
	}
	brokers, first := c.Admin.ListBrokers(ctx)
	for _, node := range brokers.NodeIDs() {
		reply, err := admin.AskOwn(ctx, c.RequestOwn, node, ext.DamageQuery{})
		if err := cmp.Or(err, admin.ErrorIn(reply.Outcome)); err != nil && first == nil {
			first = fmt.Errorf("node %d did not say whether it has damage: %w", node, err)
		}
		all = append(all, reply.Replicas...)
	}
	SortDamage(all)
	return all, first
}

// SortDamage orders replicas by topic, partition and node.
func SortDamage(all []ext.Damage) {
	slices.SortFunc(all, func(a, b ext.Damage) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Node, b.Node))
	})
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
