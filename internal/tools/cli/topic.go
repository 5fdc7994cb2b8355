package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func topicCommand(out *render.Output) *cobra.Command {
	topic := parentCommand("topic", "Create, inspect, configure, resize and delete topics")
	topic.Aliases = []string{"topics"}
	c := addClusterFlags(topic, out)
	topic.AddCommand(topicCreateCommand(c), topicListCommand(c), topicDescribeCommand(c), topicConfigCommand(c),
		topicResizeCommand(c), topicGrowCommand(c), topicCopyCommand(c), topicDeleteCommand(c), topicRestoreCommand(c))
	return topic
}

type topicSummary struct {
	Name       string `json:"name"`
	ID         string `json:"id"`
	Internal   bool   `json:"internal"`
	Partitions int    `json:"partition_count"`
	Replicas   int    `json:"replication_factor"`
}

func summarizeTopic(topic kadm.TopicDetail) topicSummary {
	return topicSummary{
		Name: topic.Topic, ID: kafka.TopicID(topic.ID).String(), Internal: topic.IsInternal,
		Partitions: len(topic.Partitions), Replicas: len(topic.Partitions[0].Replicas),
	}
}

func (t topicSummary) shape() string {
	return words.Count(t.Partitions, "partition") + " and " + words.Count(t.Replicas, "replica") + " of each"
}

const (
	defaultPartitions = 12
	clusterDefault    = -1
)

type topicCreation struct {
	partitions  int32
	replicas    int16
	settings    []string
	ifNotExists bool
}

func topicCreateCommand(c *cluster) *cobra.Command {
	var t topicCreation
	command := &cobra.Command{
		Use:   "create TOPIC",
		Short: "Create a topic",
		Example: `  partita topic create orders
  partita topic create clicks --partitions 96 --config retention.ms=86400000
  partita topic create prices --config cleanup.policy=compact --if-not-exists`,
		Args: oneName("topic"),
		RunE: func(command *cobra.Command, args []string) error {
			if !command.Flags().Changed("replicas") {
				t.replicas = clusterDefault
			} else if t.replicas < 1 {
				return render.Invalid("--replicas must be 1 or more")
			}
			if t.partitions < 1 {
				return render.Invalid("--partitions must be 1 or more")
			}
			settings, err := parsePairs("config", t.settings)
			if err != nil {
				return err
			}
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				return t.create(ctx, conn, c.out, args[0], settings)
			})
		},
	}
	flags := command.Flags()
	flags.Int32VarP(&t.partitions, "partitions", "p", defaultPartitions,
		"`N` partitions, the most consumers of a group that can share the topic")
	flags.Int16VarP(&t.replicas, "replicas", "r", 0, "`N` copies of each partition (default: the cluster's)")
	flags.StringArrayVarP(&t.settings, "config", "c", nil, "a topic setting as `KEY=VALUE`; repeatable")
	flags.BoolVar(&t.ifNotExists, "if-not-exists", false, "succeed, changing nothing, if the topic exists")
	return command
}

func (t topicCreation) create(
	ctx context.Context, conn *client.Conn, out *render.Output, name string, settings []pair,
) error {
	values := map[string]*string{}
	for _, setting := range settings {
		values[setting.key] = &setting.value
	}
	if err := refuseWithoutEffect(ctx, conn, settings); err != nil {
		return err
	}
	reply, err := conn.Admin.CreateTopic(ctx, t.partitions, t.replicas, values, name)
	existed := errors.Is(err, kerr.TopicAlreadyExists)
	switch {
	case existed && !t.ifNotExists:
		return fmt.Errorf("topic %q already exists; choose another name, or accept that with --if-not-exists", name)
	case !existed && err != nil:
		return conn.Explain(fmt.Sprintf("create topic %q", name), admin.Refusal(err, reply.ErrMessage))
	}
	topic, err := conn.AwaitTopic(ctx, name)
	if err != nil {
		return err
	}
	result := struct {
		topicSummary
		Created bool `json:"created"`
	}{summarizeTopic(topic), !existed}
	return render.Report(out, result, func(page *render.Page) {
		if existed {
			page.Line("Topic %s already exists, with %s.", name, result.shape())
		} else {
			page.Line("Created topic %s with %s.", name, result.shape())
		}
	})
}

// deleteEach goes on after a refusal, and reports what was deleted as well as what was not.
func deleteEach(
	out *render.Output, noun string, names []string, remove func(name string) (deleted bool, err error),
) error {
	var errs errorList
	deleted := []string{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		done, err := remove(name)
		if done {
			deleted = append(deleted, name)
		}
		if err != nil {
			errs = append(errs, err)
		}
		if render.ExitStatusOf(err) == render.ExitUnreachable {
			break
		}
	}
	err := render.Report(out, map[string][]string{"deleted": deleted}, func(page *render.Page) {
		for _, name := range deleted {
			page.Line("Deleted %s %s.", noun, name)
		}
	})
	if err != nil {
		errs = append(errs, err)
	}
	return errs.orNil()
}
