package rig

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/test/broker"
)

var errOtherLeader = errors.New("not the preferred leader")

// Layout is what one node says of all partitions.
type Layout map[place]leadership

type leadership struct {
	leader, preferred, epoch int32
	inSync                   int
}

func (l leadership) String() string {
	return fmt.Sprintf("leader %d in epoch %d with %d replicas in sync", l.leader, l.epoch, l.inSync)
}

// ReadLayout asks one node.
func ReadLayout(ctx context.Context, node *broker.Broker) (Layout, error) {
	resp, err := node.Request(ctx, kmsg.NewPtrMetadataRequest())
	if err != nil {
		return nil, err
	}
	l := Layout{}
	for _, topic := range resp.(*kmsg.MetadataResponse).Topics {
		for _, p := range topic.Partitions {
			l[place{*topic.Topic, p.Partition}] = leadership{p.Leader, p.Replicas[0], p.LeaderEpoch, len(p.ISR)}
		}
	}
	delete(l, place{markerTopic, 0})
	return l, nil
}

// checkSettled returns errOtherLeader only when nothing but elections is lacking.
func (l Layout) checkSettled(partitions int) error {
	if len(l) != partitions {
		return fmt.Errorf("%d of %d partitions are listed", len(l), partitions)
	}
	var misled error
	for p, now := range l {
		if now.inSync != ClusterSize {
			return fmt.Errorf("partition %v has %v", p, now)
		}
		if misled == nil && now.leader != now.preferred {
			misled = fmt.Errorf("partition %v has %v: %w", p, now, errOtherLeader)
		}
	}
	return misled
}

// CheckSame fails if a leader, an epoch or the size of an in-sync set has changed.
func (l Layout) CheckSame(before Layout) error {
	for p, was := range before {
		if now := l[p]; now != was {
			return fmt.Errorf("partition %v went from %v to %v", p, was, now)
		}
	}
	return nil
}
