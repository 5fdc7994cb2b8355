// Package draft describes a running cluster as a plan file. It only reads.
package draft

import (
	"context"
	"fmt"
	"path"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/plan"
	"github.com/partita-log/partita/internal/tools/plan/planfile"
)

// facts are what a cluster told. Only the brokers and topics are certain: a managed cluster may withhold the rest.
type facts struct {
	brokers  kadm.BrokerDetails
	topics   []kadm.TopicDetail
	target   plan.Target
	settings kadm.ResourceConfigs
	dirs     kadm.DescribedAllLogDirs
	groups   kadm.DescribedGroupLags
	starts   kadm.ListedOffsets
	// history has the offsets that the partitions had reached at each of the ages.
	history []kadm.ListedOffsets
}

// ages are the moments in the past that rates are measured between.
var ages = func() []time.Duration {
	list := []time.Duration{0, time.Minute, 5 * time.Minute, 15 * time.Minute}
	for hours := range 24 {
		list = append(list, time.Duration(hours+1)*time.Hour)
	}
	return list
}()

// Survey drafts a plan for the topics that match a pattern. What it cannot learn it leaves out, and says so.
func Survey(
	ctx context.Context, conn *client.Conn, out *render.Output, pattern string, now time.Time,
) (planfile.Draft, error) {
	f, names, err := listTopics(ctx, conn, pattern)
	if err != nil {
		return planfile.Draft{}, err
	}
	var gaps []string
	try := func(what string, ask func(context.Context) error) {
		ctx, cancel := conn.Bound(ctx)
		defer cancel()
		if err := ask(ctx); err != nil {
			out.Note("the draft is incomplete: %v", conn.Explain("read "+what, err))
			gaps = append(gaps, "Incomplete: the cluster did not tell "+what+".")
		}
	}
	try("which broker it runs", func(ctx context.Context) (err error) {
		f.target, err = targetOf(ctx, conn, f.brokers)
		return err
	})
	try("the topics' settings", func(ctx context.Context) (err error) {
		f.settings, err = conn.Admin.DescribeTopicConfigs(ctx, names...)
		for i := 0; i < len(f.settings) && err == nil; i++ {
			err = f.settings[i].Err
		}
		return err
	})
	try("the sizes on disk", func(ctx context.Context) (err error) {
		f.dirs, err = conn.Admin.DescribeAllLogDirs(ctx, nil)
		return err
	})
	try("the groups", func(ctx context.Context) (err error) {
		f.groups, err = conn.Admin.Lag(ctx)
		return err
	})
	try("the traffic", func(ctx context.Context) error { return f.readHistory(ctx, conn, names, now) })
	drafted := f.draft(now)
	drafted.Remarks = append(drafted.Remarks, gaps...)
	return drafted, nil
}

func listTopics(ctx context.Context, conn *client.Conn, pattern string) (f facts, names []string, err error) {
	ctx, cancel := conn.Bound(ctx)
	defer cancel()
	metadata, err := conn.Admin.Metadata(ctx)
	if err != nil {
		return f, nil, conn.Explain("list topics", err)
	}
	f.brokers = metadata.Brokers
	for _, topic := range metadata.Topics.Sorted() {
		matches, _ := path.Match(pattern, topic.Topic) // the caller has checked it
		if matches && !topic.IsInternal && !kafka.IsInternalTopic(topic.Topic) && len(topic.Partitions) > 0 {
			f.topics, names = append(f.topics, topic), append(names, topic.Topic)
		}
	}
	if len(names) == 0 {
		return f, nil, fmt.Errorf("no topic that you may see matches %q; `partita topic list` shows them, "+
			"and `partita plan --help` how to plan a new one", pattern)
	}
	return f, names, nil
}

func targetOf(ctx context.Context, conn *client.Conn, brokers kadm.BrokerDetails) (plan.Target, error) {
	if partita, err := conn.IsPartita(ctx); partita {
		return plan.Partita, nil
	} else if err != nil || len(brokers) == 0 {
		return plan.Kafka, err
	}
	described, err := conn.Admin.DescribeBrokerConfigs(ctx, brokers[0].NodeID)
	for _, resource := range described {
		if settingsOf(resource)["zookeeper.connect"] != "" {
			return plan.KafkaZooKeeper, nil
		}
	}
	return plan.Kafka, err
}

// readHistory takes a request for each age, because a partition may appear in one only once.
func (f *facts) readHistory(ctx context.Context, conn *client.Conn, names []string, now time.Time) (err error) {
	f.starts, err = conn.Admin.ListStartOffsets(ctx, names...)
	if err != nil {
		return err
	}
	history := make([]kadm.ListedOffsets, len(ages))
	history[0], err = conn.Admin.ListEndOffsets(ctx, names...)
	if err != nil {
		return err
	}
	for i := 1; i < len(ages); i++ {
		history[i], err = conn.Admin.ListOffsetsAfterMilli(ctx, now.Add(-ages[i]).UnixMilli(), names...)
		if err != nil {
			return err
		}
	}
	f.history = history
	return history[0].Error()
}

func settingsOf(resource kadm.ResourceConfig) map[string]string {
	settings := map[string]string{}
	for _, setting := range resource.Configs {
		settings[setting.Key] = setting.MaybeValue()
	}
	return settings
}
