package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// Document is the outcome of any command. It is also encoded as JSON.
type Document interface{ Tables() []Table }

// Table has rows as long as its header.
type Table struct {
	Title  string
	Header []string
	Rows   [][]string
}

// Text aligns the columns for a terminal.
func (t Table) Text() string {
	var aligned, text strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range slices.Concat([][]string{t.Header}, t.Rows) {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	columns.Flush()
	for line := range strings.Lines(t.Title + ":\n" + aligned.String()) {
		fmt.Fprintln(&text, strings.TrimRight(line, " \n"))
	}
	return text.String()
}

// Markdown is ready for the docs.
func (t Table) Markdown() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s:\n\n| %s |\n|%s\n", t.Title, strings.Join(t.Header, " | "),
		strings.Repeat("---|", len(t.Header)))
	for _, row := range t.Rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
	}
	return text.String()
}

// Number keeps three significant digits, or all those of a larger whole number.
func Number(value float64) string {
	if value == 0 {
		return "0"
	}
	decimals := max(0, 2-int(math.Floor(math.Log10(math.Abs(value)))))
	text := strconv.FormatFloat(value, 'f', decimals, 64)
	for i := len(strings.TrimPrefix(text, "-")) - 3; decimals == 0 && i > 0; i -= 3 {
		at := i + strings.Count(text, "-")
		text = text[:at] + "," + text[at:]
	}
	return text
}

// In gives the median in a unit and, if there were several rounds, their range.
func (s Summary) In(unit string) string {
	text := Number(s.Median) + " " + unit
	if len(s.Rounds) > 1 {
		text += " (" + Number(s.Min) + "–" + Number(s.Max) + ")"
	}
	return text
}

// Tables has one table for each pair of brokers, and one for the cases that were compared with nothing.
func (r *Report) Tables() []Table {
	var tables []Table
	compared := map[Case]bool{}
	for _, c := range r.contests() {
		tables = append(tables, r.contestTable(c))
		for _, line := range c.lines {
			compared[line[0].Case], compared[line[0].Baseline] = true, true
		}
	}
	rest := slices.DeleteFunc(slices.Clone(r.Results), func(result Result) bool { return compared[result.Case] })
	if len(rest) > 0 {
		tables = append(tables, r.plainTable(rest))
	}
	return tables
}

func (r *Report) contestTable(c contest) Table {
	t := Table{Title: c.title(), Header: []string{"", c.broker, c.baseline, "Times better"}}
	judged := slices.ContainsFunc(c.lines, func(line []Comparison) bool { return line[0].Target > 0 })
	if judged {
		t.Header = append(t.Header, "Target")
	}
	for _, line := range c.lines {
		for _, other := range line[1:] {
			t.Header = union(t.Header, []string{other.Metric.Name})
		}
	}
	for _, line := range c.lines {
		main, row := line[0], make([]string, len(t.Header))
		copy(row, []string{
			r.goalLabel(main.Goal), main.ours.In(main.Metric.Unit), main.theirs.In(main.Metric.Unit),
			Number(main.Better) + "×",
		})
		if main.WithinSpread {
			row[3] += ", within the spread"
		}
		if main.Target > 0 {
			row[4] = fmt.Sprintf("%g×, %s", main.Target, main.Verdict)
		}
		for _, other := range line[1:] {
			cell := fmt.Sprintf("%s / %s %s, %s", Number(other.ours.Median), Number(other.theirs.Median),
				other.Metric.Unit, other.Verdict)
			row[slices.Index(t.Header, other.Metric.Name)] = strings.TrimSuffix(cell, ", ")
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

func (r *Report) plainTable(results []Result) Table {
	t := Table{Title: "Without a baseline", Header: []string{"", "Broker"}}
	var cases []Case
	for _, result := range results {
		cases, t.Header = union(cases, []Case{result.Case}), union(t.Header, []string{result.Metric.Name})
	}
	for _, c := range cases {
		t.Rows = append(t.Rows, append([]string{r.label(c.Row), c.Broker}, make([]string, len(t.Header)-2)...))
	}
	for _, result := range results {
		t.Rows[slices.Index(cases, result.Case)][slices.Index(t.Header, result.Metric.Name)] = result.In(
			result.Metric.Unit)
	}
	return t
}
