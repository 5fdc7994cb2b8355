package cli

import (
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/tools/cli/demo"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func demoCommand(out *render.Output) *cobra.Command {
	command := &cobra.Command{
		Use:   "demo",
		Short: "Watch three nodes lose a broker and resize a topic under traffic",
		Long: `Start three nodes on free ports, with keyed traffic and a consumer group, and narrate what happens
when a consumer is added, a broker is killed and the topic grows and shrinks. Then check every record.

In a terminal the cluster stays up until Ctrl-C. Its data is in a temporary folder, which is deleted at the end.`,
		Example: "  partita demo",
		Args:    noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// No signal, not even a second one, and no closed pipe may end the process before it has cleaned up.
			signal.Ignore(syscall.SIGPIPE)
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			return demo.Run(ctx, out)
		},
	}
	command.AddCommand(demoNodeCommand(out))
	return command
}

// demoNodeCommand is what the demo runs for each of its nodes. It is not for users.
func demoNodeCommand(out *render.Output) *cobra.Command {
	return &cobra.Command{
		Use:    demo.NodeCommand,
		Hidden: true,
		RunE: func(command *cobra.Command, args []string) error {
			settings, machine, err := demo.Inherit(args)
			if err != nil {
				return render.Invalid("only `partita demo` can run this: %w", err)
			}
			go func() {
				// The demo holds the other end, so even its sudden death leaves no node behind.
				_, _ = io.Copy(io.Discard, os.Stdin)
				os.Exit(int(render.ExitFailed))
			}()
			logger := slog.New(slog.NewTextHandler(out.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
			return serve(command.Context(), out, node.Options{Settings: settings, Logger: logger, Machine: machine})
		},
	}
}
