package tiering

import (
	"fmt"

	"github.com/partita-log/partita/bench/internal/latency"
	"github.com/partita-log/partita/bench/internal/report"
)

// result has the ratios, and the latencies, whose target is a difference.
type result struct {
	report.Report
	Latency report.Report `json:"latency"`
}

// Tables adds those figures that have no baseline to be divided by.
func (r *result) Tables() []report.Table {
	tables := r.Report.Tables()
	uploads := report.Table{Title: keptUp.Name, Header: []string{"", "Share"}}
	for _, measured := range r.Results {
		if measured.Metric == keptUp {
			uploads.Rows = append(uploads.Rows, []string{measured.Broker, measured.In(keptUp.Unit)})
		}
	}
	if len(uploads.Rows) > 0 {
		tables = append(tables, uploads)
	}
	quiet, busy := r.Latency.Summary(alone, report.P99), r.Latency.Summary(beside, report.P99)
	if len(quiet.Rounds) == 0 || len(busy.Rounds) == 0 {
		return tables
	}
	added := busy.Median - quiet.Median
	return append(tables, report.Table{
		Title:  "Other consumers' p99",
		Header: []string{"Alone", "Beside one that catches up from the bucket", "Added", "Target"},
		Rows: [][]string{{
			quiet.In(report.P99.Unit), busy.In(report.P99.Unit), report.Number(added) + " " + report.P99.Unit,
			fmt.Sprintf("under %d ms, %s", latency.StallMillis, report.Verdict(added < latency.StallMillis)),
		}},
	})
}
