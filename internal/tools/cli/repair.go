package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func repairCommand(out *render.Output) *cobra.Command {
	command := &cobra.Command{
		Use:   "repair TOPIC",
		Short: "Verify a topic, heal its damage, and name the records that are lost",
		Long: `Read every replica of a topic, heal damaged batches from other replicas,
and name the offsets of which none has a good copy.

A fetch of those gets an error until --accept-loss drops them.`,
		Example: `  partita repair orders
  partita repair orders --accept-loss`,
		Args: oneName("topic"),
	}
	c := addClusterFlags(command, out)
	accept := command.Flags().Bool("accept-loss", false, "drop the records of which no replica has a good copy")
	without := command.Flags().Int32Slice("without", nil,
		"with --accept-loss, do not wait for these nodes, which are down for good")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(*without) > 0 && !*accept {
			return render.Invalid("--without only applies with --accept-loss")
		}
		query := ext.RepairQuery{Topic: args[0], AcceptLoss: *accept}
		for _, node := range *without {
			query.Without = append(query.Without, kafka.NodeID(node))
		}
		return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
			r := topicRepair{Topic: query.Topic, Replicas: []ext.Damage{}, Verified: []int32{}, Unverified: []int32{}}
			if err := r.findNodes(ctx, conn); err != nil {
				return err
			}
			// Reading a topic takes as long as it takes. What was dropped before an error is still reported.
			failure := r.run(command.Context(), conn, query)
			return cmp.Or(render.Report(c.out, r, r.text), failure, r.verdict(query))
		})
	}
	return command
}

type topicRepair struct {
	Topic      string       `json:"topic"`
	Verified   []int32      `json:"verified"`   // the nodes whose replicas were read
	Unverified []int32      `json:"unverified"` // the others that hold some
	Replicas   []ext.Damage `json:"replicas"`   // those that could not be healed

	up []int32
}

func (r *topicRepair) findNodes(ctx context.Context, conn *client.Conn) error {
	action := fmt.Sprintf("repair topic %q", r.Topic)
	isPartita, err := conn.IsPartita(ctx)
	if err != nil {
		return conn.Explain(action, err)
	}
	if !isPartita {
		return fmt.Errorf("cannot %s: the cluster is not Partita", action)
	}
	cluster, err := conn.Admin.Metadata(ctx, r.Topic)
	if err := cmp.Or(err, cluster.Topics[r.Topic].Err); err != nil {
		return conn.Explain(action, err)
	}
	for _, p := range cluster.Topics[r.Topic].Partitions {
		for _, node := range p.Replicas {
			if !slices.Contains(r.Unverified, node) {
				r.Unverified = append(r.Unverified, node)
			}
		}
	}
	slices.Sort(r.Unverified)
	r.up = cluster.Brokers.NodeIDs()
	return nil
}

func (r *topicRepair) run(ctx context.Context, conn *client.Conn, query ext.RepairQuery) (failure error) {
	r.Unverified = slices.DeleteFunc(r.Unverified, func(node int32) bool {
		if !slices.Contains(r.up, node) {
			return false
		}
		replicas, err := conn.Repair(ctx, node, query)
		r.Replicas = append(r.Replicas, replicas...)
		failure = cmp.Or(failure, conn.Explain(fmt.Sprintf("repair topic %q on node %d", r.Topic, node), err))
		if err == nil {
			r.Verified = append(r.Verified, node)
		}
		return err == nil
	})
	admin.SortDamage(r.Replicas)
	return failure
}

// verdict is an error unless every replica has been read, and all of it can be.
func (r *topicRepair) verdict(query ext.RepairQuery) error {
	lost := slices.ContainsFunc(r.Replicas, func(d ext.Damage) bool { return len(d.Lost) > 0 })
	awaited := slices.ContainsFunc(r.Replicas, func(d ext.Damage) bool {
		return len(d.Lost) > 0 && len(d.Unanswered) > 0
	})
	missed := slices.ContainsFunc(r.Unverified, func(node int32) bool {
		return !slices.Contains(query.Without, kafka.NodeID(node))
	})
	switch {
	case awaited:
		return render.Errorf(render.ExitFailed, "a replica that did not answer may have the damaged records, so they "+
			"stay; start its node, or if that is gone for good, give --accept-loss --without NODE")
	case lost:
		return render.Errorf(render.ExitFailed, "no replica has a good copy of some records; put back the file that "+
			"the node's log names, or drop them with %s", render.Command("repair --accept-loss", r.Topic))
	case missed:
		return render.Errorf(render.ExitIncomplete, "the replicas on node %s were not verified",
			render.List(r.Unverified))
	}
	return nil
}

func (r topicRepair) text(page *render.Page) {
	if len(r.Replicas) == 0 {
		page.Line("Verified topic %s on %s. No damage is left there.", r.Topic, words.Count(len(r.Verified), "node"))
		return
	}
	page.Line("Verified topic %s on %s. %s could not be healed.", r.Topic, words.Count(len(r.Verified), "node"),
		words.Count(len(r.Replicas), "replica"))
	header := []string{"PARTITION", "NODE", "LOST", "DROPPED", "UNANSWERED"}
	briefTable(page, header, r.Replicas, func(d ext.Damage) []string {
		return []string{
			fmt.Sprint(d.Partition), fmt.Sprint(d.Node), listOf(d.Lost), listOf(d.Dropped), listOf(d.Unanswered),
		}
	})
}

func listOf[T ext.Offsets | kafka.NodeID](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return cmp.Or(strings.Join(texts, ","), render.None)
}

func damageSection(page *render.Page, replicas []ext.Damage) {
	if len(replicas) == 0 {
		return
	}
	page.Line("")
	page.Line("Damaged: %s. `partita repair TOPIC` heals what it can, and names what is lost.",
		words.Count(len(replicas), "replica"))
	briefTable(page, []string{"TOPIC", "PARTITION", "NODE", "UNREADABLE"}, replicas, func(d ext.Damage) []string {
		return []string{d.Topic, fmt.Sprint(d.Partition), fmt.Sprint(d.Node), listOf(d.Unreadable)}
	})
}
