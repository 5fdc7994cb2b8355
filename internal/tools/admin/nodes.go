package admin

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Node is a broker, running or not. Apache Kafka before 4.0 lists only those that run.
type Node struct {
	ID            int32
	Address, Rack string
	Down          bool
}

// Nodes lists the brokers by id.
func Nodes(ctx context.Context, cluster kmsg.Requestor) (clusterID string, nodes []Node, err error) {
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeFencedBrokers = true
	reply, err := request.RequestWith(ctx, cluster)
	if err != nil {
		return "", nil, err
	}
	for _, b := range reply.Brokers {
		address := net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		nodes = append(nodes, Node{ID: b.NodeID, Address: address, Rack: text(b.Rack), Down: b.IsFenced})
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	return reply.ClusterID, nodes, Refusal(kerr.ErrorForCode(reply.ErrorCode), text(reply.ErrorMessage))
}

// Role is a node's part in the metadata quorum.
type Role string

// The roles. Kafka calls a learner an observer.
const (
	Voter   Role = "voter"
	Learner Role = "learner"
)

// Quorum is the nodes that keep the cluster's metadata.
type Quorum struct {
	Leader int32 // the controller; negative if there is none, or it is not known
	Roles  map[int32]Role
}

// DescribeQuorum returns, with an error, a quorum of which nothing is known.
func DescribeQuorum(ctx context.Context, cluster kmsg.Requestor) (Quorum, error) {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}
	quorum := Quorum{Leader: -1, Roles: map[int32]Role{}}
	reply, err := request.RequestWith(ctx, cluster)
	if err != nil {
		return quorum, err
	}
	for _, topic := range reply.Topics {
		for _, log := range topic.Partitions {
			if log.ErrorCode != 0 {
				return quorum, kerr.ErrorForCode(log.ErrorCode)
			}
			quorum.Leader = log.LeaderID
			for _, member := range log.Observers {
				quorum.Roles[member.ReplicaID] = Learner
			}
			for _, member := range log.CurrentVoters {
				quorum.Roles[member.ReplicaID] = Voter
			}
		}
	}
	return quorum, kerr.ErrorForCode(reply.ErrorCode)
}
