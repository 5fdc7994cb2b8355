package cli

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/doctor"
	"github.com/partita-log/partita/internal/tools/plan/planfile"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

const maxWatch = 24 * time.Hour

type doctorFlags struct {
	topics, excluded, joins, ignore, require []string
	sampleBytes, plan, profile, gate, fixDir string
	sample, showKeys, all, rules, acls       bool
	maxReplicas, maxSegments                 int32
	watch                                    time.Duration
}

func addDoctorFlags(command *cobra.Command) *doctorFlags {
	f, flags := &doctorFlags{}, command.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&f.all, "all", "a", false, "show every finding in full, notes too, and what became of each rule")
	flags.StringSliceVarP(&f.topics, "topic", "t", nil,
		"look only at topics that match `PATTERN`, such as 'orders*'; repeatable")
	flags.StringSliceVar(&f.excluded, "exclude-topic", nil, "leave out topics that match `PATTERN`; repeatable")
	flags.BoolVar(&f.sample, "sample", false, "read some records, to check their keys")
	flags.StringVar(&f.sampleBytes, "sample-bytes", "64MB", "fetch about `SIZE` at most; implies --sample")
	flags.BoolVar(&f.showKeys, "show-keys", false, "print a key itself, and not its digest; implies --sample")
	flags.DurationVar(&f.watch, "watch", 0,
		"keep looking for this long, to see groups stall; 1m shows a rising lag, and 5m is enough for every rule")
	flags.StringVar(&f.plan, "plan", "", "compare the cluster with a `FILE` for partita plan")
	flags.StringArrayVar(&f.joins, "join", nil,
		"declare `TOPIC,TOPIC` as joined by key; repeatable, and implies --sample")
	flags.StringVar(&f.profile, "profile", "production", "the `KIND` of cluster: production, dev or managed")
	flags.Int32Var(&f.maxReplicas, "max-replicas", 0, "your provider's limit of `N` replicas on a broker")
	flags.Int32Var(&f.maxSegments, "max-segments", 0, "the `N` segments that a broker's file and map limits allow")
	flags.StringVar(&f.gate, "fail-on", "error",
		"exit with 1 for a finding of this `SEVERITY` or worse: error, warning, info or never")
	flags.StringSliceVar(&f.ignore, "ignore", nil,
		"turn off a `RULE`, or with RULE:PATTERN only for such topics and groups; repeatable")
	flags.StringSliceVar(&f.require, "require", nil, "exit with 4 unless this `RULE` could run in full; repeatable")
	flags.StringVar(&f.fixDir, "save-fixes", "", "write the fixes' reassignment and rollback files into `DIR`")
	flags.BoolVar(&f.rules, "rules", false, "list the rules, and exit")
	flags.BoolVar(&f.acls, "acls", false, "print the permissions that an audit needs, and exit")
	return f
}

// job checks the flags.
func (f *doctorFlags) job(command *cobra.Command) (*doctorJob, error) {
	j := &doctorJob{watch: f.watch, all: f.all}
	j.options.Topics = trimmed(f.topics)
	j.options.ExcludedTopics = trimmed(f.excluded)
	j.options.KeepKeys = f.showKeys
	j.config.MaxReplicas = int(f.maxReplicas)
	j.config.MaxSegments = int(f.maxSegments)
	j.config.FixDir = f.fixDir
	given := command.Flags().Changed
	for _, limit := range []struct {
		flag  string
		value int32
	}{{"max-replicas", f.maxReplicas}, {"max-segments", f.maxSegments}} {
		if given(limit.flag) && limit.value < 1 {
			return nil, render.Invalid("--%s must be at least 1", limit.flag)
		}
	}
	if given("watch") && (f.watch <= 0 || f.watch > maxWatch) {
		return nil, render.Invalid("--watch must be above zero and at most 24h, such as 5m")
	}
	for _, flag := range []string{"topic", "plan", "save-fixes", "require"} {
		if value := command.Flag(flag).Value.String(); given(flag) && (value == "" || value == "[]") {
			return nil, render.Invalid("--%s is empty", flag)
		}
	}
	for _, pattern := range slices.Concat(j.options.Topics, j.options.ExcludedTopics) {
		if err := checkPattern(pattern); err != nil {
			return nil, err
		}
	}
	if f.sample || f.showKeys || len(f.joins) > 0 || given("sample-bytes") {
		budget, err := units.DecimalPoint.Size(f.sampleBytes)
		if err != nil {
			return nil, render.Invalid("--sample-bytes %q %w", f.sampleBytes, err)
		}
		j.options.SampleBytes = int64(budget)
	}
	var err error
	j.gate, err = choose("fail-on", f.gate, map[string]doctor.Severity{
		"error": doctor.Error, "warning": doctor.Warning, "info": doctor.Info, "never": "",
	})
	if err != nil {
		return nil, err
	}
	j.config.Profile, err = choose("profile", f.profile, map[string]doctor.Profile{
		"production": doctor.Production, "dev": doctor.Dev, "managed": doctor.Managed,
	})
	if err != nil {
		return nil, err
	}
	if err := f.readRules(j); err != nil {
		return nil, err
	}
	return j, f.readDeclarations(j)
}

func trimmed(items []string) (all []string) {
	for _, item := range items {
		all = append(all, strings.TrimSpace(item))
	}
	return all
}

func checkPattern(pattern string) error {
	if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
		return render.Invalid("%q is not a pattern; write a name, with * for any text, such as 'orders*'", pattern)
	}
	return nil
}

func (f *doctorFlags) readRules(j *doctorJob) error {
	const remedy = "`partita doctor --rules` lists them"
	for _, text := range f.ignore {
		name, pattern, narrowed := strings.Cut(text, ":")
		rule, err := doctor.ParseRule(name)
		if err != nil {
			return render.Invalid("--ignore: %w; %s", err, remedy)
		}
		pattern = strings.TrimSpace(pattern)
		if narrowed {
			if err := checkPattern(pattern); err != nil {
				return err
			}
		}
		j.config.Ignore = append(j.config.Ignore, doctor.Ignore{Rule: rule, Pattern: pattern})
	}
	for _, name := range f.require {
		rule, err := doctor.ParseRule(name)
		if err != nil {
			return render.Invalid("--require: %w; %s", err, remedy)
		}
		if slices.Contains(j.config.Ignore, doctor.Ignore{Rule: rule}) {
			return render.Invalid("the rule %s is both ignored and required; choose one", rule)
		}
		j.required = append(j.required, rule)
	}
	return nil
}

// readDeclarations reads what the user says about the topics: joins and the plan.
func (f *doctorFlags) readDeclarations(j *doctorJob) error {
	for _, text := range f.joins {
		set := slices.Compact(slices.Sorted(slices.Values(trimmed(strings.Split(text, ",")))))
		if len(set) < 2 || set[0] == "" {
			return render.Invalid("--join takes two or more topics with commas, such as orders,payments, not %q", text)
		}
		j.config.Joins, j.declared = append(j.config.Joins, set), append(j.declared, set...)
	}
	if f.plan == "" {
		return nil
	}
	planned, err := planfile.Load(f.plan)
	if err != nil {
		return planInputError(err)
	}
	j.config.Expect(planned)
	for _, t := range planned.Topics {
		j.options.Planned = append(j.options.Planned, t.Name)
	}
	return nil
}
