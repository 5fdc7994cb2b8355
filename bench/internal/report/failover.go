package report

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// Case is one kind of fault on one broker.
type Case struct {
	Row    string `json:"row"`
	Broker string `json:"broker"`
}

// Outage is the time from one fault until every partition had taken a write.
type Outage struct {
	Case
	Seconds float64
}

// Goal says how many times sooner than a baseline a broker should recover.
type Goal struct {
	Case
	Baseline string  `json:"baseline"`
	Target   float64 `json:"target_ratio"`
}

// Failover is the outcome of the failover benchmark.
type Failover struct {
	Machine     string     `json:"machine"`
	Results     []Recovery `json:"results"`
	Comparisons []Verdict  `json:"comparisons"`
}

// Recovery is all rounds of one case.
type Recovery struct {
	Case
	Seconds Summary `json:"seconds"`
}

// Verdict divides the baseline's median by the broker's.
type Verdict struct {
	Goal
	Sooner float64 `json:"ratio"`
	Met    bool    `json:"met"`
}

// NewFailover summarises outages in the order of rows and brokers, and judges each goal whose two sides were measured.
func NewFailover(machine string, rows, brokers []string, goals []Goal, outages []Outage) Failover {
	f := Failover{Machine: machine, Results: []Recovery{}, Comparisons: []Verdict{}}
	rounds := map[Case][]float64{}
	for _, outage := range outages {
		rounds[outage.Case] = append(rounds[outage.Case], outage.Seconds)
	}
	for _, row := range rows {
		for _, broker := range brokers {
			if c := (Case{row, broker}); rounds[c] != nil {
				f.Results = append(f.Results, Recovery{c, summarise(rounds[c])})
			}
		}
	}
	for _, goal := range goals {
		if ours, theirs := rounds[goal.Case], rounds[Case{goal.Row, goal.Baseline}]; ours != nil && theirs != nil {
			sooner := summarise(theirs).Median / summarise(ours).Median
			f.Comparisons = append(f.Comparisons, Verdict{goal, sooner, sooner >= goal.Target})
		}
	}
	return f
}

// WriteText prints the machine, a table of results and, if there are any, one of comparisons.
func (f Failover) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\n\nFAULT\tBROKER\tMEDIAN s\tSPREAD\tROUNDS\n", f.Machine)
	for _, r := range f.Results {
		fmt.Fprintf(table, "%s\t%s\t%.2f\t%.2f to %.2f\t%d\n", r.Row, r.Broker, r.Seconds.Median, r.Seconds.Min, r.Seconds.Max, len(r.Seconds.Rounds))
	}
	if len(f.Comparisons) > 0 {
		fmt.Fprint(table, "\nFAULT\tBROKER\tAGAINST\tSOONER\tTARGET\n")
	}
	for _, v := range f.Comparisons {
		outcome := "missed"
		if v.Met {
			outcome = "met"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%.1f×\t%g×, %s\n", v.Row, v.Broker, v.Baseline, v.Sooner, v.Target, outcome)
	}
	return table.Flush()
}
