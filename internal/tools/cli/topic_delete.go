package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

const (
	// contentsPatience is how long a person waits for the question, if some partitions do not answer.
	contentsPatience = 5 * time.Second
	contentsAtOnce   = 16
)

func topicDeleteCommand(c *cluster) *cobra.Command {
	var ifExists, yes bool
	command := &cobra.Command{
		Use:   "delete TOPIC...",
		Short: "Delete topics and all their records",
		Long: `Delete topics and all their records.

At a terminal it asks first, unless it sees that the topics are empty.`,
		Example: `  partita topic delete scratch-1 scratch-2`,
		Args:    names("topic"),
		RunE: func(command *cobra.Command, args []string) error {
			if i := slices.IndexFunc(args, kafka.IsInternalTopic); i >= 0 {
				return render.Invalid("topic %q holds the broker's own state and cannot be deleted; leave it out",
					args[i])
			}
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				if !yes && render.IsTerminal(os.Stdin) {
					if err := confirmDeletion(ctx, conn, c.out, args); err != nil {
						return err
					}
				}
				ctx, cancel := conn.Bound(command.Context()) // the time for an answer does not count
				defer cancel()
				return deleteEach(c.out, "topic", args, func(name string) (bool, error) {
					return deleteTopic(ctx, conn, name, ifExists)
				})
			})
		},
	}
	command.Flags().BoolVar(&ifExists, "if-exists", false, "pass over topics that do not exist")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask, even at a terminal")
	return command
}

func deleteTopic(ctx context.Context, conn *client.Conn, name string, ifExists bool) (deleted bool, err error) {
	reply, err := conn.Admin.DeleteTopic(ctx, name)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		if ifExists {
			return false, nil
		}
		reply.ErrMessage = ""
	}
	return err == nil, conn.Explain(fmt.Sprintf("delete topic %q", name), admin.Refusal(err, reply.ErrMessage))
}

// confirmDeletion asks once for all the topics, so that a refusal leaves every one of them.
func confirmDeletion(ctx context.Context, conn *client.Conn, out *render.Output, topics []string) error {
	ctx, cancel := context.WithTimeout(ctx, contentsPatience)
	defer cancel()
	topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	stakes := make([]string, len(topics))
	var looks errgroup.Group
	looks.SetLimit(contentsAtOnce)
	for i, name := range topics {
		looks.Go(func() error {
			stakes[i] = atStake(ctx, conn, name)
			return nil
		})
	}
	_ = looks.Wait() // none fails
	stakes = slices.DeleteFunc(stakes, func(stake string) bool { return stake == "" })
	if len(stakes) == 0 {
		return nil
	}
	for _, stake := range stakes {
		fmt.Fprintln(out.Stderr, render.Safe(stake))
	}
	subject := "it"
	if len(topics) > 1 {
		subject = "all " + words.Count(len(topics), "topic")
	}
	undoing := "That cannot be undone."
	if bucket, _ := conn.Bucket(ctx); bucket != nil { // one that cannot be seen is not counted on
		undoing = "Only what the bucket has can be restored, and only for a while."
	}
	fmt.Fprintf(out.Stderr, "Delete %s? %s [y/N] ", subject, undoing)
	answer, err := bufio.NewReader(os.Stdin).ReadString('\n')
	if err != nil {
		fmt.Fprintln(out.Stderr)
	} else if slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return nil
	}
	return errors.New("nothing was deleted; answer y to delete, or give --yes")
}

// atStake says what a topic holds. It is empty only if the topic is absent, or each partition was seen to be empty.
func atStake(ctx context.Context, conn *client.Conn, name string) string {
	topic, err := conn.Topic(ctx, name)
	if errors.Is(err, client.ErrNoTopic) {
		return ""
	} else if err != nil {
		return fmt.Sprintf("Topic %s may hold records: %v.", name, err)
	}
	starts, _ := conn.Admin.ListStartOffsets(ctx, name) // a failure shows in the partitions that it concerns
	ends, _ := conn.Admin.ListEndOffsets(ctx, name)
	var offsets int64
	var silent []int32
	for _, partition := range slices.Sorted(slices.Values(topic.Partitions.Numbers())) {
		start, hasStart := starts.Lookup(name, partition)
		end, hasEnd := ends.Lookup(name, partition)
		if hasStart && hasEnd && cmp.Or(start.Err, end.Err) == nil && start.Offset >= 0 && end.Offset >= start.Offset {
			offsets += end.Offset - start.Offset
		} else {
			silent = append(silent, partition)
		}
	}
	// Compaction and the markers of transactions leave offsets without a record.
	held := "up to " + words.Count(int(offsets), "record")
	switch {
	case len(silent) > 0 && offsets > 0:
		return fmt.Sprintf("Topic %s holds %s, and perhaps more in partition %s, which did not answer.",
			name, held, words.Ranges(silent))
	case len(silent) > 0:
		return fmt.Sprintf("Topic %s may hold records: partition %s did not answer.", name, words.Ranges(silent))
	case offsets > 0:
		return fmt.Sprintf("Topic %s holds %s.", name, held)
	}
	return ""
}
