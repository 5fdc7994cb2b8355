package rig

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
	// ClusterSize is also the number of replicas.
	ClusterSize = 3
	// SettleTimeout is enough for Kafka to create thousands of replicas.
	SettleTimeout = 5 * time.Minute
	// watchInterval is long enough that asking takes little from the nodes.
	watchInterval = 250 * time.Millisecond
	// markerTopic has one empty partition, which no figure counts.
	markerTopic = "marker"
)

// Cluster is three nodes of either kind, on which every partition has three replicas.
type Cluster struct{ *broker.Cluster }

// AddrsWithout maps the ids of all nodes but one, which may be nil, to their addresses.
func (c Cluster) AddrsWithout(absent *broker.Broker) map[int32]string {
	addrs := map[int32]string{}
	for _, node := range c.Nodes {
		if node != absent {
			addrs[node.ID] = node.Addr
		}
	}
	return addrs
}

// EvenTopic leaves placement to the broker.
func EvenTopic(name string, partitions int) kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: ClusterSize}
}

// PlacedTopic gives each partition the preferred leader that leader returns for it.
func PlacedTopic(name string, partitions int, leader func(partition int) int32) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for partition := range partitions {
		placed := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition)}
		for i := range int32(ClusterSize) {
			placed.Replicas = append(placed.Replicas, (leader(partition)-1+i)%ClusterSize+1)
		}
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, placed)
	}
	return topic
}

// CreateTopic does not wait for the partitions.
func (c Cluster) CreateTopic(ctx context.Context, topic kmsg.CreateTopicsRequestTopic) (load.Topic, error) {
	return createTopic(ctx, c.Nodes[0], topic)
}

// Settle waits until every node shows that many partitions, each in sync and with its preferred leader.
// It asks for the elections, which Kafka by itself holds only every five minutes.
func (c Cluster) Settle(ctx context.Context, partitions int) error {
	ctx, cancel := context.WithTimeout(ctx, SettleTimeout)
	defer cancel()
	if err := c.catchUp(ctx); err != nil {
		return err
	}
	return c.await(ctx, func(node *broker.Broker) error {
		l, err := ReadLayout(ctx, node)
		if err != nil {
			return err
		}
		err = l.checkSettled(partitions)
		if errors.Is(err, errOtherLeader) {
			_, electErr := node.Request(ctx, kmsg.NewPtrElectLeadersRequest())
			return errors.Join(err, electErr)
		}
		return err
	})
}

// catchUp waits until every node has applied all metadata so far, by watching for a new setting of markerTopic.
// While Kafka creates many logs, it shows full in-sync sets that may have shrunk long since.
func (c Cluster) catchUp(ctx context.Context) error {
	const setting = "retention.ms"
	marker := fmt.Sprint(time.Now().UnixMilli())
	altered, err := c.Nodes[0].Request(ctx, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{
		{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: markerTopic,
			Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: setting, Value: &marker}},
		},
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
		if shown := resp.(*kmsg.DescribeConfigsResponse).Resources[0].Configs; len(shown) == 0 ||
			*shown[0].Value != marker {
			return errors.New("its metadata is behind")
		}
		return nil
	})
}

// await polls until check accepts all nodes in one pass.
func (c Cluster) await(ctx context.Context, check func(*broker.Broker) error) error {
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
