package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
)

// Most of these requests are Partita's own: ask IsPartita first. Their errors are for Explain.

// askAnyNode goes on to the next node while one is out of reach.
func askAnyNode[R any](ctx context.Context, c *Conn, ask func(node int32) (R, error)) (reply R, err error) {
	brokers, err := c.brokers(ctx)
	if err != nil {
		return reply, err
	}
	err = kerr.BrokerNotAvailable
	for _, broker := range brokers.NodeIDs() {
		reply, err = ask(broker)
		if !IsOutage(err) {
			break
		}
	}
	return reply, err
}

// onCoordinator repeats a request while its coordinator is moving or loading.
func onCoordinator[R any](ctx context.Context, try func() (R, error)) (R, error) {
	for {
		result, err := try()
		if !errors.Is(err, kerr.NotCoordinator) && !errors.Is(err, kerr.CoordinatorLoadInProgress) &&
			!errors.Is(err, kerr.CoordinatorNotAvailable) {
			return result, err
		}
		if !clock.Sleep(ctx, metadataMinAge) {
			return result, err
		}
	}
}

// Growths describes how some topics have grown, in the order of their names.
func (c *Conn) Growths(ctx context.Context, topics ...string) ([]ext.Topic, error) {
	return askAnyNode(ctx, c, func(node int32) ([]ext.Topic, error) {
		return admin.Growths(ctx, c.RequestOwn, node, topics...)
	})
}

// Resizes is admin.Resizes for any cluster. It is empty unless that is Partita.
func (c *Conn) Resizes(ctx context.Context) (map[string]ext.Progress, error) {
	if partita, err := c.IsPartita(ctx); !partita {
		return nil, err
	}
	return askAnyNode(ctx, c, func(node int32) (map[string]ext.Progress, error) {
		return admin.Resizes(ctx, c.RequestOwn, node)
	})
}

// HoldsOn asks every node for the holds on some topics, or without any on all. They come by topic and group.
func (c *Conn) HoldsOn(ctx context.Context, topics ...string) ([]ext.Holding, error) {
	brokers, err := c.brokers(ctx)
	if err != nil {
		return nil, err
	}
	holdings, err := onCoordinator(ctx, func() ([]ext.Holding, error) {
		return admin.Holds(ctx, c.RequestOwn, brokers.NodeIDs(), ext.HoldsQuery{Topics: topics})
	})
	if err != nil {
		return nil, err
	}
	return holdings, nil
}

// HoldsOf returns a group's holds on some topics, or without any on each grown topic that it uses.
func (c *Conn) HoldsOf(ctx context.Context, group string, topics ...string) ([]ext.Holding, error) {
	return c.askCoordinator(ctx, group, ext.HoldsQuery{Group: &group, Topics: topics})
}

// Release lifts a group's holds on some topics, or without any on all. It returns those that it lifted.
func (c *Conn) Release(ctx context.Context, group string, topics ...string) ([]ext.Holding, error) {
	return c.askCoordinator(ctx, group, ext.ReleaseQuery{Group: group, Topics: topics})
}

func (c *Conn) askCoordinator(
	ctx context.Context, group string, query ext.Query[ext.HoldsReply],
) ([]ext.Holding, error) {
	return onCoordinator(ctx, func() ([]ext.Holding, error) {
		node, err := c.coordinatorOf(ctx, group)
		if err != nil {
			return nil, err
		}
		reply, err := admin.AskOwn(ctx, c.RequestOwn, node, query)
		return reply.Holdings, cmp.Or(err, admin.ErrorIn(reply.Outcome))
	})
}

func (c *Conn) coordinatorOf(ctx context.Context, group string) (node int32, _ error) {
	found, err := (&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{group}}).RequestWith(ctx, c.client)
	if err != nil {
		return 0, err
	}
	if len(found.Coordinators) != 1 {
		return 0, fmt.Errorf("the cluster named %d coordinators for one group", len(found.Coordinators))
	}
	return found.Coordinators[0].NodeID, kerr.ErrorForCode(found.Coordinators[0].ErrorCode)
}

// SeesAllGroups reports whether a list of the groups is whole.
// Without Describe on the cluster, ACLs silently shorten it.
func (c *Conn) SeesAllGroups(ctx context.Context) (bool, error) {
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeClusterAuthorizedOperations = true
	reply, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return false, err
	}
	return reply.ClusterAuthorizedOperations&(1<<kmsg.ACLOperationDescribe) != 0, kerr.ErrorForCode(reply.ErrorCode)
}
