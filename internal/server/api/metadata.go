package api

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// autoCreateWait keeps a slow disk from holding up the rest of a Metadata reply. The client asks again anyway.
const autoCreateWait = 2 * time.Second

const firstMetadataWithListenerError = 6

func (s *Server) metadata(ctx context.Context, c *caller, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	names, ids, refusal := askedTopics(req)
	if refusal != nil {
		return refuseMetadata(req, refusal)
	}
	image := s.Image()
	reply := s.newMetadataReply(image, c, req)
	switch {
	case req.Topics == nil, req.Version == 0 && len(req.Topics) == 0:
		for topic := range image.Topics() {
			if !s.hides(c, topic.Name) {
				reply.addTopic(topic)
			}
		}
	case len(ids) > 0: // as in Kafka, names then count for nothing
		reply.addByID(ids)
	default:
		creates := s.Settings().AutoCreateTopics && (req.AllowAutoTopicCreation || req.Version < 4) && !c.vouched
		// As in Kafka, this reply still calls a new topic unknown, and the client's retry finds it.
		if missing := reply.addByName(names, creates); len(missing) > 0 && creates {
			ctx, cancel := context.WithTimeout(ctx, autoCreateWait)
			defer cancel()
			s.Controller.AutoCreateTopics(ctx, missing)
		}
	}
	return reply.MetadataResponse
}

// askedTopics returns each name and id once, so that repeating one cannot multiply the reply.
func askedTopics(req *kmsg.MetadataRequest) (names []string, ids []kafka.TopicID, refusal *kerr.Error) {
	seenNames := map[string]bool{}
	seenIDs := map[kafka.TopicID]bool{}
	nameless := false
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
		topic.ErrorCode = refusal.Code
		topic.Topic = asked.Topic
		topic.TopicID = asked.TopicID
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
	server          *Server
	caller          *caller
	withOperations  bool // of each topic
	nodeLists       nodeLists
}

func (s *Server) newMetadataReply(image *metadata.Image, c *caller, req *kmsg.MetadataRequest) *metadataReply {
	resp, listener := kmsg.NewPtrMetadataResponse(), c.Listener
	resp.ClusterID = new(s.ClusterID.String())
	resp.ControllerID = int32(s.adminNode(image, listener))
	resp.AuthorizedOperations = s.operationsIf(req.IncludeClusterAuthorizedOperations, c, acl.Cluster,
		clusterOperations)
	for _, node := range image.Nodes() {
		at, ok := node.Endpoints.On(listener)
		if !ok || node.Fenced {
			continue
		}
		broker := kmsg.NewMetadataResponseBroker()
		broker.NodeID = int32(node.ID)
		broker.Host = at.Host
		broker.Port = int32(at.Port)
		broker.Rack = rackOf(node)
		resp.Brokers = append(resp.Brokers, broker)
	}
	reply := &metadataReply{
		MetadataResponse: resp, image: image, server: s, caller: c,
		withOperations: req.IncludeTopicAuthorizedOperations,
	}
	reply.unreachable, reply.unreachableCode = nodesWithout(image, listener), kerr.ListenerNotFound.Code
	if req.Version < firstMetadataWithListenerError {
		reply.unreachableCode = kerr.LeaderNotAvailable.Code
	}
	return reply
}

func (r *metadataReply) addTopic(topic *metadata.Topic) {
	described := r.namedTopic(topic.Name)
	described.TopicID = topic.ID
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, topic.Partitions.Len())
	for number, p := range topic.Partitions.All() {
		partition := &described.Partitions[number]
		partition.Default()
		partition.Partition = int32(number)
		partition.Leader = int32(p.Leader)
		partition.LeaderEpoch = int32(p.LeaderEpoch)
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
	topic.Topic, topic.IsInternal = &name, kafka.IsInternalTopic(name)
	topic.AuthorizedOperations = r.server.operationsIf(r.withOperations, r.caller, acl.Topic(name), topicOperations)
	return topic
}

func (r *metadataReply) addByID(ids []kafka.TopicID) {
	for _, id := range ids {
		if r.image.TopicByID(id) == nil {
			r.Topics = append(r.Topics, refusedTopic(nil, id, kerr.UnknownTopicID))
		}
	}
	for _, id := range ids {
		topic := r.image.TopicByID(id)
		if topic == nil {
			continue
		}
		if err := r.server.authorize(r.caller, acl.Describe, acl.Topic(topic.Name)); err != nil {
			r.Topics = append(r.Topics, refusedTopic(nil, id, err))
		} else {
			r.addTopic(topic)
		}
	}
}

// refusedTopic says nothing of a topic but how it was asked for.
func refusedTopic(name *string, id kafka.TopicID, err error) kmsg.MetadataResponseTopic {
	topic := kmsg.NewMetadataResponseTopic()
	topic.Topic = name
	topic.TopicID = id
	topic.ErrorCode = kafka.Code(err)
	return topic
}

// addByName returns the valid names that no topic has. If they are to be created, the caller must be allowed that.
func (r *metadataReply) addByName(names []string, creates bool) (missing []string) {
	var failed []kmsg.MetadataResponseTopic
	for _, name := range names {
		topic, err := r.image.Topic(name), r.server.authorize(r.caller, acl.Describe, acl.Topic(name))
		if err == nil && topic == nil && creates {
			err = r.server.authorizeTopic(r.caller, acl.Create, name, acl.Create)
		}
		if err != nil {
			failed = append(failed, refusedTopic(&name, kafka.TopicID{}, err))
			continue
		}
		if topic != nil {
			r.addTopic(topic)
			continue
		}
		absent := r.namedTopic(name)
		absent.ErrorCode = absenceCode(name)
		if absent.ErrorCode == kerr.UnknownTopicOrPartition.Code {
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
