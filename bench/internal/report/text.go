package report

import (
	"fmt"
	"io"
	"text/tabwriter"
)

const unknown = "-"

// WriteText prints the machine, a table of results and, if there are any, one of comparisons.
func (r Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\n\nROW\tBROKER\tMEDIAN MB/s\tSPREAD\tBROKER CPU s/GB\n", r.Machine)
	for _, result := range r.Results {
		speed, cost := result.MBPerSecond, unknown
		if result.CPUSecondsPerGB != nil {
			cost = fmt.Sprintf("%.2f", result.CPUSecondsPerGB.Median)
		}
		fmt.Fprintf(table, "%s\t%s\t%.1f\t%.1f to %.1f\t%s\n", result.Row, result.Broker, speed.Median, speed.Min, speed.Max, cost)
	}
	if len(r.Comparisons) > 0 {
		fmt.Fprint(table, "\nROW\tBROKER\tAGAINST\tTHROUGHPUT\tCPU PER GB\n")
	}
	for _, c := range r.Comparisons {
		speed, cost := fmt.Sprintf("%.2f×", c.Throughput), unknown
		if c.WithinSpread {
			speed += " (within the spread)"
		}
		if c.CPU > 0 {
			cost = fmt.Sprintf("%.2f×", c.CPU)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", c.Row, c.Broker, c.Baseline, speed, cost)
	}
	return table.Flush()
}
