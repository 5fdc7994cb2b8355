package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
)

type beatRequest = kmsg.ConsumerGroupHeartbeatRequest

// consumer is a member of a group of the consumer protocol.
type consumer struct {
	s        *session
	group    string
	id       string
	instance *string
	epoch    int32
	topics   []string
	assigned []kmsg.ConsumerGroupHeartbeatRequestTopic // as last told; never nil
}

func (s *session) consumer(group, id string, topics ...topic) *consumer {
	c := &consumer{
		s: s, group: group, id: id, topics: []string{}, assigned: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	for _, t := range topics {
		c.topics = append(c.topics, t.name)
	}
	s.normaliser.alias(memberIDs, id)
	return c
}

// request is a heartbeat that says nothing new, and then whatever the changes make of it.
func (c *consumer) request(changes ...func(*beatRequest)) *beatRequest {
	req := &beatRequest{
		Group: c.group, MemberID: c.id, InstanceID: c.instance, MemberEpoch: c.epoch, RebalanceTimeoutMillis: -1,
	}
	for _, change := range changes {
		change(req)
	}
	return req
}

func (c *consumer) beat(label string, changes ...func(*beatRequest)) {
	c.hear(c.s.do(label, c.request(changes...)))
}

func (c *consumer) hear(reply kmsg.Response) {
	resp := reply.(*kmsg.ConsumerGroupHeartbeatResponse)
	if resp.ErrorCode != 0 {
		return
	}
	c.id, c.epoch = *resp.MemberID, resp.MemberEpoch
	if resp.Assignment != nil {
		c.assigned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, t := range resp.Assignment.Topics {
			c.assigned = append(c.assigned, kmsg.ConsumerGroupHeartbeatRequestTopic(t))
		}
	}
}

// awaitTopics heartbeats until c has partitions of so many topics.
// Kafka resolves regular expressions in the background.
func (c *consumer) awaitTopics(count int) {
	testutil.Eventually(c.s.t, func() error {
		c.hear(c.s.quietly(c.request(c.owning)))
		if len(c.assigned) != count {
			return fmt.Errorf("%s has %v from %s, want %d topics", c.id, c.assigned, c.s.side.addr, count)
		}
		return nil
	})
}

func (c *consumer) owning(req *beatRequest) { req.Topics = c.assigned }

func (c *consumer) inFull(req *beatRequest) {
	req.RebalanceTimeoutMillis = longTimeoutMillis
	req.SubscribedTopicNames = c.topics
	req.Topics = c.assigned
}

func (c *consumer) joining(req *beatRequest) {
	c.inFull(req)
	req.MemberEpoch, req.Topics = 0, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
}

func withEpoch(epoch int32) func(*beatRequest) {
	return func(req *beatRequest) { req.MemberEpoch = epoch }
}

func withAssignor(name string) func(*beatRequest) {
	return func(req *beatRequest) { req.ServerAssignor = &name }
}

func withRegex(text string) func(*beatRequest) {
	return func(req *beatRequest) { req.SubscribedTopicRegex = &text }
}

// classic returns c as the requests of classic groups name it.
func (c *consumer) classic() *member {
	return &member{conn: c.s.conn, group: c.group, id: c.id, instance: c.instance, generation: c.epoch}
}

func describeConsumers(groups ...string) *kmsg.ConsumerGroupDescribeRequest {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: groups, IncludeAuthorizedOperations: true}
}

func (s *session) awaitConsumers(group string, members int) {
	testutil.Eventually(s.t, func() error {
		if got := s.quietly(describeConsumers(group)).(*kmsg.ConsumerGroupDescribeResponse).Groups[0]; len(
			got.Members) != members {
			return fmt.Errorf("group %s at %s has %d members, want %d", group, s.side.addr, len(got.Members), members)
		}
		return nil
	})
}
