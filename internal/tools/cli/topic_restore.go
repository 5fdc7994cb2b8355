package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func topicRestoreCommand(c *cluster) *cobra.Command {
	command := &cobra.Command{
		Use:   "restore [TOPIC]",
		Short: "Bring back a deleted topic from the bucket, or list those that can be",
		Long: `Bring back a deleted topic from the cluster's bucket. Without a name, list those that can be.

It gets back its settings, and the records that had been uploaded, at their offsets. Groups' commits are gone.`,
		Example: `  partita topic restore
  partita topic restore orders --as orders-old`,
	}
	as := command.Flags().String("as", "", "give it this `NAME` in place of its old one")
	id := command.Flags().String("id", "", "of several with that name, take the one with this `ID` (default: the last)")
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) == 0 && *as == "" && *id == "" {
			return nil
		}
		return oneName("topic")(command, args)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
			if len(args) == 0 {
				topics, err := deletedTopics(ctx, conn, "")
				if err != nil {
					return err
				}
				list := deletedList{topics}
				return render.Report(c.out, list, list.text)
			}
			restored, err := restoreTopic(ctx, conn, ext.RestoreQuery{Topic: args[0], ID: *id, As: *as})
			if err != nil {
				return err
			}
			return render.Report(c.out, restored, restored.text)
		})
	}
	return command
}

func deletedTopics(ctx context.Context, conn *client.Conn, name string) ([]ext.DeletedTopic, error) {
	const action = "list the deleted topics"
	isPartita, err := conn.IsPartita(ctx)
	if err != nil {
		return nil, conn.Explain(action, err)
	}
	if !isPartita {
		return nil, errors.New("the cluster is not Partita, and keeps no deleted topics")
	}
	topics, err := conn.DeletedTopics(ctx, name)
	return topics, conn.Explain(action, err)
}

func restoreTopic(ctx context.Context, conn *client.Conn, query ext.RestoreQuery) (r restoredTopic, _ error) {
	topics, err := deletedTopics(ctx, conn, query.Topic)
	if err != nil {
		return r, err
	}
	what := fmt.Sprintf("topic %q", query.Topic)
	if query.ID != "" {
		what += fmt.Sprintf(" with the id %q", query.ID)
		topics = slices.DeleteFunc(topics, func(t ext.DeletedTopic) bool { return t.ID != query.ID })
	}
	if len(topics) == 0 {
		return r, fmt.Errorf("no deleted %s is kept in a bucket; `partita topic restore` lists those that are", what)
	}
	last := topics[len(topics)-1]
	query.ID = last.ID
	r = restoredTopic{
		Name: cmp.Or(query.As, query.Topic), ID: last.ID, Partitions: last.Partitions, DeletedAt: last.DeletedAt,
		RestoresTo: last.RestoresTo, others: len(topics) - 1,
	}
	err = conn.RestoreTopic(ctx, query)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return r, fmt.Errorf("another topic has the name %q now; choose a free one with --as", r.Name)
	}
	return r, conn.Explain("restore "+what, err)
}

type restoredTopic struct {
	Name       string     `json:"name"`
	ID         string     `json:"id"`
	Partitions int        `json:"partition_count"`
	DeletedAt  time.Time  `json:"deleted_at"`
	RestoresTo *time.Time `json:"restores_to"`

	others int // with the same name
}

func (r restoredTopic) text(page *render.Page) {
	page.Line("Restored topic %s with %s. It was deleted at %s.",
		r.Name, words.Count(r.Partitions, "partition"), r.DeletedAt.Format(time.RFC3339))
	if r.RestoresTo != nil {
		page.Line("It has every record acknowledged before %s, and may have some later ones.",
			r.RestoresTo.Format(time.RFC3339))
	} else {
		page.Line("The bucket was not keeping up with it, so it may lack records of any time.")
	}
	page.Line("Clients wait until its leaders have fetched it. Its groups start without commits.")
	if r.others > 0 {
		page.Line("The bucket also keeps %s of that name; `partita topic restore` lists them.",
			words.Count(r.others, "earlier topic"))
	}
}

type deletedList struct {
	Topics []ext.DeletedTopic `json:"topics"`
}

func (l deletedList) text(page *render.Page) {
	if len(l.Topics) == 0 {
		page.Line("No deleted topic that you may see is kept in a bucket.")
		return
	}
	rows := make([][]string, len(l.Topics))
	for i, t := range l.Topics {
		upTo := "unknown"
		if t.RestoresTo != nil {
			upTo = t.RestoresTo.Format(time.RFC3339)
		}
		rows[i] = []string{
			t.Name, t.ID, fmt.Sprint(t.Partitions), t.DeletedAt.Format(time.RFC3339), upTo,
			t.KeptUntil.Format(time.RFC3339),
		}
	}
	page.Table([]string{"TOPIC", "ID", "PARTITIONS", "DELETED", "RECORDS UP TO", "KEPT UNTIL"}, rows)
}
