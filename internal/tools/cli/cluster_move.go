package cli

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/reassign"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// moveFlags are the flags of the commands that move replicas.
type moveFlags struct {
	throttle string
	dryRun   bool
}

func addMoveFlags(command *cobra.Command) *moveFlags {
	f := &moveFlags{}
	command.Flags().StringVar(&f.throttle, "throttle", "",
		"copy at most `RATE` a second to and from each node, such as 50MB")
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "show the plan, and change nothing")
	return f
}

// run surveys the cluster and calls body with a job that lacks only its moves.
// The timeout applies to each step, since copying takes as long as it takes.
func (f *moveFlags) run(
	command *cobra.Command, c *cluster, body func(context.Context, reassign.Job) error,
) (err error) {
	job := reassign.Job{Out: c.out}
	if command.Flags().Changed("throttle") {
		job.Throttle, err = parseRate(f.throttle)
		if err != nil {
			return err
		}
	}
	return c.do(command.Context(), func(_ context.Context, conn *client.Conn) error {
		job.Conn = conn
		job.Cluster, err = reassign.Look(command.Context(), conn)
		if err != nil {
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
	parts := rateForm.FindStringSubmatch(strings.NewReplacer("K", "k", "M", "m", "G", "g").Replace(strings.TrimSpace(
		text)))
	if parts != nil {
		number, err := strconv.ParseFloat(parts[1], 64)
		if rate := number * rateUnits[parts[2]]; err == nil && rate >= 1 && rate < 1<<62 {
			return int64(rate), nil
		}
	}
	return 0, render.Invalid("--throttle takes bytes a second, above zero, such as 500KB, 50MB or 1.5GiB, not %q", text)
}
