package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// splitRefused leaves the items that may go to the controller, and returns the answers for the
// others, once for each key.
func splitRefused[Item any, Key comparable, Answer any](
	items []Item, key func(Item) Key, refuse func(Item) (Answer, bool),
) (kept []Item, answers []Answer) {
	refused := map[Key]bool{}
	kept = slices.DeleteFunc(items, func(item Item) bool {
		if refused[key(item)] {
			return true
		}
		answer, refuses := refuse(item)
		if refuses {
			refused[key(item)], answers = true, append(answers, answer)
		}
		return refuses
	})
	return kept, answers
}

func (s *Server) authorizeCreations(
	c *caller, topics []controller.NewTopic,
) ([]controller.NewTopic, []controller.Creation) {
	return splitRefused(topics, func(t controller.NewTopic) string { return t.Name },
		func(t controller.NewTopic) (controller.Creation, bool) {
			err := s.authorizeTopic(c, acl.Create, t.Name, acl.Create)
			return controller.Creation{Name: t.Name, Err: err}, err != nil
		})
}

func (s *Server) authorizeAdditions(
	c *caller, requests []controller.NewPartitions,
) ([]controller.NewPartitions, []controller.Addition) {
	return splitRefused(requests, func(r controller.NewPartitions) string { return r.Topic },
		func(r controller.NewPartitions) (controller.Addition, bool) {
			err := s.authorize(c, acl.Alter, acl.Topic(r.Topic))
			return controller.Addition{NewPartitions: r, Err: err}, err != nil
		})
}

func (s *Server) authorizeDeletions(
	ctx context.Context, c *caller, refs []controller.TopicRef,
) ([]controller.TopicRef, []controller.Deletion) {
	if s.may(c, acl.Delete, acl.Cluster) {
		return refs, nil
	}
	stale := s.Controller.ReadIndex(ctx) // or a topic that another node has shown would count as unknown
	return splitRefused(refs, func(ref controller.TopicRef) controller.TopicRef { return ref },
		func(ref controller.TopicRef) (controller.Deletion, bool) {
			deletion := controller.Deletion{TopicRef: ref, Err: stale}
			if stale == nil {
				deletion = s.authorizeDeletion(c, ref)
			}
			return deletion, deletion.Err != nil
		})
}

// authorizeDeletion tells only a caller who may describe a topic whether it exists, and what its id stands for.
func (s *Server) authorizeDeletion(c *caller, ref controller.TopicRef) controller.Deletion {
	deletion := controller.Deletion{TopicRef: ref}
	switch {
	case ref.Named != ref.ID.IsZero():
		deletion.Err = controller.ErrNameOrID
	case !ref.Named:
		topic := s.Image().TopicByID(ref.ID)
		if topic == nil {
			deletion.Err = kerr.UnknownTopicID
		} else {
			deletion.Err = s.authorize(c, acl.Delete, acl.Topic(topic.Name))
			if !s.hides(c, topic.Name) {
				deletion.Name, deletion.Named = topic.Name, true
			}
		}
	case s.hides(c, ref.Name):
		deletion.Err = s.deny(c, acl.Describe, acl.Topic(ref.Name))
	case s.Image().Topic(ref.Name) == nil:
		deletion.Err = kerr.UnknownTopicOrPartition
	default:
		deletion.Err = s.authorize(c, acl.Delete, acl.Topic(ref.Name))
	}
	return deletion
}
