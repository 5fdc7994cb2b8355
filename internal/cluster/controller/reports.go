package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

// logEndsCall is KIP-966's GetReplicaLogInfo. Its timeout gives a node time to open thousands of logs.
var logEndsCall = peer.Call[question, answer]{
	Service:  peer.LogEnds,
	Request:  peer.Codec[question]{Encode: question.encode, Decode: decodeQuestion},
	Response: peer.Codec[answer]{Encode: answer.encode, Decode: decodeAnswer},
	Timeout:  10 * time.Second,
}

// heartbeat takes no lock, and so cannot wait for the disk.
func (c *Controller) heartbeat() heartbeat {
	full, stalled := c.options.Health()
	return heartbeat{
		epoch: c.NodeEpoch(), applied: c.options.Quorum.Image().Index(), leased: c.Leased(), full: full,
		stalled: stalled,
	}
}

// sendHeartbeats serves whichever node has dialled as the active controller.
func (c *Controller) sendHeartbeats(ctx context.Context, conn *peer.Conn) {
	for ctx.Err() == nil && conn.Send(c.heartbeat().encode()) == nil {
		clock.Sleep(ctx, c.options.Settings().HeartbeatInterval)
	}
}

// survey asks the active replicas of leaderless partitions how far their logs go.
// A node that fails to answer is left out.
func (c *Controller) survey(ctx context.Context, image *metadata.Image, partitions []partitionKey) survey {
	requests := map[kafka.NodeID]question{}
	for _, node := range activeAmong(image.Nodes()) {
		held := slices.DeleteFunc(slices.Clone(partitions), func(key partitionKey) bool {
			return !slices.Contains(image.TopicByID(key.topic).Partitions[key.number].Replicas, node.ID)
		})
		if len(held) > 0 {
			requests[node.ID] = question{node.Epoch, image.Index(), held}
		}
	}
	logs := survey{image: image, answers: map[kafka.NodeID]answer{}}
	for _, result := range c.logEnds.AskAll(ctx, requests) {
		if result.Err == nil {
			logs.answers[result.Node] = result.Response
		}
	}
	return logs
}

// reportLogEnds first catches up with the metadata:
// a log stands still only once its node knows that it has no leader.
func (c *Controller) reportLogEnds(ctx context.Context, q question) (answer, error) {
	if err := c.ReadIndex(ctx); err != nil {
		return nil, err
	}
	if q.epoch != c.NodeEpoch() || c.options.Quorum.Image().Index() < q.index {
		return nil, fmt.Errorf("the question is for node epoch %d at metadata index %d", q.epoch, q.index)
	}
	ends := answer{}
	for _, key := range q.partitions {
		if epoch, end, err := c.options.LogEnd(key.topic, key.number); err == nil {
			ends[key] = logEnd{epoch, end}
		}
	}
	return ends, nil
}
