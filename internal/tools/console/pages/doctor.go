package pages

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/doctor"
)

// These bound the lists of one finding.
const maxBars, maxCommands, maxRelated = 24, 5, 5

type doctorView struct {
	*doctor.Report
	Rows        []findingRow
	Pager       pager
	Rules       []ruleRow
	Passed, Ran int
}

type findingRow struct {
	doctor.Finding
	Tone                      tone
	Bars                      *chart
	MoreCommands, MoreRelated int
}

type ruleRow struct {
	doctor.Coverage
	Title string
}

func doctorPage(v *visit) (any, error) {
	report, err := v.source.Audit(v.Context())
	if err != nil {
		return nil, err
	}
	view := doctorView{Report: report}
	var findings []doctor.Finding
	findings, view.Pager = paginate(v, "findings", report.Findings)
	for _, f := range findings {
		row := findingRow{Tone: map[doctor.Severity]tone{doctor.Error: bad, doctor.Warning: warn}[f.Severity]}
		row.MoreCommands, row.MoreRelated = max(len(f.Fix.Commands)-maxCommands, 0), max(len(f.Related)-maxRelated, 0)
		f.Fix.Commands, f.Related = f.Fix.Commands[:len(f.Fix.Commands)-row.MoreCommands], f.Related[:len(f.Related)-
			row.MoreRelated]
		row.Finding = f
		if f.Chart != nil && len(f.Chart.Bars) > 0 {
			row.Bars = findingChart(f.Chart, row.Tone)
		}
		view.Rows = append(view.Rows, row)
	}
	for i, rule := range doctor.Rules() {
		coverage := report.Coverage[i]
		view.Rules = append(view.Rules, ruleRow{coverage, rule.Title})
		if coverage.Status == doctor.Passed {
			view.Passed++
		}
		if coverage.Status == doctor.Passed || coverage.Status == doctor.Failed {
			view.Ran++
		}
	}
	return view, nil
}

func findingChart(c *doctor.Chart, marked tone) *chart {
	out, bars := &chart{Title: c.Title, Axis: c.Label}, c.Bars
	highest := slices.SortedStableFunc(slices.Values(bars), func(a, b doctor.Bar) int {
		return cmp.Compare(b.Value, a.Value)
	})
	if len(bars) > maxBars {
		out.Title = fmt.Sprintf("%s: the highest %d of %s", c.Title, maxBars, words.Number(len(bars)))
		bars = highest[:maxBars]
	}
	for _, b := range bars {
		drawn := newBar(words.Number(b.Value), b.Value, highest[0].Value)
		drawn.Label, drawn.Tone = fmt.Sprint(b.ID), faint
		if b.Marked {
			drawn.Tone = marked
		}
		out.Bars = append(out.Bars, drawn)
	}
	return out
}
