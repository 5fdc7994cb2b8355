package api

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

func (s *Server) listDeletedTopics(ctx context.Context, c *caller, query ext.DeletedQuery) ext.DeletedReply {
	var err error
	if query.Topic != "" {
		err = s.authorize(c, acl.Describe, acl.Topic(query.Topic))
	}
	if err == nil {
		err = s.Controller.ReadIndex(ctx) // another node may just have deleted it
	}
	if err != nil {
		return ext.DeletedReply{Outcome: ext.OutcomeOf(err)}
	}
	topics, settings := []ext.DeletedTopic{}, s.Settings()
	for _, deleted := range s.Image().DeletedTopics() {
		if query.Topic != "" && deleted.Name != query.Topic || !s.may(c, acl.Describe, acl.Topic(deleted.Name)) {
			continue
		}
		topic, err := deleted.Topic()
		if err != nil {
			return ext.DeletedReply{Outcome: ext.OutcomeOf(err)}
		}
		listed := ext.DeletedTopic{
			Name: deleted.Name, ID: deleted.ID.String(), Partitions: topic.Shown(), DeletedAt: deleted.At.UTC(),
			KeptUntil: deleted.At.Add(settings.Remote.DeletedTopicRetention).UTC(),
		}
		if !deleted.RestoresTo.IsZero() && !settings.Topic(topic.Settings).RemoteCopyDisable {
			listed.RestoresTo = new(deleted.RestoresTo.UTC())
		}
		topics = append(topics, listed)
	}
	return ext.DeletedReply{Topics: topics}
}

// restoreTopic needs Read on the old name, since another name puts the records under other ACLs.
func (s *Server) restoreTopic(ctx context.Context, c *caller, query ext.RestoreQuery) ext.RestoreReply {
	name := cmp.Or(query.As, query.Topic)
	err := s.authorize(c, acl.Read, acl.Topic(query.Topic))
	if err == nil {
		err = s.authorizeTopic(c, acl.Create, name, acl.Create)
	}
	if err == nil {
		err = s.restoreAs(ctx, query, name)
	}
	return ext.RestoreReply{Outcome: ext.OutcomeOf(err)}
}

func (s *Server) restoreAs(ctx context.Context, query ext.RestoreQuery, name string) error {
	if err := s.Controller.ReadIndex(ctx); err != nil {
		return err
	}
	image := s.Image()
	if topic := image.Topic(name); topic != nil && topic.ID.String() == query.ID { // its reply was lost
		return nil
	}
	for _, deleted := range image.DeletedTopics() {
		if deleted.Name == query.Topic && deleted.ID.String() == query.ID {
			return s.RestoreTopic(ctx, deleted, name)
		}
	}
	return kafka.Errorf(kerr.UnknownTopicID, "the bucket keeps no deleted topic %.249q with that id", query.Topic)
}
