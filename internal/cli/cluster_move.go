package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/balance"
	"github.com/partita-log/partita/internal/cli/client"
	"github.com/partita-log/partita/internal/cli/fail"
	"github.com/partita-log/partita/internal/cli/mover"
	"github.com/partita-log/partita/internal/cli/render"
)

// moveFlags are the flags of the commands that move replicas.
type moveFlags struct {
	throttle string
	dryRun   bool
}

func addMoveFlags(command *cobra.Command) *moveFlags {
	f := &moveFlags{}
	command.Flags().StringVar(&f.throttle, "throttle", "", "copy at most `RATE` a second to and from each node, such as 50MB")
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "show the plan, and change nothing")
	return f
}

// run surveys the cluster and calls body with a job that lacks only its moves.
// The timeout applies to each step, since copying takes as long as it takes.
func (f *moveFlags) run(command *cobra.Command, c *cluster, body func(context.Context, mover.Job) error) (err error) {
	job := mover.Job{Out: c.out}
	if command.Flags().Changed("throttle") {
		if job.Throttle, err = parseRate(f.throttle); err != nil {
			return err
		}
	}
	return c.do(command.Context(), func(_ context.Context, conn *client.Conn) error {
		job.Conn = conn
		if job.Survey, err = mover.Look(command.Context(), conn); err != nil {
			return err
		}
		ctx, stop := untilSignal(command.Context())
		defer stop()
		return body(ctx, job)
	})
}

var (
	rateForm  = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(|[kmg]i?)B?(?:/s)?$`)
	rateUnits = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30}
)

// parseRate reads bytes a second. A small b is refused, because it may mean bits.
func parseRate(text string) (int64, error) {
	parts := rateForm.FindStringSubmatch(strings.NewReplacer("K", "k", "M", "m", "G", "g").Replace(strings.TrimSpace(text)))
	if parts != nil {
		number, err := strconv.ParseFloat(parts[1], 64)
		if rate := number * rateUnits[parts[2]]; err == nil && rate >= 1 && rate < 1<<62 {
			return int64(rate), nil
		}
	}
	return 0, fail.Input("--throttle takes bytes a second, above zero, such as 500KB, 50MB or 1.5GiB, not %q", text)
}

func clusterRebalanceCommand(c *cluster) *cobra.Command {
	command := &cobra.Command{
		Use:   "rebalance",
		Short: "Even out replicas and leaders, with the fewest moves",
		Long: `Even out replicas and leaders over the nodes, with the fewest moves.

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
			return fail.Input("--replicas must be at least 1")
		}
		return flags.run(command, c, func(ctx context.Context, job mover.Job) (err error) {
			if job.Moves, err = planRebalance(job.Survey, int(*replicas)); err != nil {
				return err
			}
			if job.ElectAll = true; !flags.dryRun {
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

func planRebalance(survey *mover.Survey, replicas int) ([]balance.Move, error) {
	up := 0
	for _, node := range survey.Nodes {
		if !node.Down {
			up++
		} else if survey.Holds(node.ID) {
			return nil, fmt.Errorf("node %[1]d is down; start it first, or remove it with `partita cluster decommission %[1]d`", node.ID)
		}
	}
	if replicas > up {
		return nil, fail.Input("--replicas %d needs as many nodes, and the cluster has %d up; add nodes with `partita serve --join`", replicas, up)
	}
	nodes, partitions := survey.Layout()
	return balance.Even(nodes, partitions, replicas)
}

func clusterDecommissionCommand(c *cluster) *cobra.Command {
	command := &cobra.Command{
		Use:   "decommission NODE",
		Short: "Move a node's replicas to other nodes, and remove it from the cluster",
		Long: `Move a node's replicas to other nodes, and remove it from the cluster.

The node may be running or dead. No other replica moves.
It is safe to interrupt this and to run it again.`,
		Example: `  partita cluster decommission 4 --dry-run
  partita cluster decommission 4 --throttle 50MB`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("the id of a node is missing")
			}
			return noArgs(command, args[1:])
		},
	}
	flags := addMoveFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		id, err := strconv.ParseUint(args[0], 10, 31)
		if err != nil {
			return fail.Input("%q is not a node's id; `partita cluster status` lists them", args[0])
		}
		return flags.run(command, c, func(ctx context.Context, job mover.Job) error { return decommission(ctx, job, int32(id), flags.dryRun) })
	}
	return command
}

func decommission(ctx context.Context, job mover.Job, node int32, dryRun bool) (err error) {
	if job.Moves, err = planDrain(job.Survey, node); err != nil {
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

func planDrain(survey *mover.Survey, node int32) ([]balance.Move, error) {
	nodes, partitions := survey.Layout()
	if !slices.ContainsFunc(nodes, func(n balance.Node) bool { return n.ID == node }) {
		return nil, fmt.Errorf("the cluster has no node %d; `partita cluster status` lists those that it has", node)
	}
	if len(nodes) == 1 {
		return nil, fmt.Errorf("node %d is the cluster's only node; add another with `partita serve --join` first", node)
	}
	moves, err := balance.Drain(nodes, partitions, node)
	if err != nil {
		return nil, fmt.Errorf("cannot decommission node %d: %w; add a node first, or start one that is down", node, err)
	}
	return moves, nil
}

// drain runs the job, and then others for the partitions that were created on the node meanwhile.
func drain(ctx context.Context, job mover.Job, node int32) (err error) {
	const rounds = 5
	for range rounds {
		if err := job.Run(ctx); err != nil {
			return err
		}
		if job.Survey, err = mover.Look(ctx, job.Conn); err != nil || !job.Survey.Holds(node) {
			return err
		}
		if job.Moves, err = planDrain(job.Survey, node); err != nil {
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
		if err = kerr.ErrorForCode(reply.ErrorCode); reply.ErrorMessage != nil {
			err = client.Refusal(err, *reply.ErrorMessage)
		}
	}
	return conn.Explain(fmt.Sprintf("remove node %d, whose replicas have moved", node), err)
}
