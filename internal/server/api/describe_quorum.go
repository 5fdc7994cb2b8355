package api

import (
	"context"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

const (
	// metadataTopic is the name by which Kafka's tools ask for the quorum.
	metadataTopic = "__cluster_metadata"
	// clusterListenerName labels cluster ports, which do not speak Kafka's protocol.
	clusterListenerName = "CLUSTER"
)

func (s *Server) describeQuorum(
	ctx context.Context, c *caller, req *kmsg.DescribeQuorumRequest,
) *kmsg.DescribeQuorumResponse {
	if err := s.authorize(c, acl.Describe, acl.Cluster); err != nil {
		return &kmsg.DescribeQuorumResponse{ErrorCode: kafka.Code(err), ErrorMessage: kafka.Message(err)}
	}
	if len(req.Topics) != 1 || req.Topics[0].Topic != metadataTopic || len(req.Topics[0].Partitions) != 1 ||
		req.Topics[0].Partitions[0].Partition != 0 {
		return refuseQuorum(req, kafka.Errorf(kerr.UnknownTopicOrPartition,
			"the only quorum is partition 0 of %s; ask for that alone", metadataTopic))
	}
	status, err := s.QuorumStatus(ctx)
	if err != nil {
		return refuseQuorum(req, err)
	}
	return quorumReply(status, s.Image())
}

func refuseQuorum(req *kmsg.DescribeQuorumRequest, err error) *kmsg.DescribeQuorumResponse {
	resp := kmsg.NewPtrDescribeQuorumResponse()
	code, message := kafka.Code(err), kafka.Message(err)
	for _, asked := range req.Topics {
		topic := kmsg.DescribeQuorumResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.DescribeQuorumResponseTopicPartition{
				Partition: p.Partition, ErrorCode: code, ErrorMessage: message,
			})
			message = nil // once, so that a reply is never many times its request
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// quorumReply turns Raft's indexes into offsets.
// Indexes count from 1, so that of the last entry is the log's end offset.
func quorumReply(status quorum.Status, image *metadata.Image) *kmsg.DescribeQuorumResponse {
	resp := kmsg.NewPtrDescribeQuorumResponse()
	p := kmsg.DescribeQuorumResponseTopicPartition{
		LeaderID: int32(status.Leader), LeaderEpoch: int32(status.Term), HighWatermark: int64(status.Committed),
	}
	for _, m := range status.Members {
		replica := kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
			ReplicaID: int32(m.Node), LogEndOffset: int64(m.Stored), LastFetchTimestamp: int64(m.Heard),
			LastCaughtUpTimestamp: int64(m.CaughtUp),
		}
		if m.Stored == 0 {
			replica.LogEndOffset = int64(kafka.NoOffset)
		}
		if node := image.Node(m.Node); node != nil {
			replica.ReplicaDirectoryID = node.Directory
		}
		if m.Voter {
			p.CurrentVoters = append(p.CurrentVoters, replica)
			resp.Nodes = append(resp.Nodes, kmsg.DescribeQuorumResponseNode{
				NodeID: int32(m.Node), Listeners: clusterListeners(m.Address),
			})
		} else {
			p.Observers = append(p.Observers, replica)
		}
	}
	resp.Topics = []kmsg.DescribeQuorumResponseTopic{
		{Topic: metadataTopic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{p}},
	}
	return resp
}

// clusterListeners is empty for a node without a cluster port.
func clusterListeners(address string) []kmsg.DescribeQuorumResponseNodeListener {
	host, portText, _ := net.SplitHostPort(address) // the port is then no number
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil
	}
	return []kmsg.DescribeQuorumResponseNodeListener{{Name: clusterListenerName, Host: host, Port: uint16(port)}}
}
