package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/doctor"
)

const (
	// doctorRecheck outlasts an election or a restarted follower's first fetch.
	doctorRecheck = 2 * time.Second
)

func doctorCommand(out *render.Output) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Audit the partitions of any Kafka cluster, changing nothing",
		Long: `Audit the partitions of any Kafka cluster: their placement, their consumers, their keys and their counts.

It only reads, and it reads no record without --sample. Fixes are printed, never run.
It exits with 1 if a finding reaches --fail-on, and with 4 if a rule in --require could not run.`,
		Example: `  partita doctor -b kafka.example.com:9092
  partita doctor --sample --topic 'orders*' --join orders,payments
  partita doctor --watch 5m --all
  partita doctor --plan plan.yaml --fail-on warning --ignore disk-usage --json`,
		Args: noArgs,
	}
	f := addDoctorFlags(command)
	c := addClusterFlags(command, out)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := atMostOne(command, "rules", "acls"); err != nil {
			return err
		}
		switch {
		case f.rules:
			return reportRules(out)
		case f.acls:
			return reportPermissions(out)
		}
		job, err := f.job(command)
		if err != nil {
			return err
		}
		// The timeout applies to each request, so that one that stalls costs only the rules that need it.
		return c.do(command.Context(), func(_ context.Context, conn *client.Conn) error {
			return job.run(command.Context(), c, conn)
		})
	}
	return command
}

// doctorJob is an audit whose flags have been checked.
type doctorJob struct {
	options  admin.Options
	config   doctor.Config
	watch    time.Duration
	gate     doctor.Severity // empty for none
	required []doctor.RuleID
	declared []string // the topics of --join
	all      bool
}

func (j *doctorJob) run(ctx context.Context, c *cluster, conn *client.Conn) error {
	j.options.NewClient = conn.NewClient
	j.options.Timeout = conn.Settings.Timeout
	j.options.Recheck = doctorRecheck
	j.options.Own = conn.RequestOwn
	j.options.Holds = func(ctx context.Context) ([]ext.Holding, error) {
		if partita, _ := conn.IsPartita(ctx); !partita { // if nobody will say, the broker settings show as a gap
			return nil, nil
		}
		holdings, err := conn.HoldsOn(ctx)
		return holdings, conn.Explain("read the groups' holds", err)
	}
	j.config.Address, j.config.SecurityFlags = strings.Join(conn.Settings.Brokers, ","), securityArguments(c.command)
	if list, _ := c.option("brokers"); client.NamesTLS(list) { // the address has lost its scheme
		j.config.SecurityFlags = append(j.config.SecurityFlags, "--tls")
	}
	j.config.ConfigFile, _ = c.option("command-config")
	j.config.Librdkafka = conn.Settings.Dialect == client.Librdkafka

	snapshot, err := j.collect(ctx, c.out, conn)
	if err != nil {
		return err
	}
	report := doctor.Diagnose(snapshot, j.config)
	text := doctorText{Report: report, job: j, width: c.out.Width()}
	if err := render.Report(c.out, report, text.write); err != nil {
		return err
	}
	if err := j.saveFixes(report); err != nil {
		return err
	}
	return j.verdict(report)
}

// securityArguments repeats the flags with which this command was told to authenticate.
func securityArguments(command *cobra.Command) (args []string) {
	for _, name := range []string{
		"tls", "tls-ca", "tls-cert", "tls-key", "sasl-user", "sasl-password-file", "sasl-mechanism",
		"command-config-format",
	} {
		if flag := command.Flag(name); flag.Changed {
			args = append(args, "--"+name+"="+flag.Value.String())
		}
	}
	return args
}

func (j *doctorJob) collect(ctx context.Context, out *render.Output, conn *client.Conn) (*admin.Snapshot, error) {
	var mistyped error
	snapshot, err := admin.Watch(ctx, j.options, j.watch, func(first *admin.Snapshot) bool {
		mistyped = j.checkNames(first)
		if mistyped == nil {
			out.Note("watching for %s", j.watch)
		}
		return mistyped == nil
	})
	if err != nil {
		return nil, conn.Explain("read the cluster's metadata", err)
	}
	if mistyped != nil {
		return nil, mistyped
	}
	return snapshot, j.checkNames(snapshot)
}

// checkNames refuses a mistyped topic, which would otherwise pass for a healthy one.
func (j *doctorJob) checkNames(s *admin.Snapshot) error {
	const remedy = "`partita topic list` shows those that this user may see"
	for _, pattern := range j.options.Topics {
		if !slices.ContainsFunc(s.Topics, func(t *admin.Topic) bool { return admin.Matches(t.Name, pattern) }) {
			return render.Invalid("--topic %q matches no topic; %s", pattern, remedy)
		}
	}
	for _, name := range j.declared {
		if s.Topic(name) == nil {
			return render.Invalid("--join names %q, which is not a topic; %s", name, remedy)
		}
	}
	return nil
}

// saveFixes never overwrites a file, which may be the only rollback of a reassignment that was made.
func (j *doctorJob) saveFixes(report *doctor.Report) error {
	if j.config.FixDir == "" {
		return nil
	}
	for _, finding := range report.Findings {
		for _, file := range finding.Fix.Files {
			if err := createFile(filepath.Join(j.config.FixDir, file.Name), file.Content+"\n"); err != nil {
				return fmt.Errorf("cannot save %s in %q: %w; give --save-fixes a new folder",
					file.Name, j.config.FixDir, render.Cause(err))
			}
		}
	}
	return nil
}

func createFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return err
}

// verdict turns the report into an exit status.
func (j *doctorJob) verdict(report *doctor.Report) error {
	var errs errorList
	gated := 0
	for _, finding := range report.Findings {
		if j.gate != "" && finding.Severity.AtLeast(j.gate) {
			gated++
		}
	}
	if gated > 0 {
		errs = append(errs, errors.New(words.Count(gated, "finding")+" at or above --fail-on "+string(j.gate)))
	}
	status := render.ExitIncomplete
	if gated > 0 {
		status = render.ExitFailed
	}
	for _, rule := range report.Coverage {
		if slices.Contains(j.required, rule.Rule) && !rule.Complete {
			errs = append(errs,
				render.Errorf(status, "the required rule %s could not run in full: %s", rule.Rule, orNone(rule.Reason)))
		}
	}
	return errs.orNil()
}
