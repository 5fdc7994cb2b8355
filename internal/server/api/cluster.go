package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// The kinds of listener that DescribeCluster can ask about.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (s *Server) describeCluster(
	_ context.Context, c *caller, req *kmsg.DescribeClusterRequest,
) *kmsg.DescribeClusterResponse {
	resp := kmsg.NewPtrDescribeClusterResponse()
	if err := checkEndpointType(req.EndpointType); err != nil {
		resp.ErrorCode, resp.ErrorMessage = kafka.Code(err), kafka.Message(err)
		return resp
	}
	image := s.Image()
	resp.ClusterID, resp.ControllerID = s.ClusterID.String(), int32(s.adminNode(image, c.Listener))
	resp.ClusterAuthorizedOperations = s.operationsIf(req.IncludeClusterAuthorizedOperations, c, acl.Cluster,
		clusterOperations)
	for _, node := range image.Nodes() {
		at, ok := node.Endpoints.On(c.Listener)
		if !ok || node.Fenced && !req.IncludeFencedBrokers {
			continue
		}
		broker := kmsg.NewDescribeClusterResponseBroker()
		broker.IsFenced = node.Fenced
		broker.NodeID = int32(node.ID)
		broker.Host = at.Host
		broker.Port = int32(at.Port)
		broker.Rack = rackOf(node)
		resp.Brokers = append(resp.Brokers, broker)
	}
	return resp
}

// adminNode returns the node that clients are told is the controller. Every node
// takes admin requests, so it is this one, unless this one is on its way out.
func (s *Server) adminNode(image *metadata.Image, listener string) kafka.NodeID {
	if !image.Node(s.NodeID).Active() {
		for _, node := range image.Nodes() {
			if _, ok := node.Endpoints.On(listener); ok && node.Active() {
				return node.ID
			}
		}
	}
	return s.NodeID
}

func (s *Server) unregisterBroker(
	ctx context.Context, c *caller, req *kmsg.UnregisterBrokerRequest,
) *kmsg.UnregisterBrokerResponse {
	err := s.authorize(c, acl.Alter, acl.Cluster)
	if err == nil {
		err = s.Controller.UnregisterBroker(ctx, kafka.NodeID(req.BrokerID))
	}
	resp := kmsg.NewPtrUnregisterBrokerResponse()
	resp.ErrorCode, resp.ErrorMessage = kafka.Code(err), kafka.Message(err)
	return resp
}

func checkEndpointType(endpointType int8) error {
	switch endpointType {
	case brokerEndpoints:
		return nil
	case controllerEndpoints:
		return kafka.Errorf(kerr.MismatchedEndpointType,
			"Partita has no controller listener; connect to it as a broker, with --bootstrap-server")
	default:
		return kafka.Errorf(kerr.UnsupportedEndpointType, "there is no endpoint type %d; brokers are type %d",
			endpointType, brokerEndpoints)
	}
}

func rackOf(node metadata.Node) *string {
	if node.Rack == "" {
		return nil
	}
	return new(node.Rack)
}
