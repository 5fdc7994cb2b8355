package api

import (
	"context"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/server/api/shape"
	"github.com/partita-log/partita/internal/server/auth/acl"
	"github.com/partita-log/partita/internal/server/network"
)

// routingTable lists every API that is served, with Kafka 4.4's range of versions and the ACLs that it needs.
func routingTable() []route {
	return []route{
		serve(0, 5, (*Server).apiVersions, noACL).upTo(64 << 10).beforeLogin(),
		serveFrame(kmsg.SASLHandshake, 0, 1, (*Server).saslHandshake, noACL).upTo(maxLoginBytes).beforeLogin(),
		serveFrame(kmsg.SASLAuthenticate, 0, 2, (*Server).saslAuthenticate, noACL).upTo(maxLoginBytes).beforeLogin(),
		serveFrame(kmsg.Metadata, 0, 13, (*Server).metadata, onTopic(acl.Describe)).afterReadIndex().working(),

		serveFrame(kmsg.Produce, 3, 13, (*Server).produce, onTransaction(acl.Write)).
			and(onTopic(acl.Write)).upTo(math.MaxInt32).working(),
		serve(0, 5, (*Server).initProducerID, onTransaction(acl.Write)),
		serveFrame(kmsg.Fetch, 4, 18, (*Server).fetch, onTopic(acl.Read)).working(),
		serve(1, 11, (*Server).listOffsets, onTopic(acl.Describe)).working(),
		serve(2, 4, (*Server).offsetForLeaderEpoch, onTopic(acl.Describe)).working(),
		serve(0, 0, (*Server).describeProducers, onTopic(acl.Read)).working(),
		serveFrame(kmsg.ShareFetch, 1, 2, (*Server).shareFetch, onGroup(acl.Read)).and(onTopic(acl.Read)),
		serve(1, 2, (*Server).shareAcknowledge, onGroup(acl.Read)).and(onTopic(acl.Read)),

		serve(0, 6, (*Server).findCoordinator, onGroup(acl.Describe)).and(onTransaction(acl.Describe)).afterReadIndex(),
		serve(0, 9, (*Server).joinGroup, onGroup(acl.Read)),
		serve(0, 5, (*Server).syncGroup, onGroup(acl.Read)),
		serve(0, 4, (*Server).heartbeat, onGroup(acl.Read)),
		serve(0, 5, (*Server).leaveGroup, onGroup(acl.Read)),
		serve(2, 10, (*Server).offsetCommit, onGroup(acl.Read)).and(onTopic(acl.Read)),
		serve(0, 6, (*Server).txnOffsetCommit, onTransaction(acl.Write)).and(onGroup(acl.Read), onTopic(acl.Read)),
		serve(1, 10, (*Server).offsetFetch, onGroup(acl.Describe)).and(onTopic(acl.Describe)),
		serve(0, 6, (*Server).describeGroups, onGroup(acl.Describe)),
		serve(0, 5, (*Server).listGroups, onGroup(acl.Describe)),
		serve(0, 3, (*Server).deleteGroups, onGroup(acl.Delete)),
		serve(0, 0, (*Server).offsetDelete, onGroup(acl.Delete)).and(onTopic(acl.Read)),
		serve(0, 1, (*Server).consumerGroupHeartbeat, onGroup(acl.Read)).and(onTopic(acl.Describe)),
		serve(0, 1, (*Server).consumerGroupDescribe, onGroup(acl.Describe)).and(onTopic(acl.Describe)),

		serve(1, 1, (*Server).shareGroupHeartbeat, onGroup(acl.Read)).and(onTopic(acl.Describe)),
		serve(1, 1, (*Server).shareGroupDescribe, onGroup(acl.Describe)).and(onTopic(acl.Describe)),
		serve(0, 1, (*Server).describeShareGroupOffsets, onGroup(acl.Describe)).and(onTopic(acl.Describe)),
		serve(0, 0, (*Server).alterShareGroupOffsets, onGroup(acl.Read)).and(onTopic(acl.Read)),
		serve(0, 0, (*Server).deleteShareGroupOffsets, onGroup(acl.Delete)).and(onTopic(acl.Read)),

		serve(0, 1, (*Server).streamsGroupHeartbeat, onGroup(acl.Read)).and(onTopic(acl.Describe)),
		serve(0, 1, (*Server).streamsGroupDescribe, onGroup(acl.Describe)).and(onTopic(acl.Describe)),
		serve(0, 0, (*Server).streamsGroupTopologyDescriptionUpdate, onGroup(acl.Read)),

		serve(0, 3, (*Server).addPartitionsToTxn, onTransaction(acl.Write)).and(onTopic(acl.Write)),
		serve(0, 4, (*Server).addOffsetsToTxn, onTransaction(acl.Write)).and(onGroup(acl.Read)),
		serve(0, 5, (*Server).endTxn, onTransaction(acl.Write)),
		serve(1, 2, (*Server).writeTxnMarkers, onCluster(acl.Alter)),
		serve(0, 0, (*Server).describeTransactions, onTransaction(acl.Describe)),
		serve(0, 2, (*Server).listTransactions, onTransaction(acl.Describe)),

		serve(2, 7, (*Server).createTopics, onTopic(acl.Create)).mutating(firstStrictCreateTopics),
		serve(1, 6, (*Server).deleteTopics, onTopic(acl.Delete)).mutating(firstStrictDeleteTopics),
		serve(0, 3, (*Server).createPartitions, onTopic(acl.Alter)).mutating(firstStrictCreatePartitions),
		serve(0, 0, (*Server).describeTopicPartitions, onTopic(acl.Describe)).afterReadIndex().working(),
		serve(0, 2, (*Server).deleteRecords, onTopic(acl.Delete)),
		serve(1, 4, (*Server).describeConfigs, onTopic(acl.DescribeConfigs)).
			and(onGroup(acl.DescribeConfigs), onCluster(acl.DescribeConfigs)).afterReadIndex().working(),
		serve(0, 2, (*Server).alterConfigs, onTopic(acl.AlterConfigs)).
			and(onGroup(acl.AlterConfigs), onCluster(acl.AlterConfigs)),
		serve(0, 1, (*Server).incrementalAlterConfigs, onTopic(acl.AlterConfigs)).
			and(onGroup(acl.AlterConfigs), onCluster(acl.AlterConfigs)),
		serve(0, 1, (*Server).listConfigResources, onCluster(acl.DescribeConfigs)).afterReadIndex(),
		serve(0, 2, (*Server).describeCluster, noACL).afterReadIndex(),
		serve(1, 5, (*Server).describeLogDirs, onCluster(acl.Describe)).working(),
		serve(0, 2, (*Server).describeQuorum, onCluster(acl.Describe)).upTo(64 << 10),

		serve(0, 2, (*Server).electLeaders, onCluster(acl.Alter)).afterReadIndex(),
		serve(0, 1, (*Server).alterPartitionReassignments, onCluster(acl.Alter)),
		serve(0, 0, (*Server).listPartitionReassignments, onCluster(acl.Describe)).afterReadIndex(),
		serve(1, 2, (*Server).alterReplicaLogDirs, onCluster(acl.Alter)).afterReadIndex(),
		serve(0, 0, (*Server).unregisterBroker, onCluster(acl.Alter)),

		serve(0, 0, (*Server).describeUserSCRAMCredentials, onCluster(acl.Describe)).
			upTo(maxUsersRequestBytes).afterReadIndex(),
		serve(0, 0, (*Server).alterUserSCRAMCredentials, onCluster(acl.Alter)).
			upTo(maxUsersRequestBytes),
		serve(1, 3, (*Server).describeACLs, onCluster(acl.Describe)).upTo(64 << 10).afterReadIndex().working(),
		serve(1, 3, (*Server).createACLs, onCluster(acl.Alter)).upTo(maxACLsRequestBytes),
		serve(1, 3, (*Server).deleteACLs, onCluster(acl.Alter)).upTo(maxACLsRequestBytes),

		serve(0, 1, (*Server).describeClientQuotas, onCluster(acl.DescribeConfigs)).
			upTo(maxQuotasRequestBytes).afterReadIndex(),
		serve(0, 1, (*Server).alterClientQuotas, onCluster(acl.AlterConfigs)).upTo(maxQuotasRequestBytes),

		serveOwn((*Server).describeGrowth, onTopic(acl.Describe)),
		serveOwn((*Server).describeLoad, onTopic(acl.Describe)),
		serveOwn((*Server).describeHolds, onGroup(acl.Describe)).and(onTopic(acl.Describe)),
		serveOwn((*Server).releaseHolds, onGroup(acl.Read)).and(onTopic(acl.Read)),
		serveOwn((*Server).resizeTopics, onTopic(acl.Alter)).and(onTopic(acl.Delete)).mutating(0),
		serveOwn((*Server).listDeletedTopics, onTopic(acl.Describe)),
		serveOwn((*Server).restoreTopic, onTopic(acl.Read)).and(onTopic(acl.Create)).mutating(0),
		serveOwn((*Server).acceptLoss, onCluster(acl.Alter)),
		serveOwn((*Server).describeDamage, onCluster(acl.Describe)),
		serveOwn((*Server).describeBucket, onCluster(acl.Describe)),
		serveOwn((*Server).repairTopic, onCluster(acl.Alter)),
	}
}

// defaultMaxBytes bounds a request that kmsg decodes, which can take many times its size.
// It admits a Fetch or a commit for 100,000 partitions.
const defaultMaxBytes = 8 << 20

// route is how one API is served.
type route struct {
	key           kmsg.Key
	min, max      int16
	firstFlexible int16
	maxBytes      int  // socket.request.max.bytes also applies
	open          bool // to clients that have not logged in
	unlisted      bool // by ApiVersions
	works         bool // see working
	needs         []Need
	serve         frameHandler
	shapes        []func() *shape.Shape // by version
}

type frameHandler func(*Server, context.Context, *caller, *request) (network.Reply, error)

// serveFrame is for an API that reads or writes its own bytes.
func serveFrame(key kmsg.Key, oldest, newest int16, handler frameHandler, needs Need) route {
	r := route{
		key: key, min: oldest, max: newest, maxBytes: defaultMaxBytes, needs: []Need{needs}, serve: handler,
		shapes: shapesOf(key, newest),
	}
	for probe := key.Request(); r.firstFlexible <= newest; r.firstFlexible++ {
		probe.SetVersion(r.firstFlexible)
		if probe.IsFlexible() {
			break
		}
	}
	return r
}

// serve is for an API whose handler takes a decoded request and returns its reply.
func serve[Req kmsg.Request, Resp kmsg.Response](
	oldest, newest int16, handler func(*Server, context.Context, *caller, Req) Resp, needs Need,
) route {
	var none Req
	return serveFrame(kmsg.Key(none.Key()), oldest, newest,
		func(s *Server, ctx context.Context, c *caller, r *request) (network.Reply, error) {
			req := r.key.Request().(Req)
			if err := r.decode(req); err != nil {
				return nil, err
			}
			return &message{header: r.header, body: handler(s, r.parking(ctx), c, req)}, nil
		}, needs)
}

func (r route) upTo(maxBytes int) route {
	r.maxBytes = maxBytes
	return r
}

// immediate is part of every reply that waits for nothing.
type immediate struct{}

func (immediate) Ready() bool          { return true }
func (immediate) Wait(context.Context) {}

// Size is nothing, because the next request is not read until such a reply has been sent.
func (immediate) Size() int { return 0 }

// message is a reply that kmsg encodes.
type message struct {
	immediate
	header
	body kmsg.Response
}

func (m *message) Write(w *network.Writer) error { return m.send(w, m.body) }
