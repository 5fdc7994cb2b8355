package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/balance"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/reassign"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func clusterDecommissionCommand(c *cluster) *cobra.Command {
	command := &cobra.Command{
		Use:   "decommission NODE",
		Short: "Move a node's replicas to other nodes, and remove it from the cluster",
		Long: `Move a node's replicas to other nodes, and remove it from the cluster.

The node may be running or dead. No other replica moves.
It is safe to interrupt this and to run it again.`,
		Example: `  partita cluster decommission 4 --dry-run
  partita cluster decommission 4 --throttle 50MB`,
		Args: oneNode,
	}
	flags := addMoveFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		id, err := parseNode(args[0])
		if err != nil {
			return err
		}
		return flags.run(command, c, func(ctx context.Context, job reassign.Job) error {
			return decommission(ctx, job, id, flags.dryRun)
		})
	}
	return command
}

func oneNode(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("the id of a node is missing")
	}
	return noArgs(command, args[1:])
}

func parseNode(text string) (int32, error) {
	id, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, render.Invalid("%q is not a node's id; `partita cluster status` lists them", text)
	}
	return int32(id), nil
}

func decommission(ctx context.Context, job reassign.Job, node int32, dryRun bool) (err error) {
	job.Moves, err = planDrain(job.Cluster, node)
	if err != nil {
		return err
	}
	report := decommissionReport{newMoveReport(job, dryRun), node}
	if !dryRun {
		if err := drain(ctx, job, node); err != nil {
			return err
		}
		if err := unregister(ctx, job.Conn, node); err != nil {
			return err
		}
	}
	return render.Report(job.Out, report, report.text)
}

func planDrain(layout *reassign.Cluster, node int32) ([]balance.Move, error) {
	nodes, partitions := layout.Layout()
	if !slices.ContainsFunc(nodes, func(n balance.Node) bool { return n.ID == node }) {
		return nil, fmt.Errorf("the cluster has no node %d; `partita cluster status` lists those that it has", node)
	}
	if len(nodes) == 1 {
		return nil, fmt.Errorf("node %d is the cluster's only node; add another with `partita serve --join` first",
			node)
	}
	moves, err := balance.Drain(nodes, partitions, node)
	if err != nil {
		return nil, fmt.Errorf("cannot decommission node %d: %w; add a node first, or start one that is down",
			node, err)
	}
	return moves, nil
}

// drain runs the job, and then others for the partitions that were created on the node meanwhile.
func drain(ctx context.Context, job reassign.Job, node int32) (err error) {
	const rounds = 5
	for range rounds {
		if err := job.Run(ctx); err != nil {
			return err
		}
		job.Cluster, err = reassign.Look(ctx, job.Conn)
		if err != nil || !job.Cluster.Holds(node) {
			return err
		}
		job.Moves, err = planDrain(job.Cluster, node)
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("new topics keep getting replicas on node %d; stop the node, then run the command again", node)
}

func unregister(ctx context.Context, conn *client.Conn, node int32) error {
	ctx, cancel := conn.Bound(ctx)
	defer cancel()
	request := kmsg.NewPtrUnregisterBrokerRequest()
	request.BrokerID = node
	reply, err := request.RequestWith(ctx, conn)
	// The node is unknown if a first try succeeded and its reply was lost.
	if err == nil && reply.ErrorCode != kerr.BrokerIDNotRegistered.Code {
		err = kerr.ErrorForCode(reply.ErrorCode)
		if reply.ErrorMessage != nil {
			err = admin.Refusal(err, *reply.ErrorMessage)
		}
	}
	return conn.Explain(fmt.Sprintf("remove node %d, whose replicas have moved", node), err)
}
