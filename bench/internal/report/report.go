// Package report turns measurements into medians, spreads, ratios and verdicts, and those
// into text, Markdown, JSON and charts. A megabyte is a million bytes.
package report

import (
	"cmp"
	"slices"
)

// Metric is a kind of figure.
type Metric struct {
	Name           string `json:"name"`
	Unit           string `json:"unit"`
	HigherIsBetter bool   `json:"higher_is_better,omitzero"`
}

// The metrics that several commands share.
var (
	Throughput   = Metric{Name: "Throughput", Unit: "MB/s", HigherIsBetter: true}
	P99          = Metric{Name: "p99", Unit: "ms"}
	CPUPerRecord = Metric{Name: "Broker CPU a record", Unit: "µs"}
	Time         = Metric{Name: "Time", Unit: "s"}
)

// Row is something that is measured. Flags use its name, and tables its label.
type Row struct {
	Name  string `json:"name"`
	Label string `json:"label"`
}

// Case is one row on one broker.
type Case struct {
	Row    string `json:"row"`
	Broker string `json:"broker"`
}

// Result is all rounds of one figure.
type Result struct {
	Case
	Metric Metric `json:"metric"`
	Summary
}

// Goal asks for two cases to be compared.
type Goal struct {
	Case
	Baseline Case `json:"baseline"`
	// Target is how many times better than the baseline the case's first metric should be.
	// Its other metrics should then be no worse. Zero asks for no verdict.
	Target float64 `json:"target,omitzero"`
	// Only names the one metric that is compared, if it is not empty.
	Only string `json:"only,omitzero"`
}

// Against is a goal within one row.
func Against(row, broker, baseline string, target float64) Goal {
	return Goal{Case: Case{row, broker}, Baseline: Case{row, baseline}, Target: target}
}

// Report is the outcome of a benchmark that compares brokers. It holds all that its tables and charts need.
type Report struct {
	Machine string   `json:"machine"`
	Rows    []Row    `json:"rows"`
	Goals   []Goal   `json:"goals"`
	Results []Result `json:"results"`
	// Comparisons follow from the goals and the results. Judge sets them.
	Comparisons []Comparison `json:"comparisons"`
}

// Comparison is one metric of a goal whose two sides were measured.
type Comparison struct {
	Goal
	Metric Metric `json:"metric"`
	// Better divides one median by the other, so that above 1 the case beats its baseline.
	Better float64 `json:"times_better"`
	// WithinSpread says that the two ranges overlap.
	WithinSpread bool `json:"within_spread"`
	// Verdict is "met", "missed", or empty if there is no target.
	Verdict string `json:"verdict,omitempty"`

	ours, theirs Summary
}

// Add notes one round. The first metric that a case is given is its main one.
func (r *Report) Add(c Case, metric Metric, value float64) {
	if result := r.find(c, metric); result != nil {
		result.Summary = Summarise(append(result.Rounds, value))
		return
	}
	r.Results = append(r.Results, Result{c, metric, Summarise([]float64{value})})
}

// Summary is zero for a figure that was not measured.
func (r *Report) Summary(c Case, metric Metric) Summary {
	return cmp.Or(r.find(c, metric), &Result{}).Summary
}

func (r *Report) find(c Case, metric Metric) *Result {
	if i := slices.IndexFunc(r.Results, func(result Result) bool {
		return result.Case == c && result.Metric == metric
	}); i >= 0 {
		return &r.Results[i]
	}
	return nil
}

// Merge takes over all that a later run measured, in place of earlier figures for the same cases.
func (r *Report) Merge(later *Report) {
	r.Machine = cmp.Or(r.Machine, later.Machine)
	r.Rows, r.Goals = union(r.Rows, later.Rows), union(r.Goals, later.Goals)
	r.Results = slices.DeleteFunc(r.Results, func(old Result) bool { return later.find(old.Case, old.Metric) != nil })
	r.Results = append(r.Results, later.Results...)
}

func union[T comparable](all, more []T) []T {
	for _, item := range more {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// Judge sets the comparisons, and returns the report.
func (r *Report) Judge() *Report {
	r.Comparisons = []Comparison{}
	for _, goal := range r.Goals {
		r.Comparisons = append(r.Comparisons, r.compare(goal)...)
	}
	return r
}

// compare returns the main metric first. A median of zero has no ratio.
func (r *Report) compare(goal Goal) []Comparison {
	var all []Comparison
	for _, ours := range r.Results {
		if ours.Case != goal.Case || goal.Only != "" && goal.Only != ours.Metric.Name {
			continue
		}
		if theirs := r.find(goal.Baseline, ours.Metric); theirs != nil && ours.Median > 0 && theirs.Median > 0 {
			all = append(all, newComparison(goal, ours, *theirs))
		}
		goal.Target = min(goal.Target, 1)
	}
	return all
}

func newComparison(goal Goal, ours, theirs Result) Comparison {
	c := Comparison{
		Goal: goal, Metric: ours.Metric, Better: theirs.Median / ours.Median,
		WithinSpread: ours.overlaps(theirs.Summary), ours: ours.Summary, theirs: theirs.Summary,
	}
	if ours.Metric.HigherIsBetter {
		c.Better = ours.Median / theirs.Median
	}
	if goal.Target > 0 {
		c.Verdict = Verdict(c.Better >= goal.Target)
	}
	return c
}

// Verdict is the word for whether a target is met.
func Verdict(met bool) string {
	if met {
		return "met"
	}
	return "missed"
}

// contest is all that sets one broker against one baseline.
type contest struct {
	broker, baseline string
	lines            [][]Comparison // of each goal
}

func (c contest) title() string { return c.broker + " against " + c.baseline }

func (r *Report) contests() []contest {
	var all []contest
	for _, goal := range r.Goals {
		line := r.compare(goal)
		if line == nil {
			continue
		}
		i := slices.IndexFunc(all, func(c contest) bool {
			return c.broker == goal.Broker && c.baseline == goal.Baseline.Broker
		})
		if i < 0 {
			i, all = len(all), append(all, contest{broker: goal.Broker, baseline: goal.Baseline.Broker})
		}
		all[i].lines = append(all[i].lines, line)
	}
	return all
}

func (r *Report) label(row string) string {
	if i := slices.IndexFunc(r.Rows, func(known Row) bool { return known.Name == row }); i >= 0 {
		return r.Rows[i].Label
	}
	return row
}

func (r *Report) goalLabel(goal Goal) string {
	label := r.label(goal.Row)
	if goal.Row != goal.Baseline.Row {
		label += " / " + r.label(goal.Baseline.Row)
	}
	if goal.Only != "" {
		label += ": " + goal.Only
	}
	return label
}
