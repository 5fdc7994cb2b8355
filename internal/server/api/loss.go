package api

import (
	"context"

	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

func (s *Server) acceptLoss(ctx context.Context, c *caller, query ext.LossQuery) ext.LossReply {
	if err := s.authorize(c, acl.Alter, acl.Cluster); err != nil {
		return ext.LossReply{Outcome: ext.OutcomeOf(err)}
	}
	lost, err := s.Controller.AcceptLoss(ctx, query.Node, query.ValidateOnly)
	if err != nil {
		return ext.LossReply{Outcome: ext.OutcomeOf(err)}
	}
	topics := []ext.LostTopic{}
	for _, p := range lost { // they come by topic
		if len(topics) == 0 || topics[len(topics)-1].Name != p.Topic {
			topics = append(topics, ext.LostTopic{Name: p.Topic, Emptied: []int32{}, Truncated: []int32{}})
		}
		topic := &topics[len(topics)-1]
		if p.Whole {
			topic.Emptied = append(topic.Emptied, int32(p.Partition))
		} else {
			topic.Truncated = append(topic.Truncated, int32(p.Partition))
		}
	}
	return ext.LossReply{Topics: topics}
}
