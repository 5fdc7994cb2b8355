package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/tools/cli/planning"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/plan"
	"github.com/partita-log/partita/internal/tools/plan/planfile"
)

type planFlags struct {
	command                        *cobra.Command
	explain, commands, fromCluster bool
	measured                       string
}

func planCommand(out *render.Output) *cobra.Command {
	command := &cobra.Command{
		Use:   "plan [FILE]",
		Short: "Work out how many partitions, consumers and brokers you need",
		Long: `Work out how many partitions, consumers and brokers you need. It runs offline,
and plans for Partita or for Apache Kafka.

Describe one topic with flags, or many in a YAML or CSV file (- is standard
input). A file's fields are the flags below, with _ in place of -:

  cluster:  {network: 10Gbit/s, disk_size: 8TB}
  defaults: {record_size: 1KB, retention: 3d}
  topics:
    - name: orders
      throughput: 5000 records/s
      groups:
        - {name: billing, handler_time: 4ms}

A CSV has a header such as topic,throughput,consumer_rate and a row for each
topic or group. Names such as "Messages/sec", "Retention (days)" and Kafka's
retention.ms work too, and the plan says how it read each. Beside a file, flags
replace its cluster fields and defaults, and --topic shows one topic in full.

The exit status is 1 if the plan is infeasible, and 2 for bad input.`,
		Example: `  partita plan --throughput 100MB/s --producer-rate 10MB/s --consumer-rate 20MB/s
  partita plan --throughput 5000records/s --record-size 1KB --handler-time 20ms --explain
  partita plan --current-partitions 12 --pinned-partitions 18    # preview a resize
  partita plan topics.csv --target kafka --network 10Gbit/s --disk-size 4TB
  partita plan --from-cluster -b kafka-1:9092 > plan.yaml`,
		Args: func(command *cobra.Command, args []string) error { return noArgs(command, args[min(1, len(args)):]) },
	}
	f := &planFlags{command: command}
	f.declare()
	c := addClusterFlags(command, out)
	command.RunE = func(command *cobra.Command, args []string) error {
		if f.fromCluster {
			return f.draft(c, args)
		}
		if command.Flags().Changed("brokers") {
			return render.Invalid(
				"--brokers names a cluster for --from-cluster; for the number of brokers use --broker-count")
		}
		if err := cmp.Or(atMostOne(command, "commands", "json"), atMostOne(command, "commands", "explain")); err !=
			nil {
			return err
		}
		sheet, err := f.sheet(args)
		if err != nil {
			return planInputError(err)
		}
		result, err := plan.Make(sheet)
		if err != nil {
			return planInputError(err)
		}
		return f.report(out, result, sheet.Flags)
	}
	return command
}

func planInputError(err error) error {
	faults, several := errors.AsType[plan.Faults](err)
	if !several {
		return render.Invalid("%w", err)
	}
	var errs errorList
	for _, fault := range faults {
		errs = append(errs, render.Invalid("%w", fault))
	}
	return errs
}

// given returns the fields that flags set.
func (f *planFlags) given() (topic, cluster plan.Section) {
	topic, cluster = plan.Section{}, plan.Section{}
	for _, field := range plan.Fields {
		switch flag := f.command.Flag(field.Flag()); {
		case !flag.Changed:
		case field.Scope == plan.OfCluster:
			cluster[field.Name] = plan.Value{Text: flag.Value.String(), Flag: true}
		default:
			topic[field.Name] = plan.Value{Text: flag.Value.String(), Flag: true}
		}
	}
	return topic, cluster
}

// sheet merges the sources. A topic's own fields beat flags, which beat the file's defaults, which beat a measurement.
func (f *planFlags) sheet(args []string) (sheet plan.Sheet, err error) {
	topic, cluster := f.given()
	measured, err := f.measurement()
	if err != nil {
		return sheet, err
	}
	if len(args) == 0 {
		if len(topic) == 0 {
			return sheet, errors.New("there is nothing to plan; name a file, or start with --throughput, " +
				"such as `partita plan --throughput 100MB/s --consumer-rate 20MB/s`")
		}
		topic = topic.Over(plan.Section{"topic": {Text: "my-topic"}})
		return plan.Sheet{
			Cluster: cluster, Defaults: measured, Topics: []plan.TopicSection{{Section: topic}}, Flags: true,
		}, nil
	}
	if args[0] == "-" {
		sheet, err = planfile.Read("stdin", os.Stdin)
	} else {
		sheet, err = planfile.Open(args[0])
	}
	delete(topic, "topic")
	sheet.Cluster, sheet.Defaults = cluster.Over(sheet.Cluster), topic.Over(sheet.Defaults.Over(measured))
	return sheet, err
}

// measurement reads what `partita measure --json` wrote.
func (f *planFlags) measurement() (plan.Section, error) {
	if !f.command.Flags().Changed("measured") {
		return nil, nil
	}
	file, err := os.Open(f.measured)
	if err != nil {
		return nil, fmt.Errorf("cannot read --measured %q: %w", f.measured, render.Cause(err))
	}
	defer file.Close()
	var m measurement
	if err := json.NewDecoder(io.LimitReader(file, 1<<20)).Decode(&m); err != nil || m.Plan == (measuredFields{}) {
		return nil, fmt.Errorf("--measured %q is not a measurement; write one with `partita measure --json`",
			f.measured)
	}
	return plan.Section{
		"record_size":   {Text: m.Plan.RecordSize, Where: f.measured},
		"producer_rate": {Text: m.Plan.ProducerRate, Where: f.measured},
		"consumer_rate": {Text: m.Plan.ConsumerRate, Where: f.measured},
	}, nil
}

// topicPlan is the JSON form of a plan for one topic.
type topicPlan struct {
	Feasible bool `json:"feasible"`
	plan.Topic
	Cluster     plan.Cluster      `json:"cluster"`
	Assumptions []plan.Assumption `json:"assumptions"`
	Columns     []plan.Column     `json:"columns"`
}

func (f *planFlags) report(out *render.Output, result plan.Plan, fromFlags bool) error {
	topics, name := result.Topics, f.command.Flag("topic")
	if name.Changed && !fromFlags {
		i := slices.IndexFunc(topics, func(t plan.Topic) bool { return t.Name == name.Value.String() })
		if i < 0 {
			return render.Invalid("the file has no topic %q; leave --topic out to see those that it has", name.Value)
		}
		topics = topics[i : i+1]
	}
	single := fromFlags || name.Changed
	text := func(page *render.Page) {
		switch view := (planning.View{Page: page, Plan: result, Explain: f.explain, Flags: fromFlags}); {
		case f.commands && result.Feasible:
			view.Commands(topics)
		case f.commands:
		case single:
			view.Topic(topics[0])
		default:
			view.Cluster()
		}
	}
	for _, column := range result.Columns {
		if f.commands && column.IsSetting {
			out.Note("the commands leave out %q, which the plan does not use", column.Name)
		}
	}
	var err error
	if single {
		one := topicPlan{result.Feasible, topics[0], result.Cluster, result.Assumptions, result.Columns}
		err = render.Report(out, one, text)
	} else {
		err = render.Report(out, result, text)
	}
	switch {
	case err != nil || result.Feasible:
		return err
	case f.commands:
		return errors.New("the plan is infeasible, so it has no commands; leave --commands out to see why")
	case len(topics) < len(result.Topics) && len(topics[0].Problems)+len(result.Cluster.Problems) == 0:
		return errors.New("the plan is infeasible for another topic; leave --topic out to see why")
	}
	return errors.New("the plan is infeasible")
}
