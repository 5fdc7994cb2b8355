package soak

import (
	"errors"
	"fmt"

	"github.com/partita-log/partita/bench/internal/report"
)

const (
	quarters = 4
	// tolerance is the share by which a gauge may rise, on top of its slack.
	tolerance = 0.05
)

type sample struct {
	Seconds     float64 `json:"seconds"`
	CPUSeconds  float64 `json:"cpu_seconds"`
	ResidentMiB float64 `json:"resident_mib"`
	Descriptors float64 `json:"descriptors"`
	DiskMiB     float64 `json:"disk_mib"`
}

// gauge is something that must stay flat.
type gauge struct {
	name, unit string
	slack      float64
	read       func(sample) float64
}

var gauges = []gauge{
	{"Resident memory", "MiB", 2, func(s sample) float64 { return s.ResidentMiB }},
	{"Descriptors", "open", 3, func(s sample) float64 { return s.Descriptors }},
	{"Disk use", "MiB", 4, func(s sample) float64 { return s.DiskMiB }},
}

// byQuarter needs a sample for each.
func (g gauge) byQuarter(samples []sample) (all [quarters]report.Summary) {
	for i := range all {
		var values []float64
		for _, s := range samples[i*len(samples)/quarters : (i+1)*len(samples)/quarters] {
			values = append(values, g.read(s))
		}
		all[i] = report.Summarise(values)
	}
	return all
}

// check compares medians, since every gauge is a saw-tooth. The first quarter is for filling up.
func (g gauge) check(samples []sample) error {
	all := g.byQuarter(samples)
	if early, late := all[1].Median, all[quarters-1].Median; late > early*(1+tolerance)+g.slack {
		return fmt.Errorf("%s rose from %s to %s %s", g.name, report.Number(early), report.Number(late), g.unit)
	}
	return nil
}

type outcome struct {
	Machine string   `json:"machine"`
	Records int      `json:"records"`
	Visits  int      `json:"short_connections"`
	Guests  int      `json:"group_joins"`
	Samples []sample `json:"samples"`
}

func (o *outcome) judge() (err error) {
	if len(o.Samples) < quarters {
		return fmt.Errorf("%d samples are too few to judge", len(o.Samples))
	}
	for _, g := range gauges {
		err = errors.Join(err, g.check(o.Samples))
	}
	return err
}

// Tables has each gauge's median and range in each quarter.
func (o *outcome) Tables() []report.Table {
	if len(o.Samples) < quarters {
		return nil
	}
	first, last := o.Samples[0], o.Samples[len(o.Samples)-1]
	t := report.Table{
		Title: fmt.Sprintf("%.0f s, %d records, %d short connections and %d joins, on %.1f %% of a core",
			last.Seconds, o.Records, o.Visits, o.Guests, 100*(last.CPUSeconds-first.CPUSeconds)/last.Seconds),
		Header: []string{"", "First quarter", "Second", "Third", "Last", "Flat"},
	}
	for _, g := range gauges {
		row := []string{g.name}
		for _, quarter := range g.byQuarter(o.Samples) {
			row = append(row, quarter.In(g.unit))
		}
		t.Rows = append(t.Rows, append(row, report.Verdict(g.check(o.Samples) == nil)))
	}
	return []report.Table{t}
}
