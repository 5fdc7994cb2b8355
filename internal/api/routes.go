package api

import (
	"context"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/wire"
)

// routingTable lists every API that is served, with Kafka 4.4's range of versions.
func routingTable() []route {
	return []route{
		serve(0, 5, (*Server).apiVersions).upTo(64 << 10).beforeLogin(),
		serveFrame(kmsg.SASLHandshake, 0, 1, (*Server).saslHandshake).upTo(maxLoginBytes).beforeLogin(),
		serveFrame(kmsg.SASLAuthenticate, 0, 2, (*Server).saslAuthenticate).upTo(maxLoginBytes).beforeLogin(),
		serve(0, 13, (*Server).metadata).afterReadIndex(),

		serveFrame(kmsg.Produce, 3, 13, (*Server).produce).upTo(math.MaxInt32),
		serve(0, 5, (*Server).initProducerID),
		serveFrame(kmsg.Fetch, 4, 18, (*Server).fetch),
		serve(1, 11, (*Server).listOffsets),
		serve(2, 4, (*Server).offsetForLeaderEpoch),
		serve(0, 0, (*Server).describeProducers),

		serve(0, 6, (*Server).findCoordinator).afterReadIndex(),
		serve(0, 9, (*Server).joinGroup),
		serve(0, 5, (*Server).syncGroup),
		serve(0, 4, (*Server).heartbeat),
		serve(0, 5, (*Server).leaveGroup),
		serve(2, 10, (*Server).offsetCommit),
		serve(0, 6, (*Server).txnOffsetCommit),
		serve(1, 10, (*Server).offsetFetch),
		serve(0, 6, (*Server).describeGroups),
		serve(0, 5, (*Server).listGroups),
		serve(0, 3, (*Server).deleteGroups),
		serve(0, 0, (*Server).offsetDelete),
		serve(0, 1, (*Server).consumerGroupHeartbeat),
		serve(0, 1, (*Server).consumerGroupDescribe),

		serve(0, 3, (*Server).addPartitionsToTxn),
		serve(0, 4, (*Server).addOffsetsToTxn),
		serve(0, 5, (*Server).endTxn),
		serve(1, 2, (*Server).writeTxnMarkers),
		serve(0, 0, (*Server).describeTransactions),
		serve(0, 2, (*Server).listTransactions),

		serve(2, 7, (*Server).createTopics),
		serve(1, 6, (*Server).deleteTopics),
		serve(0, 3, (*Server).createPartitions),
		serve(0, 0, (*Server).describeTopicPartitions).afterReadIndex(),
		serve(0, 2, (*Server).deleteRecords),
		serve(1, 4, (*Server).describeConfigs).afterReadIndex(),
		serve(0, 2, (*Server).alterConfigs),
		serve(0, 1, (*Server).incrementalAlterConfigs),
		serve(0, 1, (*Server).listConfigResources).afterReadIndex(),
		serve(0, 2, (*Server).describeCluster).afterReadIndex(),
		serve(1, 5, (*Server).describeLogDirs),
		serve(0, 2, (*Server).describeQuorum).upTo(64 << 10),

		serve(0, 2, (*Server).electLeaders).afterReadIndex(),
		serve(0, 1, (*Server).alterPartitionReassignments),
		serve(0, 0, (*Server).listPartitionReassignments).afterReadIndex(),
		serve(1, 2, (*Server).alterReplicaLogDirs).afterReadIndex(),
		serve(0, 0, (*Server).unregisterBroker),

		serve(0, 0, (*Server).describeUsers).upTo(maxUsersRequestBytes).afterReadIndex(),
		serve(0, 0, (*Server).alterUsers).upTo(maxUsersRequestBytes),

		serveOwn((*Server).describeGrowth),
		serveOwn((*Server).describeHolds),
		serveOwn((*Server).releaseHolds),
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
	serve         frameHandler
}

type frameHandler func(*Server, context.Context, *caller, *request) (wire.Reply, error)

// serveFrame is for an API that reads or writes its own bytes.
func serveFrame(key kmsg.Key, oldest, newest int16, handler frameHandler) route {
	r := route{key: key, min: oldest, max: newest, maxBytes: defaultMaxBytes, serve: handler}
	for probe := key.Request(); r.firstFlexible <= newest; r.firstFlexible++ {
		if probe.SetVersion(r.firstFlexible); probe.IsFlexible() {
			break
		}
	}
	return r
}

// serve is for an API whose handler takes a decoded request and returns its reply.
func serve[Req kmsg.Request, Resp kmsg.Response](oldest, newest int16, handler func(*Server, context.Context, *caller, Req) Resp) route {
	var none Req
	return serveFrame(kmsg.Key(none.Key()), oldest, newest, func(s *Server, ctx context.Context, c *caller, r *request) (wire.Reply, error) {
		req := r.key.Request().(Req)
		if err := r.decode(req); err != nil {
			return nil, err
		}
		return &message{header: r.header, body: handler(s, ctx, c, req)}, nil
	})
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

func (m *message) Write(w *wire.Writer) error { return m.send(w, m.body) }
