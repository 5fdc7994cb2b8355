package api

import (
	"context"

	"github.com/partita-log/partita/internal/auth/acl"
	"github.com/partita-log/partita/internal/ownapi"
)

func (s *Server) acceptLoss(ctx context.Context, c *caller, query ownapi.LossQuery) ownapi.LossReply {
	if err := s.authorize(c, acl.Alter, acl.Cluster); err != nil {
		return ownapi.LossReply{Outcome: ownapi.OutcomeOf(err)}
	}
	lost, err := s.Controller.AcceptLoss(ctx, query.Node, query.ValidateOnly)
	if err != nil {
		return ownapi.LossReply{Outcome: ownapi.OutcomeOf(err)}
	}
	topics := []ownapi.LostTopic{}
	for _, p := range lost { // they come by topic
		if len(topics) == 0 || topics[len(topics)-1].Name != p.Topic {
			topics = append(topics, ownapi.LostTopic{Name: p.Topic, Emptied: []int32{}, Truncated: []int32{}})
		}
		topic := &topics[len(topics)-1]
		if p.Whole {
			topic.Emptied = append(topic.Emptied, int32(p.Partition))
		} else {
			topic.Truncated = append(topic.Truncated, int32(p.Partition))
		}
	}
	return ownapi.LossReply{Topics: topics}
}
