package source

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
)

// sendOwn is an admin.SendOwn. Each request has a connection of its own.
func (s *Source) sendOwn(ctx context.Context, node int32, request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	socket, err := s.dial(ctx, kafka.NodeID(node))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() }) // a pipe's never fails
	exchange := admin.Exchange{Socket: socket, ClientID: clientID, MaxReplyBytes: maxReplyBytes}
	return exchange.Request(ctx, request)
}

// Growth returns how a topic has grown.
func (s *Source) Growth(ctx context.Context, topic string) (ext.Topic, error) {
	topics, err := admin.Growths(ctx, s.sendOwn, int32(s.relay.Node), topic)
	if len(topics) != 1 {
		return ext.Topic{}, cmp.Or(err, error(kerr.UnknownTopicOrPartition))
	}
	return topics[0], err
}

// Resizes is admin.Resizes.
func (s *Source) Resizes(ctx context.Context) (map[string]ext.Progress, error) {
	return admin.Resizes(ctx, s.sendOwn, int32(s.relay.Node))
}

// Holds is admin.Holds for every running node.
func (s *Source) Holds(ctx context.Context, query ext.HoldsQuery) ([]ext.Holding, error) {
	holdings, err := admin.Holds(ctx, s.sendOwn, s.running(), query)
	return holdings, cmp.Or(err, s.Uncoordinated())
}

// Damage is admin.Damaged for every running node.
func (s *Source) Damage(ctx context.Context) ([]ext.Damage, error) {
	return admin.Damaged(ctx, s.sendOwn, s.running())
}

// Bucket is admin.ReadBucket for every running node.
func (s *Source) Bucket(ctx context.Context) (*admin.Bucket, error) {
	return admin.ReadBucket(ctx, s.sendOwn, s.running())
}
