package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cli/client"
)

// throttle limits copying with the settings that Kafka's reassignment tool uses.
// It names all the replicas of a topic, because a list of them could outgrow a
// setting, and because replicas that are in sync are never slowed anyway.
type throttle struct {
	conn   *client.Conn
	nodes  []int32
	topics []string
}

func (r *run) newThrottle() throttle {
	t := throttle{conn: r.Conn}
	for _, node := range r.Survey.Nodes {
		if !node.Down {
			t.nodes = append(t.nodes, node.ID)
		}
	}
	for _, m := range r.Moves {
		if m.Copies() > 0 {
			t.topics = append(t.topics, m.Topic)
		}
	}
	for _, p := range r.Survey.Partitions {
		if p.Moving() {
			t.topics = append(t.topics, p.Topic)
		}
	}
	slices.Sort(t.topics)
	t.topics = slices.Compact(t.topics)
	return t
}

func (t throttle) set(ctx context.Context, rate int64) error {
	return t.alter(ctx, "set the throttle", kadm.SetConfig, new(strconv.FormatInt(rate, 10)), new("*"))
}

func (t throttle) clear(ctx context.Context) error {
	if err := t.alter(ctx, "clear the throttle", kadm.DeleteConfig, nil, nil); err != nil {
		return fmt.Errorf("%w; `partita cluster rebalance --throttle RATE` clears it when it ends", err)
	}
	return nil
}

// alter goes on after a failure, and returns the first. Only a node itself takes its settings, so one that is down must not hold up the rest.
func (t throttle) alter(ctx context.Context, action string, op kadm.IncrementalOp, rate, replicas *string) (first error) {
	send := func(where, setting string, value *string, request func(context.Context, []kadm.AlterConfig) (kadm.AlterConfigsResponses, error)) {
		ctx, cancel := t.conn.Bound(ctx)
		defer cancel()
		replies, err := request(ctx, []kadm.AlterConfig{
			{Op: op, Name: "leader.replication.throttled." + setting, Value: value},
			{Op: op, Name: "follower.replication.throttled." + setting, Value: value},
		})
		for _, reply := range replies {
			if !errors.Is(reply.Err, kerr.UnknownTopicOrPartition) {
				err = cmp.Or(err, client.Refusal(reply.Err, reply.ErrMessage))
			}
		}
		first = cmp.Or(first, t.conn.Explain(action+" on "+where, err))
	}
	for _, node := range t.nodes {
		send(fmt.Sprint("node ", node), "rate", rate, func(ctx context.Context, changes []kadm.AlterConfig) (kadm.AlterConfigsResponses, error) {
			return t.conn.Admin.AlterBrokerConfigs(ctx, changes, node)
		})
	}
	for topics := range slices.Chunk(t.topics, window) {
		send("the topics", "replicas", replicas, func(ctx context.Context, changes []kadm.AlterConfig) (kadm.AlterConfigsResponses, error) {
			return t.conn.Admin.AlterTopicConfigs(ctx, changes, topics...)
		})
	}
	return first
}
