// Package planning is the ends of `partita plan`: it drafts a plan file from a running cluster, which it only
// reads, and writes a plan for people. Package plan does the arithmetic between them.
package planning

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/plan"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

const (
	width      = 100
	labelWidth = 14
)

// View is one page about a plan.
type View struct {
	Page *render.Page
	Plan plan.Plan
	// Explain adds the arithmetic.
	Explain bool
	// Flags names the assumed fields as flags.
	Flags bool
}

// wrapped writes text after a prefix, and indents further lines as far.
func (v View) wrapped(prefix, text string) { v.flowed(prefix, strings.Fields(text)) }

func (v View) flowed(prefix string, items []string) {
	line, fresh := prefix, true
	for _, word := range items {
		if !fresh && utf8.RuneCountInString(line)+1+utf8.RuneCountInString(word) > width {
			v.Page.Line("%s", line)
			line, fresh = strings.Repeat(" ", len(prefix)), true
		}
		if !fresh {
			line += " "
		}
		line, fresh = line+word, false
	}
	v.Page.Line("%s", line)
}

func (v View) fact(label, format string, args ...any) {
	v.wrapped(fmt.Sprintf("  %-*s", labelWidth-2, label), fmt.Sprintf(format, args...))
}

func (v View) heading(format string, args ...any) {
	v.Page.Line("")
	v.Page.Line(format, args...)
}

// remark is a message, and the topics of which it is true.
type remark struct {
	message string
	topics  []string
}

// remarks writes each message once, however many topics it is about.
func (v View) remarks(title string, topics []plan.Topic, of func(plan.Remarks) []plan.Remark) {
	var all []*remark
	byMessage := map[string]*remark{}
	for _, t := range topics {
		for _, r := range of(t.Remarks) {
			if byMessage[r.Message] == nil {
				byMessage[r.Message] = &remark{message: r.Message}
				all = append(all, byMessage[r.Message])
			}
			byMessage[r.Message].topics = append(byMessage[r.Message].topics, t.Name)
		}
	}
	for _, r := range of(v.Plan.Cluster.Remarks) {
		all = append(all, &remark{message: r.Message})
	}
	if len(all) > 0 {
		v.heading("%s", title)
	}
	for _, r := range all {
		if len(topics) > 1 && len(r.topics) > 0 {
			r.message = words.Some(r.topics, 4) + ": " + r.message
		}
		v.wrapped("  - ", r.message)
	}
}

// close ends a page with what holds for one topic and for many alike.
func (v View) close(topics []plan.Topic) {
	v.remarks("Infeasible", topics, func(r plan.Remarks) []plan.Remark { return r.Problems })
	v.remarks("Warnings", topics, func(r plan.Remarks) []plan.Remark { return r.Warnings })
	v.columns()
	v.assumptions(topics)
	if !v.Explain {
		return
	}
	for _, t := range topics {
		v.arithmetic(t.Name, t.Explanation)
	}
	v.arithmetic("the brokers", v.Plan.Cluster.Explanation)
}

func (v View) arithmetic(subject string, steps []string) {
	v.heading("Arithmetic for %s", subject)
	for _, step := range steps {
		v.wrapped("  - ", step)
	}
}

// columns says how the file's names were read.
func (v View) columns() {
	if len(v.Plan.Columns) > 0 {
		v.heading("Read as")
	}
	for _, c := range v.Plan.Columns {
		reading := "not used"
		if c.Field != nil {
			reading = *c.Field
		}
		if c.Unit != nil {
			reading += strings.Replace(" in "+*c.Unit, " in /", " per ", 1) // a period alone
		}
		if c.Meaning != "" {
			reading += " (" + c.Meaning + ")"
		}
		v.wrapped("  ", fmt.Sprintf("%q: %s", c.Name, reading))
	}
}

func (v View) assumptions(topics []plan.Topic) {
	shown := map[string]bool{}
	for _, t := range topics {
		shown[t.Name] = true
	}
	var items []string
	for _, a := range v.Plan.Assumptions {
		var affected []string
		for _, name := range a.Topics {
			if shown[name] {
				affected = append(affected, name)
			}
		}
		item := a.Field + ": " + a.Value
		if v.Flags {
			item = "--" + plan.Field{Name: a.Field}.Flag() + " " + a.Value
		}
		switch {
		case len(a.Topics) == 0 || len(affected) == len(topics):
			items = append(items, item+",")
		case len(affected) == 1:
			items = append(items, item+" ("+affected[0]+"),")
		case len(affected) > 1:
			items = append(items, item+" ("+words.Count(len(affected), "topic")+"),")
		}
	}
	if len(items) > 0 {
		items[len(items)-1] = strings.TrimSuffix(items[len(items)-1], ",")
		v.heading("Assumed")
		v.flowed("  ", items)
	}
}

// Commands writes a shell script that creates and resizes the topics. A copy, and a resize
// that cannot keep the order of keys by itself, are commented out, for a person to decide.
func (v View) Commands(topics []plan.Topic) {
	written := make(map[string]bool) // joined topics share a command
	for _, t := range topics {
		switch {
		case t.Command == nil || written[*t.Command]:
		case t.Resize != nil && t.Resize.Copies:
			v.Page.Line("# This makes a new topic, to which the clients of %s must then move:", t.Name)
			v.Page.Line("# %s", *t.Command)
		case t.Resize != nil && len(t.Resize.StreamsGroups) > 0 && v.Plan.Cluster.Target == plan.Partita:
			v.Page.Line("# This needs the Streams application that reads %s to be drained and stopped:", t.Name)
			v.Page.Line("# %s", *t.Command)
		case t.Resize != nil && t.Keys == plan.Ordered && !t.Resize.OrderKept:
			v.Page.Line("# This moves %s of the keys without keeping their order:", units.Percent(t.Resize.KeysMoved))
			v.Page.Line("# %s", *t.Command)
		default:
			v.Page.Line("%s", *t.Command)
			written[*t.Command] = true
		}
	}
}

// optional writes a figure that may not be known.
func optional[T any](value *T, spell func(T) string) string {
	if value == nil {
		return render.None
	}
	return spell(*value)
}
