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

// settle waits until every node shows that many partitions, each in sync and with its preferred leader.
// It asks for the elections, which Kafka by itself holds only every five minutes.
func (c cluster) settle(ctx context.Context, partitions int) error {
	for {
		err := c.checkSettled(ctx, partitions)
		if errors.Is(err, errOtherLeader) {
			_, electErr := c.Nodes[0].Request(ctx, kmsg.NewPtrElectLeadersRequest())
			err = errors.Join(err, electErr)
		}
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the cluster has not settled: %w: %w", ctx.Err(), err)
		case <-time.After(watchInterval):
		}
	}
}

func (c cluster) checkSettled(ctx context.Context, partitions int) error {
	for _, node := range c.Nodes {
		l, err := readLayout(ctx, node)
		if err == nil {
			err = l.checkSettled(partitions)
		}
		if err != nil {
			return fmt.Errorf("node %d: %w", node.ID, err)
		}
	}
	return nil
}
