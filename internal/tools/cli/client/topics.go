package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// ErrNoTopic is matched by the error for a topic that does not exist.
var ErrNoTopic = errors.New("does not exist")

// NoTopic returns the error for a topic that does not exist.
func NoTopic(name string) error {
	return fmt.Errorf("topic %q %w; see `partita topic list`, or create it with %s",
		name, ErrNoTopic, render.Command("topic create", name))
}

// Topic looks a topic up, and never creates it.
func (c *Conn) Topic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	found, err := c.Admin.Metadata(ctx, name)
	topic := found.Topics[name]
	if errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
		return topic, NoTopic(name)
	}
	if err == nil {
		err = topic.Err
	}
	return topic, c.Explain(fmt.Sprintf("look up topic %q", name), err)
}

// AwaitTopic waits for a new topic to show, which on Apache Kafka is some time after its creation.
func (c *Conn) AwaitTopic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	for {
		topic, err := c.Topic(ctx, name)
		if !errors.Is(err, ErrNoTopic) && !errors.Is(topic.Err, kerr.LeaderNotAvailable) {
			return topic, err
		}
		if !clock.Sleep(ctx, metadataMinAge) {
			return topic, err
		}
	}
}

// AutoCreate asks for a topic the way a producer does, so the cluster's policy and defaults apply.
func (c *Conn) AutoCreate(ctx context.Context, name string) (kadm.TopicDetail, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = true
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	reply, err := request.RequestWith(ctx, c.client)
	if err == nil && len(reply.Topics) == 1 {
		err = kerr.ErrorForCode(reply.Topics[0].ErrorCode)
	}
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		// "On its way" and "never" get the same answer, and only this setting tells them apart.
		if c.autoCreateIsOff(ctx, reply.ControllerID) {
			return kadm.TopicDetail{}, NoTopic(name)
		}
	case err != nil && !errors.Is(err, kerr.LeaderNotAvailable):
		return kadm.TopicDetail{}, c.Explain(fmt.Sprintf("create topic %q", name), err)
	}
	return c.AwaitTopic(ctx, name)
}

// autoCreateIsOff is false when the broker will not say.
func (c *Conn) autoCreateIsOff(ctx context.Context, broker int32) bool {
	described, _ := c.Admin.DescribeBrokerConfigs(ctx, broker)
	for _, resource := range described {
		for _, setting := range resource.Configs {
			if setting.Key == "auto.create.topics.enable" {
				return setting.MaybeValue() == "false"
			}
		}
	}
	return false
}

// TopicSettings returns all of a topic's settings, defaults included.
func (c *Conn) TopicSettings(ctx context.Context, name string) ([]kadm.Config, error) {
	described, err := c.Admin.DescribeTopicConfigs(ctx, name)
	var resource kadm.ResourceConfig
	if err == nil {
		resource, err = described.On(name, func(r *kadm.ResourceConfig) error {
			return admin.Refusal(r.Err, r.ErrMessage)
		})
	}
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, NoTopic(name)
	}
	return resource.Configs, c.Explain(fmt.Sprintf("read the settings of topic %q", name), err)
}

// SelectPartitions checks that the topic has the chosen partitions. Choosing none means all.
func SelectPartitions(topic kadm.TopicDetail, chosen []int32) ([]int32, error) {
	all := topic.Partitions.Numbers()
	if len(chosen) == 0 {
		return all, nil
	}
	for _, partition := range chosen {
		if _, ok := topic.Partitions[partition]; !ok {
			return nil, render.Invalid("topic %q has no partition %d; choose from %s",
				topic.Topic, partition, words.Ranges(all))
		}
	}
	return chosen, nil
}
