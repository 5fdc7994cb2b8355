package api

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/metadata"
	"github.com/partita-log/partita/internal/wire"
)

// autoCreateWait keeps a slow disk from holding up the rest of a Metadata reply. The client asks again anyway.
const autoCreateWait = 2 * time.Second

const firstMetadataWithListenerError = 6

// afterReadIndex holds a request until the image has every change that was
// committed before it came. If that fails it hangs up, which sends a client to
// another broker: most versions of these replies have no code that would.
func (r route) afterReadIndex() route {
	next := r.serve
	r.serve = func(s *Server, ctx context.Context, c *caller, req *request) (wire.Reply, error) {
		if err := s.Controller.ReadIndex(ctx); err != nil {
			return nil, err
		}
		return next(s, ctx, c, req)
	}
	return r
}

func (s *Server) metadata(ctx context.Context, c *caller, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	names, ids, refusal := askedTopics(req)
	if refusal != nil {
		return refuseMetadata(req, refusal)
	}
	image := s.Image()
	reply := s.newMetadataReply(image, c.Listener, req)
	switch {
	case req.Topics == nil, req.Version == 0 && len(req.Topics) == 0:
		for topic := range image.Topics() {
			reply.addTopic(topic)
		}
	case len(ids) > 0: // as in Kafka, names then count for nothing
		reply.addByID(ids)
	default:
		missing := reply.addByName(names)
		// As in Kafka, this reply still calls a new topic unknown, and the client's retry finds it.
		if len(missing) > 0 && s.Settings().AutoCreateTopics && (req.AllowAutoTopicCreation || req.Version < 4) {
			ctx, cancel := context.WithTimeout(ctx, autoCreateWait)
			defer cancel()
			s.Controller.AutoCreateTopics(ctx, missing)
		}
	}
	return reply.MetadataResponse
}

// askedTopics returns each name and id once, so that repeating one cannot multiply the reply.
func askedTopics(req *kmsg.MetadataRequest) (names []string, ids []kafka.TopicID, refusal *kerr.Error) {
	seenNames, seenIDs, nameless := map[string]bool{}, map[kafka.TopicID]bool{}, false
	for _, asked := range req.Topics {
		switch id := kafka.TopicID(asked.TopicID); {
		case req.Version < 12 && (asked.Topic == nil || !id.IsZero()): // the fields came two versions before their use
			return nil, nil, kerr.InvalidRequest
		case !id.IsZero():
			if !seenIDs[id] {
				seenIDs[id], ids = true, append(ids, id)
			}
		case asked.Topic == nil:
			nameless = true
		case !seenNames[*asked.Topic]:
			seenNames[*asked.Topic], names = true, append(names, *asked.Topic)
		}
	}
	if nameless && len(ids) == 0 {
		return nil, nil, kerr.UnknownServerError // Kafka's answer
	}
	return names, ids, nil
}

func refuseMetadata(req *kmsg.MetadataRequest, refusal *kerr.Error) *kmsg.MetadataResponse {
	resp := kmsg.NewPtrMetadataResponse()
	resp.ErrorCode = refusal.Code
	for _, asked := range req.Topics {
		topic := kmsg.NewMetadataResponseTopic()
		topic.ErrorCode, topic.Topic, topic.TopicID = refusal.Code, asked.Topic, asked.TopicID
		if topic.Topic == nil {
			topic.Topic = new("")
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

type metadataReply struct {
	*kmsg.MetadataResponse
	image           *metadata.Image
	unreachable     []kafka.NodeID
	unreachableCode int16
	topicOperations int32
	nodeLists       nodeLists
}

func (s *Server) newMetadataReply(image *metadata.Image, listener string, req *kmsg.MetadataRequest) *metadataReply {
	resp := kmsg.NewPtrMetadataResponse()
	resp.ClusterID = new(s.ClusterID.String())
	resp.ControllerID = int32(s.adminNode(image, listener))
	resp.AuthorizedOperations = operationsIf(req.IncludeClusterAuthorizedOperations, allClusterOperations)
	for _, node := range image.Nodes() {
		at, ok := node.Endpoints.On(listener)
		if !ok || node.Fenced {
			continue
		}
		broker := kmsg.NewMetadataResponseBroker()
		broker.NodeID, broker.Host, broker.Port, broker.Rack = int32(node.ID), at.Host, int32(at.Port), rackOf(node)
		resp.Brokers = append(resp.Brokers, broker)
	}
	reply := &metadataReply{MetadataResponse: resp, image: image, topicOperations: operationsIf(req.IncludeTopicAuthorizedOperations, allTopicOperations)}
	reply.unreachable, reply.unreachableCode = nodesWithout(image, listener), kerr.ListenerNotFound.Code
	if req.Version < firstMetadataWithListenerError {
		reply.unreachableCode = kerr.LeaderNotAvailable.Code
	}
	return reply
}

func (r *metadataReply) addTopic(topic *metadata.Topic) {
	described := r.namedTopic(topic.Name)
	described.TopicID = topic.ID
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for number, p := range topic.Partitions {
		partition := &described.Partitions[number]
		partition.Default()
		partition.Partition, partition.Leader, partition.LeaderEpoch = int32(number), int32(p.Leader), int32(p.LeaderEpoch)
		partition.Replicas, partition.ISR = r.nodeLists.add(p.Replicas), r.nodeLists.add(p.ISR)
		partition.OfflineReplicas = r.nodeLists.addOffline(r.image, p)
		if p.Leader == kafka.NoNode {
			partition.ErrorCode = kerr.LeaderNotAvailable.Code
		} else if slices.Contains(r.unreachable, p.Leader) {
			partition.Leader, partition.ErrorCode = int32(kafka.NoNode), r.unreachableCode
		}
	}
	r.Topics = append(r.Topics, described)
}

func (r *metadataReply) namedTopic(name string) kmsg.MetadataResponseTopic {
	topic := kmsg.NewMetadataResponseTopic()
	topic.Topic, topic.IsInternal, topic.AuthorizedOperations = &name, kafka.IsInternalTopic(name), r.topicOperations
	return topic
}

func (r *metadataReply) addByID(ids []kafka.TopicID) {
	for _, id := range ids {
		if r.image.TopicByID(id) == nil {
			unknown := kmsg.NewMetadataResponseTopic()
			unknown.ErrorCode, unknown.TopicID = kerr.UnknownTopicID.Code, id
			r.Topics = append(r.Topics, unknown)
		}
	}
	for _, id := range ids {
		if topic := r.image.TopicByID(id); topic != nil {
			r.addTopic(topic)
		}
	}
}

// addByName returns the valid names that no topic has.
func (r *metadataReply) addByName(names []string) (missing []string) {
	var failed []kmsg.MetadataResponseTopic
	for _, name := range names {
		if topic := r.image.Topic(name); topic != nil {
			r.addTopic(topic)
			continue
		}
		absent := r.namedTopic(name)
		if absent.ErrorCode = absenceCode(name); absent.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			missing = append(missing, name)
		}
		failed = append(failed, absent)
	}
	r.Topics = append(r.Topics, failed...)
	return missing
}

// absenceCode tells a topic that does not exist from one that never could.
func absenceCode(name string) int16 {
	if err := kafka.CheckTopicName(name); err != nil {
		return kafka.Code(err)
	}
	return kerr.UnknownTopicOrPartition.Code
}

// nodeLists holds all the replica lists of one reply, which saves two allocations a partition.
type nodeLists []int32

func (l *nodeLists) add(nodes []kafka.NodeID) []int32 {
	start := len(*l)
	for _, node := range nodes {
		*l = append(*l, int32(node))
	}
	return slices.Clip((*l)[start:])
}

// addOffline adds the replicas whose nodes are fenced.
func (l *nodeLists) addOffline(image *metadata.Image, p metadata.Partition) []int32 {
	if len(p.ISR) == len(p.Replicas) {
		return nil
	}
	start := len(*l)
	for _, id := range p.Replicas {
		if node := image.Node(id); node == nil || node.Fenced {
			*l = append(*l, int32(id))
		}
	}
	return slices.Clip((*l)[start:])
}
