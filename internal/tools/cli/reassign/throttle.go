package reassign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
)

const (
	leaderPrefix   = "leader.replication.throttled."
	followerPrefix = "follower.replication.throttled."
	everyReplica   = "*"
)

// throttle limits copying with the settings that Kafka's reassignment tool uses.
// It names all the replicas of a topic, because a list of them could outgrow a
// setting, and because replicas that are in sync are never slowed anyway.
type throttle struct {
	conn   *client.Conn
	nodes  []int32
	topics []string // those being copied
	others []string
}

func (r *run) newThrottle() throttle {
	t := throttle{conn: r.Conn}
	for _, node := range r.Cluster.Nodes {
		if !node.Down {
			t.nodes = append(t.nodes, node.ID)
		}
	}
	copied := map[string]bool{}
	for _, p := range r.Cluster.Partitions {
		copied[p.Topic] = copied[p.Topic] || p.Moving()
	}
	for _, m := range r.Moves {
		copied[m.Topic] = copied[m.Topic] || m.Copies() > 0
	}
	for _, topic := range slices.Sorted(maps.Keys(copied)) {
		if copied[topic] {
			t.topics = append(t.topics, topic)
		} else {
			t.others = append(t.others, topic)
		}
	}
	return t
}

func (t throttle) set(ctx context.Context, rate int64) error {
	return t.alter(ctx, "set the throttle", kadm.SetConfig, new(strconv.FormatInt(rate, 10)), new(everyReplica))
}

func (t throttle) clear(ctx context.Context) error {
	leftovers, err := t.leftovers(ctx)
	t.topics = slices.Concat(t.topics, leftovers)
	if err := cmp.Or(t.alter(ctx, "clear the throttle", kadm.DeleteConfig, nil, nil), err); err != nil {
		return fmt.Errorf("%w; `partita cluster rebalance --throttle RATE` clears it when it ends", err)
	}
	return nil
}

// leftovers finds the other topics that are throttled, as a run that was killed leaves them.
func (t throttle) leftovers(ctx context.Context) (topics []string, err error) {
	ctx, cancel := t.conn.Bound(ctx)
	defer cancel()
	for batch := range slices.Chunk(t.others, window) {
		request := kmsg.NewPtrDescribeConfigsRequest()
		for _, topic := range batch {
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
				ConfigNames: []string{leaderPrefix + "replicas"},
			})
		}
		reply, err := request.RequestWith(ctx, t.conn)
		if err != nil {
			return topics, t.conn.Explain("look for throttled topics", err)
		}
		for _, topic := range reply.Resources {
			if len(topic.Configs) > 0 && text(topic.Configs[0].Value) == everyReplica {
				topics = append(topics, topic.ResourceName)
			}
		}
	}
	return topics, nil
}

// alter goes on after a failure, and returns the first.
// Only a node itself takes its settings, so one that is down must not hold up the rest.
func (t throttle) alter(
	ctx context.Context, action string, op kadm.IncrementalOp, rate, replicas *string,
) (first error) {
	send := func(
		where, setting string,
		value *string,
		request func(context.Context, []kadm.AlterConfig) (kadm.AlterConfigsResponses, error),
	) {
		ctx, cancel := t.conn.Bound(ctx)
		defer cancel()
		replies, err := request(ctx, []kadm.AlterConfig{
			{Op: op, Name: leaderPrefix + setting, Value: value},
			{Op: op, Name: followerPrefix + setting, Value: value},
		})
		for _, reply := range replies {
			if !errors.Is(reply.Err, kerr.UnknownTopicOrPartition) {
				err = cmp.Or(err, admin.Refusal(reply.Err, reply.ErrMessage))
			}
		}
		first = cmp.Or(first, t.conn.Explain(action+" on "+where, err))
	}
	for _, node := range t.nodes {
		send(fmt.Sprint("node ", node), "rate", rate,
			func(ctx context.Context, changes []kadm.AlterConfig) (kadm.AlterConfigsResponses, error) {
				return t.conn.Admin.AlterBrokerConfigs(ctx, changes, node)
			})
	}
	for topics := range slices.Chunk(t.topics, window) {
		send("the topics", "replicas", replicas,
			func(ctx context.Context, changes []kadm.AlterConfig) (kadm.AlterConfigsResponses, error) {
				return t.conn.Admin.AlterTopicConfigs(ctx, changes, topics...)
			})
	}
	return first
}
