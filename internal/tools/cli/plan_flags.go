package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/partita-log/partita/internal/tools/plan"
)

// declare makes a flag of each field. There are so many that the help lists them by subject.
func (f *planFlags) declare() {
	titles := []string{
		plan.OfTopic: "Topic", plan.OfGroup: "Consumers", plan.OfCluster: "Brokers",
		plan.OfCluster + 1: "Input and output",
	}
	sets := make([]*pflag.FlagSet, len(titles))
	for i, title := range titles {
		sets[i] = pflag.NewFlagSet(title, pflag.ContinueOnError)
		sets[i].SortFlags = false
	}
	for _, field := range plan.Fields {
		if strings.Contains(field.Help, "`") {
			sets[field.Scope].String(field.Flag(), "", field.Help)
		} else {
			sets[field.Scope].Bool(field.Flag(), false, field.Help)
		}
	}
	own := sets[len(sets)-1]
	own.StringVar(&f.measured, "measured", "",
		"take the record size and rates from a `FILE` that partita measure --json wrote")
	own.BoolVar(&f.explain, "explain", false, "show the arithmetic")
	own.BoolVar(&f.commands, "commands", false, "print only the commands that create and grow the topics")
	own.BoolVar(&f.fromCluster, "from-cluster", false,
		"print a first plan file for a running cluster; --topic takes a pattern such as 'orders*'")
	for _, set := range sets {
		f.command.Flags().AddFlagSet(set)
	}
	f.command.SetUsageFunc(func(command *cobra.Command) error {
		connecting := pflag.NewFlagSet("", pflag.ContinueOnError)
		command.PersistentFlags().VisitAll(func(flag *pflag.Flag) {
			if flag.Name != "json" {
				connecting.AddFlag(flag)
			} else if own.Lookup("json") == nil {
				own.AddFlag(flag)
			}
		})
		var usage strings.Builder
		fmt.Fprintf(&usage, "Usage:\n  %s\n\nExamples:\n%s\n", command.UseLine(), command.Example)
		for i, set := range sets {
			fmt.Fprintf(&usage, "\n%s:\n%s", titles[i], set.FlagUsages())
		}
		_, err := fmt.Fprintf(command.OutOrStderr(), "%s\nConnecting, for --from-cluster:\n%s",
			usage.String(), connecting.FlagUsages())
		return err
	})
}
