package admin

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A broker leaves out the topics and groups that the user may not describe, with no error. This file finds out
// whether it may have.

// anyName stands for the text that a * matches, in the name of a topic that need not exist.
const anyName = "partita-any-name"

func (c *collector) visibility(ctx context.Context) {
	c.topicVisibility(ctx)
	c.groupVisibility(ctx)
}

// topicVisibility asks for the topics that only the log directories named. Without those, it asks for
// names that do not exist: a refusal then shows that the user's rights do not cover every name.
func (c *collector) topicVisibility(ctx context.Context) {
	isChosen := c.chosen
	names := slices.Sorted(maps.Keys(c.unlisted))
	if c.lacks(LogDirs) {
		names = []string{anyName}
		for _, pattern := range c.Topics {
			if prefix, _, wild := strings.Cut(strings.NewReplacer("?", "*", "[", "*").Replace(pattern), "*"); wild {
				names = append(names, prefix+anyName)
			}
		}
		isChosen = func(name string) bool { return len(c.Topics) == 0 || slices.Contains(names[1:], name) }
	}
	if len(names) == 0 {
		return
	}
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = false
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names[:min(len(names), perRequest)]))) {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	c.inquire(kmsg.Metadata, func(q *inquiry) {
		q.answered = true // the topics that are listed stand
		ask(ctx, q, request, func(_ int32, reply *kmsg.MetadataResponse) {
			for _, t := range reply.Topics {
				if t.ErrorCode != kerr.TopicAuthorizationFailed.Code {
					continue
				}
				gap := Gap{
					Reason:  "this user may not describe every topic (see --acls)",
					Partial: true, Err: kerr.TopicAuthorizationFailed,
				}
				c.addGap(EveryTopic, gap)
				if isChosen(text(t.Topic)) {
					c.addGap(TopicList, gap)
				}
			}
		})
	}, EveryTopic, TopicList)
}

// groupVisibility asks whether the user may describe the cluster, which lists every group.
func (c *collector) groupVisibility(ctx context.Context) {
	if !c.serves(kmsg.DescribeCluster) {
		return
	}
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeClusterAuthorizedOperations = true
	c.inquire(kmsg.DescribeCluster, func(q *inquiry) {
		q.answered = true
		ask(ctx, q, request, func(_ int32, reply *kmsg.DescribeClusterResponse) {
			allowed := reply.ClusterAuthorizedOperations // negative if the broker does not tell
			if q.ok(reply.ErrorCode, "") && allowed >= 0 && allowed&(1<<kmsg.ACLOperationDescribe) == 0 {
				c.addGap(GroupList, Gap{
					Reason:  "this user may not list every group (see --acls)",
					Partial: true, Err: kerr.ClusterAuthorizationFailed,
				})
			}
		})
	}, GroupList)
}
