package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/test/broker"
)

var errOtherLeader = errors.New("not the preferred leader")

// layout is what one node says of all partitions.
type layout map[place]leadership

type leadership struct {
	leader, preferred, epoch int32
	inSync                   int
}

func (l leadership) String() string {
	return fmt.Sprintf("leader %d in epoch %d with %d replicas in sync", l.leader, l.epoch, l.inSync)
}

func readLayout(ctx context.Context, node *broker.Broker) (layout, error) {
	resp, err := node.Request(ctx, kmsg.NewPtrMetadataRequest())
	if err != nil {
		return nil, err
	}
	l := layout{}
	for _, topic := range resp.(*kmsg.MetadataResponse).Topics {
		for _, p := range topic.Partitions {
			l[place{*topic.Topic, p.Partition}] = leadership{p.Leader, p.Replicas[0], p.LeaderEpoch, len(p.ISR)}
		}
	}
	delete(l, place{markerTopic, 0})
	return l, nil
}

// checkSettled returns errOtherLeader only when nothing but elections is lacking.
func (l layout) checkSettled(partitions int) error {
	if len(l) != partitions {
		return fmt.Errorf("%d of %d partitions are listed", len(l), partitions)
	}
	var misled error
	for p, now := range l {
		if now.inSync != clusterSize {
			return fmt.Errorf("partition %v has %v", p, now)
		}
		if misled == nil && now.leader != now.preferred {
			misled = fmt.Errorf("partition %v has %v: %w", p, now, errOtherLeader)
		}
	}
	return misled
}

func (l layout) checkSame(before layout) error {
	for p, was := range before {
		if now := l[p]; now != was {
			return fmt.Errorf("partition %v went from %v to %v", p, was, now)
		}
	}
	return nil
}

// quorumState is what a node says of the metadata log.
type quorumState struct {
	leader, term int32
	committed    int64
}

func readQuorum(ctx context.Context, node *broker.Broker) (quorumState, error) {
	answer, err := node.Request(ctx, &kmsg.DescribeQuorumRequest{
		Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}},
	})
	if err != nil {
		return quorumState{}, err
	}
	resp := answer.(*kmsg.DescribeQuorumResponse)
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return quorumState{}, err
	}
	q := resp.Topics[0].Partitions[0]
	return quorumState{q.LeaderID, q.LeaderEpoch, q.HighWatermark}, kerr.ErrorForCode(q.ErrorCode)
}

// checkSame also catches an in-sync set that shrank and grew again between two looks, since each change is an entry.
func (q quorumState) checkSame(before quorumState) error {
	switch {
	case q.leader != before.leader || q.term != before.term:
		return fmt.Errorf("the quorum went from leader %d in term %d to leader %d in term %d", before.leader, before.term, q.leader, q.term)
	case q.committed != before.committed:
		return fmt.Errorf("the metadata log went from entry %d to %d, so the controller changed something", before.committed, q.committed)
	}
	return nil
}
