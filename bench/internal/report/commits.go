package report

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// Commits is the outcome of the transactions benchmark.
type Commits struct {
	Machine     string        `json:"machine"`
	Results     []CommitRate  `json:"results"`
	Comparisons []CommitRatio `json:"comparisons"`
}

// CommitRate is all rounds of one case.
type CommitRate struct {
	Case
	PerSecond Summary `json:"commits_per_second"`
}

// CommitRatio divides a broker's median by its baseline's.
type CommitRatio struct {
	Row string `json:"row"`
	Pair
	Ratio        float64 `json:"ratio"`
	WithinSpread bool    `json:"within_spread"`
}

// NewCommits summarises each case's commits a second in the order of rows and brokers, and compares each pair.
func NewCommits(machine string, rows, brokers []string, pairs []Pair, rounds map[Case][]float64) Commits {
	c := Commits{Machine: machine}
	for _, row := range rows {
		for _, broker := range brokers {
			c.Results = append(c.Results, CommitRate{Case{row, broker}, summarise(rounds[Case{row, broker}])})
		}
		for _, pair := range pairs {
			ours, theirs := summarise(rounds[Case{row, pair.Broker}]), summarise(rounds[Case{row, pair.Baseline}])
			c.Comparisons = append(c.Comparisons, CommitRatio{row, pair, ours.Median / theirs.Median, ours.overlaps(theirs)})
		}
	}
	return c
}

// WriteText prints the machine, a table of results and one of comparisons.
func (c Commits) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\n\nROW\tBROKER\tMEDIAN COMMITS/s\tSPREAD\n", c.Machine)
	for _, r := range c.Results {
		fmt.Fprintf(table, "%s\t%s\t%.0f\t%.0f to %.0f\n", r.Row, r.Broker, r.PerSecond.Median, r.PerSecond.Min, r.PerSecond.Max)
	}
	fmt.Fprint(table, "\nROW\tBROKER\tAGAINST\tCOMMITS\n")
	for _, r := range c.Comparisons {
		ratio := fmt.Sprintf("%.2f×", r.Ratio)
		if r.WithinSpread {
			ratio += " (within the spread)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", r.Row, r.Broker, r.Baseline, ratio)
	}
	return table.Flush()
}
