package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/test/broker"
)

const (
	clusterSize   = 3
	settleTimeout = 5 * time.Minute
	// watchInterval is long enough that asking takes little from the nodes.
	watchInterval = 250 * time.Millisecond
	// markerTopic has one empty partition, which no figure counts.
	markerTopic = "marker"
)

// cluster is three nodes of either kind, on which every partition has three replicas.
type cluster struct{ *broker.Cluster }

// addrsWithout maps the ids of all nodes but one, which may be nil, to their addresses.
func (c cluster) addrsWithout(absent *broker.Broker) map[int32]string {
	addrs := map[int32]string{}
	for _, node := range c.Nodes {
		if node != absent {
			addrs[node.ID] = node.Addr
		}
	}
	return addrs
}

// evenTopic leaves placement to the broker.
func evenTopic(name string, partitions int) kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: clusterSize}
}

// topicLedBy prefers one leader for all partitions.
func topicLedBy(leader int32, name string, partitions int) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	var replicas []int32
	for i := range int32(clusterSize) {
		replicas = append(replicas, (leader-1+i)%clusterSize+1)
	}
	for partition := range int32(partitions) {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: partition, Replicas: replicas})
	}
	return topic
}

func (c cluster) createTopic(ctx context.Context, topic kmsg.CreateTopicsRequestTopic) (load.Topic, error) {
	resp, err := c.Nodes[0].Request(ctx, &kmsg.CreateTopicsRequest{
		TimeoutMillis: int32(adminTimeout.Milliseconds()), Topics: []kmsg.CreateTopicsRequestTopic{topic},
	})
	if err != nil {
		return load.Topic{}, fmt.Errorf("create topic %s: %w", topic.Topic, err)
	}
	created := resp.(*kmsg.CreateTopicsResponse).Topics[0]
	if err := kerr.ErrorForCode(created.ErrorCode); err != nil {
		return load.Topic{}, fmt.Errorf("create topic %s: %w", topic.Topic, err)
	}
	return load.Topic{ID: created.TopicID}, nil
}

// createMarker must come before the first settle.
func (c cluster) createMarker(ctx context.Context) error {
	_, err := c.createTopic(ctx, evenTopic(markerTopic, 1))
	return err
}

// settle waits until every node shows that many partitions, each in sync and with its preferred leader.
// It asks for the elections, which Kafka by itself holds only every five minutes.
func (c cluster) settle(ctx context.Context, partitions int) error {
	if err := c.catchUp(ctx); err != nil {
		return err
	}
	return c.await(ctx, func(node *broker.Broker) error {
		l, err := readLayout(ctx, node)
		if err != nil {
			return err
		}
		if err = l.checkSettled(partitions); errors.Is(err, errOtherLeader) {
			_, electErr := node.Request(ctx, kmsg.NewPtrElectLeadersRequest())
			return errors.Join(err, electErr)
		}
		return err
	})
}

// catchUp waits until every node has applied all metadata so far, by watching for a new setting of markerTopic.
// While Kafka creates many logs, it shows full in-sync sets that may have shrunk long since.
func (c cluster) catchUp(ctx context.Context) error {
	const setting = "retention.ms"
	marker := fmt.Sprint(time.Now().UnixMilli())
	altered, err := c.Nodes[0].Request(ctx, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: markerTopic, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: setting, Value: &marker}}},
	}})
	if err == nil {
		err = kerr.ErrorForCode(altered.(*kmsg.AlterConfigsResponse).Resources[0].ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("set %s: %w", setting, err)
	}
	return c.await(ctx, func(node *broker.Broker) error {
		resp, err := node.Request(ctx, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: markerTopic, ConfigNames: []string{setting}},
		}})
		if err != nil {
			return err
		}
		if shown := resp.(*kmsg.DescribeConfigsResponse).Resources[0].Configs; len(shown) == 0 || *shown[0].Value != marker {
			return errors.New("its metadata is behind")
		}
		return nil
	})
}

// await polls until check accepts all nodes in one pass.
func (c cluster) await(ctx context.Context, check func(*broker.Broker) error) error {
	for next := 0; next < len(c.Nodes); {
		node := c.Nodes[next]
		err := check(node)
		if err == nil {
			next++
			continue
		}
		if err := node.Crashed(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("node %d has not settled: %w: %w", node.ID, ctx.Err(), err)
		case <-time.After(watchInterval):
			next = 0
		}
	}
	return nil
}
