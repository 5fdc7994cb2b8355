package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

// logEndsCall is KIP-966's GetReplicaLogInfo. Its timeout gives a node time to open thousands of logs.
var logEndsCall = peer.Call[logEndsRequest, logEndsResponse]{
	Service:  peer.LogEnds,
	Request:  peer.Codec[logEndsRequest]{Encode: logEndsRequest.encode, Decode: decodeLogEndsRequest},
	Response: peer.Codec[logEndsResponse]{Encode: logEndsResponse.encode, Decode: decodeLogEndsResponse},
	Timeout:  10 * time.Second,
}

// collectLogEnds asks the active replicas of leaderless partitions how far their logs go.
// A node that fails to answer is left out.
func (c *Controller) collectLogEnds(
	ctx context.Context, image *metadata.Image, partitions []partitionKey,
) logEndReports {
	requests := map[kafka.NodeID]logEndsRequest{}
	for _, node := range activeAmong(image.Nodes()) {
		held := slices.DeleteFunc(slices.Clone(partitions), func(key partitionKey) bool {
			return !slices.Contains(image.TopicByID(key.topic).Partitions.At(key.number).Replicas, node.ID)
		})
		if len(held) > 0 {
			requests[node.ID] = logEndsRequest{node.Epoch, image.Index(), held}
		}
	}
	logs := logEndReports{image: image, answers: map[kafka.NodeID]logEndsResponse{}}
	for _, result := range c.logEnds.AskAll(ctx, requests) {
		if result.Err == nil {
			logs.answers[result.Node] = result.Response
		}
	}
	return logs
}

// reportLogEnds first catches up with the metadata:
// a log stands still only once its node knows that it has no leader.
func (c *Controller) reportLogEnds(ctx context.Context, q logEndsRequest) (logEndsResponse, error) {
	if err := c.ReadIndex(ctx); err != nil {
		return nil, err
	}
	if q.epoch != c.BrokerEpoch() || c.options.Quorum.Image().Index() < q.index {
		return nil, fmt.Errorf("the question is for node epoch %d at metadata index %d", q.epoch, q.index)
	}
	ends := logEndsResponse{}
	for _, key := range q.partitions {
		if epoch, end, err := c.options.LogEnd(key.topic, key.number); err == nil {
			ends[key] = logEnd{epoch, end}
		}
	}
	return ends, nil
}
