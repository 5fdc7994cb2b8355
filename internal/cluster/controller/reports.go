package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

// surveyLimit gives a node time to open thousands of logs.
const surveyLimit = 10 * time.Second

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
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()
	var (
		logs   = survey{image: image, answers: map[kafka.NodeID]answer{}}
		mu     sync.Mutex
		asking sync.WaitGroup
	)
	for _, node := range activeAmong(image.Nodes()) {
		held := slices.DeleteFunc(slices.Clone(partitions), func(key partitionKey) bool {
			return !slices.Contains(image.TopicByID(key.topic).Partitions[key.number].Replicas, node.ID)
		})
		if len(held) == 0 {
			continue
		}
		asking.Go(func() {
			if ends, err := c.ask(ctx, node.ID, question{node.Epoch, image.Index(), held}); err == nil {
				mu.Lock()
				defer mu.Unlock()
				logs.answers[node.ID] = ends
			}
		})
	}
	asking.Wait()
	return logs
}

func (c *Controller) ask(ctx context.Context, id kafka.NodeID, q question) (answer, error) {
	if id == c.self {
		return c.logEnds(ctx, q)
	}
	if c.options.Peers == nil {
		return nil, fmt.Errorf("node %d is out of reach without a cluster port", id)
	}
	reply, err := c.options.Peers.Call(ctx, id, peer.LogEnds, q.encode())
	if err != nil {
		return nil, err
	}
	return decodeAnswer(reply)
}

func (c *Controller) answerSurvey(ctx context.Context, _ kafka.NodeID, request []byte) ([]byte, error) {
	q, err := decodeQuestion(request)
	if err != nil {
		return nil, err
	}
	ends, err := c.logEnds(ctx, q)
	return ends.encode(), err
}

// logEnds first catches up with the metadata: a log stands still only once its node knows that it has no leader.
func (c *Controller) logEnds(ctx context.Context, q question) (answer, error) {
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
