package pages

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/console/source"
	"github.com/partita-log/partita/internal/tools/doctor"
)

// These bound the lists of one finding. A fix is shown whole or not at all, since a part of one may do harm.
const maxBars, maxCommands, maxRelated = 24, 20, 5

// fixDir is where the commands that are shown keep their files. The console itself writes none.
const fixDir = "fixes"

type doctorView struct {
	Form        auditForm
	Assets      string
	SampleBytes int

	*doctor.Report          // nil if the form has a problem
	Errors, Warnings, Notes total
	Rows                    []findingRow
	Pager                   pager
	Rules, Unjudged         []ruleRow
	Passed, Applying        int
	// These are the same audit as a command. The second also writes the files that fixes need.
	Command, SaveCommand string
}

type findingRow struct {
	doctor.Finding
	Tone        tone
	Bars        *chart
	TooLong     bool // its fix
	MoreRelated int
}

type ruleRow struct {
	doctor.Coverage
	Title, Result string
	Tone          tone
}

func doctorPage(v *visit) (any, error) {
	view := doctorView{Form: v.auditForm(), Assets: assetFolder(), SampleBytes: source.SampleBytes}
	depth := view.Form.depth()
	if view.Form.Problem != "" {
		return view, nil
	}
	snapshot, err := v.source.Collect(v.Context(), depth)
	if err != nil {
		return nil, err
	}
	view.Form.checkNames(snapshot, depth.Topics)
	if view.Form.Problem != "" {
		return view, nil
	}
	v.noteHiddenTopics()
	v.noteHiddenGroups()
	if !v.sight.AllTopics && len(depth.Topics) == 0 { // an ACL that denies some topics shows in no reply
		hidden := admin.Gap{Reason: "this user may not describe every topic (see --acls)", Partial: true}
		snapshot.Gaps[admin.TopicList], snapshot.Gaps[admin.EveryTopic] = hidden, hidden
	}
	config := doctor.Config{Address: v.source.Address(), SecurityFlags: v.securityFlags(), FixDir: fixDir}
	view.Report = doctor.Diagnose(snapshot, config)
	view.Command = v.auditCommand(depth, "--all")
	view.SaveCommand = v.auditCommand(depth, "--all", "--save-fixes", fixDir)
	partial := len(v.notices)+len(v.limits) > 0
	view.Errors = counted(view.Count(doctor.Error), partial)
	view.Warnings = counted(view.Count(doctor.Warning), partial)
	view.Notes = counted(view.Count(doctor.Info), partial)
	var findings []doctor.Finding
	findings, view.Pager = paginate(v, "findings", view.Findings)
	for _, f := range findings {
		view.Rows = append(view.Rows, newFindingRow(f))
	}
	for i, rule := range doctor.Rules() {
		row := v.newRuleRow(rule, view.Coverage[i])
		view.Rules = append(view.Rules, row)
		if row.Status != doctor.NotApplicable {
			view.Applying++
		}
		if row.Tone == good {
			view.Passed++
		} else if !row.Complete {
			view.Unjudged = append(view.Unjudged, row)
		}
	}
	return view, nil
}

func newFindingRow(f doctor.Finding) findingRow {
	row := findingRow{
		Finding: f, Tone: map[doctor.Severity]tone{doctor.Error: bad, doctor.Warning: warn}[f.Severity],
		TooLong: len(f.Fix.Commands) > maxCommands, MoreRelated: max(len(f.Related)-maxRelated, 0),
	}
	row.Related = f.Related[:len(f.Related)-row.MoreRelated]
	if f.Chart != nil && len(f.Chart.Bars) > 0 {
		row.Bars = findingChart(f.Chart, row.Tone)
	}
	return row
}

// newRuleRow lets no rule pass while a broker is silent: the rules go by metadata that does not know of that yet.
func (v *visit) newRuleRow(rule doctor.Rule, c doctor.Coverage) ruleRow {
	if c.Status == doctor.Passed && len(v.roll.Silent) > 0 {
		c.Status, c.Complete, c.Reason = doctor.Skipped, false, new(v.silence())
	}
	row := ruleRow{Coverage: c, Title: rule.Title, Result: string(c.Status)}
	switch {
	case c.Status == doctor.Passed:
		row.Tone = good
	case c.Status == doctor.Failed:
		row.Tone, row.Result = warn, "found something"
	case c.Status == doctor.Skipped && c.Judged > 0:
		row.Result = "partly judged"
	case c.Status == doctor.Skipped:
		row.Result = "not judged"
	}
	return row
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
