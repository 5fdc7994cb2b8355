package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/tools/plan/units"
)

// Sheet is a plan's input as it was written: in flags, in a file or in a form.
type Sheet struct {
	Cluster Section
	// Defaults stand in for the fields that a topic or a group leaves out.
	Defaults Section
	Topics   []TopicSection
	// Columns says how a file's names were read, and goes into the plan as it is.
	Columns []Column
	// Flags makes messages name fields as flags.
	Flags bool
}

// Section maps the names in Fields to their values.
type Section map[string]Value

// Value is a field's text.
type Value struct {
	Text     string
	Notation units.Notation
	// Where is a file and line, such as plan.yaml:12. It is empty for a flag or a form.
	Where string
	// Flag marks a value that a flag gave, beside a file or not.
	Flag bool
	// Name is what a file called the field, if that was not its own name.
	Name string
	// PerPartition marks a retention size that is each partition's, as Kafka's retention.bytes is.
	PerPartition bool
}

// TopicSection describes a topic. Fields of a group in its own section describe its
// only group, or are the defaults of its Groups.
type TopicSection struct {
	Section
	Groups []Section
	Where  string
}

// Faults are the mistakes in an input. Each names its place and its remedy.
type Faults []error

func (f Faults) Error() string   { return errors.Join(f...).Error() }
func (f Faults) Unwrap() []error { return f }

const maxFaults = 20

// Add notes a mistake at a place, which may be empty. Repeats are dropped, and so is what nobody would read.
func (f *Faults) Add(where, format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if where != "" {
		err = fmt.Errorf("%s: %w", where, err)
	}
	switch {
	case len(*f) > maxFaults, slices.ContainsFunc(*f, func(other error) bool { return other.Error() == err.Error() }):
	case len(*f) == maxFaults:
		*f = append(*f, errors.New("there are more mistakes; correct these first"))
	default:
		*f = append(*f, err)
	}
}

// Err is nil if there is no mistake.
func (f Faults) Err() error {
	if len(f) == 0 {
		return nil
	}
	return f
}

// quoted shows a user's text in a message, or as much as is needed to find it.
func quoted(text string) string { return fmt.Sprintf("%.60q", text) }

// Over lays a section over its defaults. A consumer's speed can be stated in two ways, and the nearer one wins.
func (s Section) Over(defaults Section) Section {
	merged := Section{}
	maps.Copy(merged, defaults)
	if s.has("consumer_rate") {
		delete(merged, "handler_time")
		delete(merged, "concurrency")
	} else if s.has("handler_time") {
		delete(merged, "consumer_rate")
	}
	maps.Copy(merged, s)
	return merged
}

func (s Section) has(field string) bool {
	_, given := s[field]
	return given
}

// planner holds what the steps of one plan share.
type planner struct {
	flags       bool
	faults      Faults
	refusals    int // counts the repeats too, which faults drops
	assumptions []Assumption
	cluster     clusterInput
	bucket      bucketInput
}

// spell names a field as the user would write it.
func (p *planner) spell(field string) string {
	if p.flags {
		return "--" + Field{Name: field}.Flag()
	}
	return field
}

// assume notes a default that was used for a topic, or with no topic for the cluster.
func (p *planner) assume(topic, field, value string) {
	i := slices.IndexFunc(p.assumptions, func(a Assumption) bool { return a.Field == field && a.Value == value })
	if i < 0 {
		i = len(p.assumptions)
		p.assumptions = append(p.assumptions, Assumption{Field: field, Value: value, Topics: []string{}})
	}
	if topics := &p.assumptions[i].Topics; topic != "" && (len(*topics) == 0 || (*topics)[len(*topics)-1] != topic) {
		*topics = append(*topics, topic)
	}
}

// reader takes typed values from a section. It notes mistakes and goes on, so that one run reports them all.
type reader struct {
	*planner
	Section
	topic, where string
}

// refuse notes that a field's value is wrong, in words that continue a sentence about it.
func (r reader) refuse(field, format string, args ...any) {
	value, given := r.Section[field]
	name, where := r.spell(field), cmp.Or(value.Where, r.where)
	if value.Flag {
		name, where = "--"+Field{Name: field}.Flag(), ""
	}
	if given {
		name += " " + quoted(value.Text)
	}
	r.refusals++
	complaint := fmt.Sprintf(format, args...)
	if value.Name != "" {
		complaint += " (read from " + quoted(value.Name) + ")"
	}
	r.faults.Add(where, "%s %s", name, complaint)
}

type parser[T any] func(units.Notation, string) (T, error)

// get returns a field's value, or zero if it is absent or wrong.
func get[T any](r reader, field string, parse parser[T]) (value T) {
	if given, ok := r.Section[field]; ok {
		parsed, err := parse(given.Notation, given.Text)
		if err == nil {
			return parsed
		}
		r.refuse(field, "%v", err)
	}
	return value
}

// getOr is get with a default, which is echoed if it matters.
func getOr[T any](r reader, field string, parse parser[T], fallback string, matters bool) T {
	if r.has(field) {
		return get(r, field, parse)
	}
	if matters {
		r.assume(r.topic, field, fallback)
	}
	value, err := parse(units.DecimalPoint, fallback)
	if err != nil {
		panic(fmt.Sprintf("the default of %s, %q, %v", field, fallback, err))
	}
	return value
}

func count(least, most int) parser[int] {
	return func(n units.Notation, text string) (int, error) {
		value, err := n.Count(text, int64(least), int64(most))
		return int(value), err
	}
}

// oneOf reads one of the choices, or one of the other spellings that map to them.
func oneOf[T ~string](others map[string]T, choices ...T) parser[T] {
	return func(_ units.Notation, text string) (T, error) {
		names := make([]string, len(choices))
		for i, choice := range choices {
			names[i] = string(choice)
			if Fold(names[i]) == Fold(text) {
				return choice, nil
			}
		}
		if choice, known := others[Fold(text)]; known {
			return choice, nil
		}
		return "", fmt.Errorf("is not one of %s", strings.Join(names, "; "))
	}
}

func yesOrNo(n units.Notation, text string) (bool, error) {
	answer, err := oneOf(map[string]string{"true": "yes", "y": "yes", "1": "yes", "false": "no", "n": "no", "0": "no"},
		"yes", "no")(n, text)
	return answer == "yes", err
}

func label(_ units.Notation, text string) (string, error) {
	text = strings.TrimSpace(text)
	if text == "" || len(text) > math.MaxInt16 {
		return "", errors.New("must have from 1 to 32,767 characters")
	}
	return text, nil
}
