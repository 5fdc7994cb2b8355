package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/group/machine"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/ownapi"
)

// maxWithheld bounds the partitions that one reply lists as withheld, over all its groups.
const maxWithheld = 1 << 20

// distinctTopics returns the topics that a query names, each once, by name.
func distinctTopics(names []string) ([]string, error) {
	if len(names) > ownapi.MaxTopics {
		return nil, kafka.Errorf(kerr.InvalidRequest, "%d topics are named; name at most %d at a time", len(names), ownapi.MaxTopics)
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

func (s *Server) describeGrowth(ctx context.Context, _ *caller, query ownapi.GrowthQuery) (reply ownapi.GrowthReply) {
	ctx, cancel := s.groupDeadline(ctx)
	defer cancel()
	names, err := distinctTopics(query.Topics)
	if err == nil {
		err = s.Controller.ReadIndex(ctx)
	}
	if reply.Outcome = ownapi.OutcomeOf(err); err != nil {
		return reply
	}
	for _, name := range names {
		described, err := s.growthOf(ctx, name)
		described.Name, described.Outcome = name, ownapi.OutcomeOf(err)
		reply.Topics = append(reply.Topics, described)
	}
	return reply
}

func (s *Server) growthOf(ctx context.Context, name string) (ownapi.Topic, error) {
	topic := s.Image().Topic(name)
	if topic == nil {
		return ownapi.Topic{}, kerr.UnknownTopicOrPartition
	}
	settings := s.Settings().Topic(topic.Settings)
	described := ownapi.Topic{OrderOff: !settings.Growth.Order, Compacted: settings.Compact, QuietMs: settings.Growth.Quiet.Milliseconds()}
	if len(topic.Growths) == 0 {
		return described, nil
	}
	status, err := s.Growth.Status(ctx, topic.ID)
	described.History = encodeHistory(status)
	return described, err
}

func (s *Server) describeHolds(ctx context.Context, _ *caller, query ownapi.HoldsQuery) ownapi.HoldsReply {
	ctx, cancel := s.groupDeadline(ctx)
	defer cancel()
	holdings, err := s.findHolds(ctx, query)
	return encodeHoldings(holdings, err)
}

func (s *Server) findHolds(ctx context.Context, query ownapi.HoldsQuery) ([]machine.Holding, error) {
	names, err := distinctTopics(query.Topics)
	if err != nil {
		return nil, err
	}
	// Otherwise a node that had yet to hear of a growth would say that nothing is held.
	if err := s.Controller.ReadIndex(ctx); err != nil {
		return nil, err
	}
	wanted := func(topic string) bool {
		_, named := slices.BinarySearch(names, topic)
		return named || len(names) == 0
	}
	if query.Group != nil {
		holdings, err := s.Groups.HoldsOf(ctx, *query.Group)
		return slices.DeleteFunc(holdings, func(h machine.Holding) bool { return !wanted(h.Topic) }), err
	}
	var all []machine.Holding
	withheld := 0
	for topic := range s.Image().Topics() {
		if len(topic.Growths) == 0 || !wanted(topic.Name) {
			continue
		}
		holdings, err := s.Groups.HoldsOn(ctx, topic.ID)
		if err != nil {
			return nil, err
		}
		for _, h := range holdings {
			withheld += 1 + len(h.Holds)
		}
		if all = append(all, holdings...); withheld > maxWithheld {
			return nil, kafka.Errorf(kerr.PolicyViolation, "more than %d partitions are withheld from this node's groups; ask about one group", maxWithheld)
		}
	}
	return all, nil
}

func (s *Server) releaseHolds(ctx context.Context, _ *caller, query ownapi.ReleaseQuery) ownapi.HoldsReply {
	ctx, cancel := s.groupDeadline(ctx)
	defer cancel()
	names, err := distinctTopics(query.Topics)
	if err != nil {
		return encodeHoldings(nil, err)
	}
	return encodeHoldings(s.Groups.Release(ctx, query.Group, names))
}
