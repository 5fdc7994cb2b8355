package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/kafka/ext"
)

// Damaged asks some of Partita's nodes for their damaged replicas. With an error, they are those of the other nodes.
func Damaged(ctx context.Context, send SendOwn, nodes []int32) ([]ext.Damage, error) {
	all := []ext.Damage{}
	var first error
	for _, node := range nodes {
		reply, err := AskOwn(ctx, send, node, ext.DamageQuery{})
		if err := cmp.Or(err, ErrorIn(reply.Outcome)); err != nil && first == nil {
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

// damage notes the replicas that are known to be damaged.
func (c *collector) damage(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	c.snapshot.Damage, err = Damaged(ctx, c.Own, c.snapshot.brokerIDs())
	return err
}
