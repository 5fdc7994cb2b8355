package source

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
)

// askOwn sends a request that the client library refuses to, on a connection of its own.
func askOwn[R any](ctx context.Context, s *Source, node kafka.NodeID, query ext.Query[R]) (reply R, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	socket, err := s.relay.Dial(ctx, s.visitor, node)
	if err != nil {
		return reply, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() }) // a pipe's never fails
	if _, err := socket.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil,
		ext.Request(query), 0)); err != nil {
		return reply, err
	}
	var size uint32
	if err := binary.Read(socket, binary.BigEndian, &size); err != nil {
		return reply, err
	}
	frame, err := io.ReadAll(io.LimitReader(socket, int64(min(size, maxReplyBytes))))
	header := kbin.Reader{Src: frame}
	header.Int32() // the correlation id
	kmsg.SkipTags(&header)
	message := ext.Reply(query, reply)
	err = cmp.Or(err, message.ReadFrom(header.Src))
	return message.Body, err
}

// Growth returns how a topic has grown.
func (s *Source) Growth(ctx context.Context, topic string) (ext.Topic, error) {
	reply, err := askOwn(ctx, s, s.relay.Node, ext.GrowthQuery{Topics: []string{topic}})
	if err := cmp.Or(err, kerr.ErrorForCode(reply.ErrorCode)); err != nil || len(reply.Topics) != 1 {
		return ext.Topic{}, cmp.Or(err, error(kerr.UnknownTopicOrPartition))
	}
	return reply.Topics[0], kerr.ErrorForCode(reply.Topics[0].ErrorCode)
}

// Holds asks every running node, and returns the answers by topic and group.
// With an error, they are those of the other nodes.
func (s *Source) Holds(ctx context.Context, query ext.HoldsQuery) (all []ext.Holding, err error) {
	nodes, err := s.Nodes(ctx)
	for _, node := range slices.DeleteFunc(nodes, func(n Node) bool { return n.Down }) {
		reply, failure := askOwn(ctx, s, kafka.NodeID(node.ID), query)
		failure = cmp.Or(failure, kerr.ErrorForCode(reply.ErrorCode))
		if elsewhere := query.Group != nil && errors.Is(failure, kerr.NotCoordinator); failure != nil && !elsewhere {
			err = cmp.Or(err, fmt.Errorf("node %d did not say what it withholds: %w", node.ID, failure))
		}
		all = append(all, reply.Holdings...)
	}
	order := func(a, b ext.Holding) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Group, b.Group))
	}
	slices.SortFunc(all, order)
	// A group whose coordinator is moving can be listed twice.
	return slices.CompactFunc(all, func(a, b ext.Holding) bool { return order(a, b) == 0 }), err
}
