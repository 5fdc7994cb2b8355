package rig

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/partita-log/partita/bench/internal/report"
)

const aboutShow = `Prints saved comparisons again, and with --out redraws their charts. Where several files
have the same row and broker, the last one counts, so a short run can update a long one.`

// output says where results go. Progress goes to standard error.
type output struct {
	json, markdown bool
	out            string
}

func (o *output) define(set *flag.FlagSet) {
	set.BoolVar(&o.json, "json", false, "print the results as JSON")
	set.BoolVar(&o.markdown, "markdown", false, "print the results as Markdown")
	set.StringVar(&o.out, "out", "", "also save JSON, Markdown and any charts in this `directory`")
}

// prepare finds a bad --out before the time is spent.
func (o *output) prepare() error {
	if o.out == "" {
		return nil
	}
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return fmt.Errorf("%w; give --out a directory that you can write to", err)
	}
	return nil
}

func (o *output) write(name, machine string, doc report.Document) error {
	encoded, err := json.MarshalIndent(doc, "", "  ")
	encoded = append(encoded, '\n')
	text, markdown := []string{machine + "\n"}, []string{machine + "\n"}
	for _, table := range doc.Tables() {
		text, markdown = append(text, table.Text()), append(markdown, table.Markdown())
	}
	switch {
	case o.json:
		text = []string{string(encoded)}
	case o.markdown:
		text = markdown
	}
	fmt.Print(strings.Join(text, "\n"))
	if o.out == "" {
		return err
	}
	files := map[string]string{name + ".json": string(encoded), name + ".md": strings.Join(markdown, "\n")}
	if r, compares := doc.(*report.Report); compares {
		for _, chart := range r.Charts() {
			ours, theirs := filepath.Base(chart.Broker), filepath.Base(chart.Baseline)
			files[fmt.Sprintf("%s-%s-vs-%s.svg", name, ours, theirs)] = chart.SVG
		}
	}
	for file, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(o.out, file), []byte(content), 0o644))
	}
	return err
}

// Record adds one round to a report, and shows it as progress.
func Record(r *report.Report, c report.Case, metric report.Metric, value float64) {
	fmt.Fprintf(os.Stderr, "  %-24s %-16s %8s %s\n", c.Row, c.Broker, report.Number(value), metric.Unit)
	r.Add(c, metric, value)
}

// Show is the command that prints saved reports.
func Show(_ context.Context, args []string) error {
	var o output
	set := newFlagSet("show", "[flags] FILE.json...", aboutShow)
	o.define(set)
	if err := parse(set, args); err != nil {
		return err
	}
	if set.NArg() == 0 {
		return errors.New("name a JSON file that --out or --json gave")
	}
	var all report.Report
	for _, file := range set.Args() {
		saved, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		var r report.Report
		if err := json.Unmarshal(saved, &r); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		if len(r.Results) == 0 {
			return fmt.Errorf("%s holds no comparison of brokers", file)
		}
		all.Merge(&r)
	}
	if err := o.prepare(); err != nil {
		return err
	}
	return o.write(strings.TrimSuffix(filepath.Base(set.Arg(0)), ".json"), all.Machine, all.Judge())
}
