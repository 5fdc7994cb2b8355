// Package cli is the partita command. This package declares the commands and
// their flags; the packages below it do the longer jobs. Apart from serve, demo,
// dump and repair --data, every command is an ordinary Kafka client, and works with Apache Kafka too.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// Main runs the process's command line and returns its exit status.
func Main() int {
	out := &render.Output{Stdout: os.Stdout, Stderr: os.Stderr}
	root := rootCommand(out)
	started := false
	onStart(root, func() { started = true })

	command, err := root.ExecuteC()
	if err != nil && !started {
		err = render.Invalid("%w; see `%s --help`", err, command.CommandPath())
	}
	if several, ok := errors.AsType[errorList](err); ok {
		for _, err := range several {
			out.Note("%v", err)
		}
	} else if err != nil {
		out.Note("%v", err)
	}
	return int(render.ExitStatusOf(err))
}

// onStart calls started just before a command's body. Any error until then is one of usage.
func onStart(command *cobra.Command, started func()) {
	if body := command.RunE; body != nil {
		command.RunE = func(command *cobra.Command, args []string) error {
			started()
			return body(command, args)
		}
	}
	for _, child := range command.Commands() {
		onStart(child, started)
	}
}

func rootCommand(out *render.Output) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := parentCommand("partita", "A Kafka-compatible broker, and a client for it and for Apache Kafka",
		demoCommand(out), serveCommand(out), topicCommand(out), produceCommand(out), consumeCommand(out),
		groupCommand(out), clusterCommand(out),
		userCommand(out), aclCommand(out), planCommand(out), measureCommand(out), doctorCommand(out),
		withDataRepair(repairCommand(out), out), dumpCommand(out), versionCommand(out))
	root.Example = `  partita demo
  partita serve
  partita topic create orders
  echo 'user-1:hello' | partita produce orders --key-separator :
  partita consume orders --group billing --show partition,key`
	root.Version = config.Version
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetGlobalNormalizationFunc(kafkaFlagNames)
	addCompletion(root)
	return root
}

// addCompletion adds cobra's completion command, and has it refuse an unknown shell: its help must
// not be saved as a script.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // it has just been added
	completion.Short = "Print a script that completes commands and flags in your shell"
	completion.Args = root.Args
	completion.RunE = root.RunE
	completion.SuggestionsMinimumDistance = root.SuggestionsMinimumDistance
}

// parentCommand groups subcommands. Left to itself, cobra answers a mistyped one with help and success.
func parentCommand(name, summary string, children ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use:                        name,
		Short:                      summary,
		SuggestionsMinimumDistance: 2,
		Args:                       unknownCommand,
		RunE:                       func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	parent.AddCommand(children...)
	// The flags of a mistyped subcommand are unknown too, but that is the lesser mistake.
	parent.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		if args := command.Flags().Args(); command.HasSubCommands() && len(args) > 0 {
			return unknownCommand(command, args)
		}
		return flagError(err)
	})
	return parent
}

// flagError says what a flag wanted, in place of the parser's complaint about what it got.
func flagError(err error) error {
	invalid, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok {
		return err
	}
	wanted := map[string]string{
		"bool": "true or false", "duration": "a duration such as 10s",
		"int16": "a whole number", "int32": "a whole number", "int64": "a whole number",
		"stringSlice": "a list with commas",
	}[invalid.GetFlag().Value.Type()]
	if errors.Is(err, strconv.ErrRange) {
		wanted = "a smaller number"
	}
	return fmt.Errorf("--%s takes %s, not %q", invalid.GetFlag().Name, cmp.Or(wanted, "another value"),
		invalid.GetValue())
}

func unknownCommand(parent *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if similar := parent.SuggestionsFor(args[0]); len(similar) > 0 {
		return fmt.Errorf("unknown command %q (did you mean %s?)", args[0], strings.Join(similar, " or "))
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// kafkaFlagNames accepts what Kafka's own tools call some of our flags, and --until for consume's --to.
func kafkaFlagNames(flags *pflag.FlagSet, name string) pflag.NormalizedName {
	switch name {
	case "bootstrap-server":
		return "brokers"
	case "replication-factor":
		return "replicas"
	case "max-messages":
		return "max"
	case "to-datetime":
		return "to-time"
	case "until":
		if flags.Lookup("until-end") != nil {
			return "to"
		}
	}
	return pflag.NormalizedName(name)
}

// untilSignal returns a context that ends at SIGINT or SIGTERM. From then on
// the signals have their usual effect, so a second one ends the process at once.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
