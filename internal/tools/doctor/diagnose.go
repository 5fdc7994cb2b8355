package doctor

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/partita-log/partita/internal/tools/admin"
)

// Diagnose runs every rule. The same snapshot and policy always give the same report.
func Diagnose(s *admin.Snapshot, config Config) *Report {
	a := &audit{Snapshot: s, config: config, fileNames: map[RuleID]int{}, skews: map[*admin.Topic]*skew{}}
	a.down = a.findDown()
	a.indexReadings()
	a.indexKeys()
	a.indexApps()
	report := &Report{Taken: s.Taken, Cluster: a.cluster(), Keys: a.keyReports()}
	numbers := map[RuleID]int{}
	for _, rule := range Rules() {
		numbers[rule.ID] = rule.Number
		report.Coverage = append(report.Coverage, a.run(rule))
	}
	report.Findings = fold(a.findings)
	slices.SortStableFunc(report.Findings, func(x, y Finding) int {
		return cmp.Or(y.Severity.rank()-x.Severity.rank(), numbers[x.Rule]-numbers[y.Rule])
	})
	a.separateMoves(report.Findings)
	return report
}

// audit is the state of one run of the rules.
type audit struct {
	*admin.Snapshot
	config Config

	down      []int32 // brokers that hold replicas and are not up
	readings  map[*admin.Group][]*reading
	readers   map[*admin.Topic][]*reading
	consumers map[string][]*admin.Group // by topic, excluded ones too
	keys      map[*admin.Topic]*topicKeys
	apps      []*app
	skews     map[*admin.Topic]*skew // filled on demand

	rule      RuleID // the one that is running
	progress  progress
	findings  []Finding
	fileNames map[RuleID]int
}

func (a *audit) cluster() Cluster {
	c := Cluster{
		ID: a.ClusterID, Software: a.Software, Version: optional(a.Version), Brokers: len(a.Brokers),
		Groups: len(a.Groups),
	}
	for _, t := range a.Topics {
		if t.Excluded {
			c.ExcludedTopics++
			continue
		}
		c.Topics++
		c.Partitions += len(t.Partitions)
	}
	return c
}

// report adds a finding of the running rule.
func (a *audit) report(f Finding) {
	f.Rule, f.Confidence, f.Fix.Risk = a.rule, cmp.Or(f.Confidence, Certain), cmp.Or(f.Fix.Risk, Safe)
	f.Fix.Advice += a.toolsNote(f.Fix)
	f.Subject.Brokers, f.Subject.Topics, f.Related = filled(f.Subject.Brokers), filled(f.Subject.Topics), []Related{}
	f.Fix.Commands, f.Fix.Rollback, f.Fix.Files = filled(f.Fix.Commands), filled(f.Fix.Rollback), filled(f.Fix.Files)
	f.Measure.Value, f.Measure.Threshold = math.Round(f.Measure.Value*100)/100, math.Round(f.Measure.Threshold*100)/100
	a.findings = append(a.findings, f)
}

// ignores reports whether the running rule is turned off for a topic or group.
func (a *audit) ignores(name string) bool {
	return slices.ContainsFunc(a.config.Ignore, func(i Ignore) bool {
		return i.Rule == a.rule && admin.Matches(name, i.Pattern)
	})
}

// topics yields those that the running rule should look at.
func (a *audit) topics() iter.Seq[*admin.Topic] {
	return func(yield func(*admin.Topic) bool) {
		for _, t := range a.Topics {
			if !t.Excluded && !a.ignores(t.Name) && !yield(t) {
				return
			}
		}
	}
}

// topicsWhere returns those of a.topics that pass a test.
func (a *audit) topicsWhere(test func(*admin.Topic) bool) []*admin.Topic {
	return slices.DeleteFunc(slices.Collect(a.topics()), func(t *admin.Topic) bool { return !test(t) })
}

func names(topics []*admin.Topic) []string {
	all := make([]string, len(topics))
	for i, t := range topics {
		all[i] = t.Name
	}
	return all
}

func about(topics ...*admin.Topic) Subject { return Subject{Topics: names(topics)} }

func measure[V, T ~int | ~int32 | ~int64 | ~float64](value V, threshold T, unit string) Measure {
	return Measure{Value: float64(value), Threshold: float64(threshold), Unit: unit}
}

func distinct[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// filled keeps a list from being null in JSON.
func filled[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
