package controller

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
)

// AutoCreateTopics creates, with the broker's defaults, topics that a client
// asked about. The protocol has no way to tell the client why one was not
// created, so that goes to the log.
func (c *Controller) AutoCreateTopics(ctx context.Context, names []string) {
	var topics []NewTopic
	for _, name := range names[:min(len(names), maxNewTopics)] {
		topics = append(topics, NewTopic{Name: name, Partitions: useDefault, ReplicationFactor: useDefault})
	}
	creations, err := c.CreateTopics(ctx, topics, false)
	for _, creation := range creations {
		if err == nil && kafka.Code(creation.Err) != kerr.TopicAlreadyExists.Code {
			err = creation.Err
		}
	}
	if err != nil {
		c.warn("could not create a topic that a client asked for", err)
	}
}
