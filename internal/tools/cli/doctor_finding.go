package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/doctor"
)

const (
	findingIndent = 9
	chartWidth    = 36
	// These bound a finding's lists, unless --all is given.
	maxBars, maxAllBars     = 12, 120
	maxCommands, maxRelated = 3, 3
)

var severityLabels = map[doctor.Severity]render.Span{
	doctor.Error: render.Red.Of("ERROR    "), doctor.Warning: render.Yellow.Of("WARNING  "),
	doctor.Info: render.Cyan.Of("NOTE     "),
}

func findingTitle(f doctor.Finding) []render.Span {
	return []render.Span{
		severityLabels[f.Severity], render.Bold.Of(f.Subject.String()), render.Faint.Of("  [" + string(f.Rule) + "]"),
	}
}

func (t doctorText) finding(page *render.Page, f doctor.Finding) {
	prose := func(spans ...render.Span) { page.Styled(findingIndent, t.width, spans...) }
	page.Line("")
	page.Styled(0, t.width, findingTitle(f)...)
	prose(render.Plain.Of(f.Summary))
	prose(render.Plain.Of(f.Consequence))
	for _, related := range leading(f.Related, maxRelated, t.job.all) {
		subject := ""
		if related.Subject.String() != f.Subject.String() {
			subject = related.Subject.String() + ": "
		}
		prose(render.Faint.Of("Also: "), render.Plain.Of(subject+related.Summary),
			render.Faint.Of(" ["+string(related.Rule)+"]"))
	}
	if !t.job.all && len(f.Related) > maxRelated {
		prose(render.Faint.Of("Also: " + words.Number(len(f.Related)-maxRelated) + " more with the same cause."))
	}
	if f.Chart != nil {
		t.chart(page, f.Chart, severityLabels[f.Severity].Style)
	}
	if t.job.all {
		number := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
		prose(render.Faint.Of(fmt.Sprintf("Measured (%s): %s. Threshold: %s. Confidence: %s.",
			f.Measure.Unit, number(f.Measure.Value), number(f.Measure.Threshold), f.Confidence)))
	}
	t.fix(page, f.Fix)
}

func leading[T any](items []T, most int, all bool) []T {
	if all {
		return items
	}
	return items[:min(len(items), most)]
}

func (t doctorText) fix(page *render.Page, fix doctor.Fix) {
	whole := t.job.all || fix.Steps
	// A command is never wrapped, so that it can be pasted.
	commands := func(all []string) {
		for _, command := range leading(all, maxCommands, whole) {
			page.Styled(findingIndent+2, 0, render.Cyan.Of(command))
		}
		if !whole && len(all) > maxCommands {
			page.Styled(findingIndent+2, 0,
				render.Faint.Of("# and "+words.Number(len(all)-maxCommands)+" more, which --all lists"))
		}
	}
	page.Styled(findingIndent, t.width, render.Bold.Of("Fix ("+string(fix.Risk)+"): "), render.Plain.Of(fix.Advice))
	commands(fix.Commands)
	if len(fix.Files) == 0 {
		return
	}
	if t.job.config.FixDir == "" {
		page.Styled(findingIndent, t.width,
			render.Faint.Of("--save-fixes DIR writes "+fix.Files[0].Name+" and its rollback."))
	} else {
		page.Styled(findingIndent, t.width, render.Bold.Of("To undo it:"))
		commands(fix.Rollback)
	}
}

// chart draws a bar for each value, or for the highest where there are too many.
func (t doctorText) chart(page *render.Page, chart *doctor.Chart, marked render.Style) {
	bars := chart.Bars
	title := chart.Title
	most := maxBars
	if t.job.all {
		most = maxAllBars
	}
	highestFirst := slices.SortedStableFunc(slices.Values(bars), func(x, y doctor.Bar) int {
		return cmp.Compare(y.Value, x.Value)
	})
	if len(bars) > most {
		bars = slices.Concat(highestFirst[:most-2], []doctor.Bar{highestFirst[len(bars)/2], highestFirst[len(bars)-1]})
		title += fmt.Sprintf(": the highest %d of %s, the median and the lowest", most-2, words.Number(len(chart.Bars)))
	}
	page.Styled(findingIndent+2, 0, render.Faint.Of(chart.Label+"  "+title))
	top := max(highestFirst[0].Value, 1)
	for _, bar := range bars {
		style := render.Plain
		if bar.Marked {
			style = marked
		}
		eighths := int(float64(bar.Value) / float64(top) * chartWidth * 8)
		if bar.Value > 0 {
			eighths = max(eighths, 1)
		}
		drawn := strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
		page.Styled(findingIndent+2, 0, render.Faint.Of(fmt.Sprintf("%*d  ", len(chart.Label), bar.ID)),
			style.Of(drawn), render.Plain.Of(" "+words.Number(bar.Value)))
	}
}
