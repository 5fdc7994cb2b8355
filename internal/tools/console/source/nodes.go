package source

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Node is a broker, running or not.
type Node struct {
	ID            int32
	Address, Rack string
	Down          bool
}

// Nodes lists the brokers by id.
func (s *Source) Nodes(ctx context.Context) ([]Node, error) {
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeFencedBrokers = true
	reply, err := request.RequestWith(ctx, s.client.SeedBrokers()[0])
	if err != nil {
		return nil, err
	}
	var nodes []Node
	for _, b := range reply.Brokers {
		nodes = append(nodes, Node{
			b.NodeID, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))), *cmp.Or(b.Rack, new("")), b.IsFenced,
		})
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	return nodes, kerr.ErrorForCode(reply.ErrorCode)
}

// Roles calls each member of the quorum controller, voter or learner.
func (s *Source) Roles(ctx context.Context) (map[int32]string, error) {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}
	reply, err := request.RequestWith(ctx, s.client.SeedBrokers()[0])
	if err != nil {
		return nil, err
	}
	roles := map[int32]string{}
	for _, topic := range reply.Topics {
		for _, quorum := range topic.Partitions {
			if quorum.ErrorCode != 0 {
				return nil, kerr.ErrorForCode(quorum.ErrorCode)
			}
			for _, member := range quorum.Observers {
				roles[member.ReplicaID] = "learner"
			}
			for _, member := range quorum.CurrentVoters {
				roles[member.ReplicaID] = "voter"
			}
			roles[quorum.LeaderID] = "controller"
		}
	}
	return roles, kerr.ErrorForCode(reply.ErrorCode)
}
