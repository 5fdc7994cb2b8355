package controller

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// TopicRef names a topic by its name or by its id. The protocol also allows both and neither, which are refused.
type TopicRef struct {
	Name  string
	Named bool // tells an empty name from none
	ID    kafka.TopicID
}

// ErrNameOrID refuses a TopicRef with both or neither.
var ErrNameOrID = kafka.Errorf(kerr.InvalidRequest, "give a topic's name or its id, not both or neither")

// Deletion is the answer for one topic: the reference, completed if the topic was found.
type Deletion struct {
	TopicRef
	Err error
}

// DeleteTopics deletes those topics that exist, and answers once for each
// distinct reference. An error is for the request as a whole.
func (c *Controller) DeleteTopics(ctx context.Context, refs []TopicRef) ([]Deletion, error) {
	var deletions []Deletion
	err := c.commit(ctx, false, func(d *decision) (err error) {
		deletions, err = d.deleteTopics(refs)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, deletion := range deletions {
		if deletion.Err == nil {
			c.options.Logger.Info("deleted topic", "topic", deletion.Name, "id", deletion.ID.String())
		}
	}
	return deletions, nil
}

func (d *decision) deleteTopics(refs []TopicRef) ([]Deletion, error) {
	if !d.settings.DeleteTopics {
		return nil, kafka.Errorf(kerr.TopicDeletionDisabled,
			"this cluster does not delete topics; set delete.topic.enable to true to allow it")
	}
	var deletions []Deletion
	single, repeated := distinct(refs, func(ref TopicRef) TopicRef { return ref })
	for _, ref := range repeated {
		deletions = append(deletions, Deletion{ref, errRepeatedTopic})
	}
	// A topic that is asked for by both name and id is answered once, under its name.
	asked := make(map[TopicRef]bool, len(refs))
	for _, ref := range refs {
		asked[ref] = true
	}
	twice := map[kafka.TopicID]bool{}
	for _, ref := range single {
		if topic := d.image.Topic(ref.Name); topic != nil && ref.ID.IsZero() && asked[TopicRef{ID: topic.ID}] {
			twice[topic.ID] = true
		}
	}
	for _, ref := range single {
		if ref.Named || !twice[ref.ID] {
			deletions = append(deletions, d.deleteTopic(ref, twice))
		}
	}
	return deletions, nil
}

func (d *decision) deleteTopic(ref TopicRef, twice map[kafka.TopicID]bool) Deletion {
	topic, err := d.resolve(ref)
	if err != nil {
		return Deletion{ref, err}
	}
	ref = TopicRef{Name: topic.Name, Named: true, ID: topic.ID}
	switch {
	case twice[topic.ID]:
		return Deletion{ref, errRepeatedTopic}
	case kafka.IsInternalTopic(topic.Name):
		return Deletion{
			ref,
			kafka.Errorf(kerr.InvalidRequest, "topic %q holds the broker's own state and cannot be deleted",
				topic.Name),
		}
	}
	if err := d.checkDeleteGuard(topic); err != nil {
		return Deletion{ref, err}
	}
	if err := d.mutations.take(topic.Width()); err != nil {
		return Deletion{ref, err}
	}
	d.write(metadata.DeleteTopic{Topic: topic.ID})
	d.keepDeleted(topic)
	return Deletion{TopicRef: ref}
}

// checkDeleteGuard protects a topic that may show more partitions than its owner asked for.
// Terraform's remedy for that is to delete the topic and create it again.
func (d *decision) checkDeleteGuard(topic *metadata.Topic) error {
	var state string
	switch settings := d.settings.Topic(topic.Settings).Resize; {
	case !settings.DeleteGuard:
		return nil
	case topic.Goal() != nil:
		state = "is being resized"
	case topic.Count() < topic.Shown():
		state = "has retired partitions that may have records"
	case settings.Auto.On():
		state = "is resized automatically"
	default:
		return nil
	}
	return kafka.Errorf(kerr.PolicyViolation,
		"topic %q %s, so a tool such as Terraform may take its partition count for a reason to recreate it; "+
			"to delete it with its records, first set resize.delete.guard=false on it", topic.Name, state)
}

func (d *decision) resolve(ref TopicRef) (*metadata.Topic, error) {
	if ref.Named != ref.ID.IsZero() {
		return nil, ErrNameOrID
	}
	if ref.Named {
		if topic := d.image.Topic(ref.Name); topic != nil {
			return topic, nil
		}
		return nil, unknownTopic(ref.Name)
	}
	if topic := d.image.TopicByID(ref.ID); topic != nil {
		return topic, nil
	}
	return nil, kafka.Errorf(kerr.UnknownTopicID, "no topic has the id %s", ref.ID)
}
