package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/tools/balance"
	"github.com/partita-log/partita/internal/tools/cli/reassign"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func clusterRebalanceCommand(c *cluster) *cobra.Command {
	command := &cobra.Command{
		Use:   "rebalance",
		Short: "Even out replicas, bytes and leaders, with few moves",
		Long: `Even out replicas, bytes and leaders over the nodes, with few moves.

Where a node has over a tenth more than the mean of the bytes, it trades large replicas for small ones.
Leaders are traded in the same way, by the last hour's traffic.
Each partition is spread over the racks, and stays in service while it moves.
It is safe to interrupt this and to run it again.`,
		Example: `  partita cluster rebalance --dry-run
  partita cluster rebalance --replicas 3 --throttle 50MB`,
		Args: noArgs,
	}
	replicas := command.Flags().Int16P("replicas", "r", 0, "raise every topic with fewer replicas to `N`")
	flags := addMoveFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if command.Flags().Changed("replicas") && *replicas < 1 {
			return render.Invalid("--replicas must be at least 1")
		}
		return flags.run(command, c, func(ctx context.Context, job reassign.Job) (err error) {
			if err := job.Cluster.Weigh(ctx, job.Conn); err != nil {
				c.out.Note("going by counts alone: %v", err)
			}
			job.Moves, err = planRebalance(job.Cluster, int(*replicas))
			if err != nil {
				return err
			}
			job.ElectAll = true
			if !flags.dryRun {
				if err := job.Run(ctx); err != nil {
					return err
				}
			}
			report := newMoveReport(job, flags.dryRun)
			return render.Report(c.out, report, report.text)
		})
	}
	return command
}

func planRebalance(layout *reassign.Cluster, replicas int) ([]balance.Move, error) {
	up := 0
	for _, node := range layout.Nodes {
		if !node.Down {
			up++
		} else if layout.Holds(node.ID) {
			return nil, fmt.Errorf(
				"node %[1]d is down; start it first, or remove it with `partita cluster decommission %[1]d`", node.ID)
		}
	}
	if replicas > up {
		return nil, render.Invalid(
			"--replicas %d needs as many nodes, and the cluster has %d up; add nodes with `partita serve --join`",
			replicas, up)
	}
	nodes, partitions := layout.Layout()
	return balance.Even(nodes, partitions, replicas)
}
