package planfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/lazy"
	"github.com/partita-log/partita/internal/tools/plan"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// heading is what a header cell or a YAML key says: a field, and the unit of its bare numbers.
// One without a field is blank, or says why a plan has no use for it.
type heading struct {
	text  string
	field plan.Field
	unit  unit

	perPartition bool      // a retention size, as Kafka states it
	answers      [2]string // the values that yes and no stand for
	unused       string
	isSetting    bool // it is unused, though a topic of Kafka has it
}

// ambiguity is the error for a name that is understood, but in more ways than one.
type ambiguity struct{ name, choices string }

func (a ambiguity) Error() string {
	return fmt.Sprintf("%.60q is ambiguous; rename it to %s, or to notes to leave it out", a.name, a.choices)
}

const maxHeadingBytes = 200

var bracketed = lazy.Regexp(`(?s)^(.*)[(\[](.+)[)\]]$`)

// readHeading understands a name only if it can account for each of its words.
func readHeading(text string) (heading, error) {
	name, aside := text, ""
	if parts := bracketed().FindStringSubmatch(text); parts != nil {
		name, aside = strings.TrimSpace(parts[1]), parts[2]
	}
	h := heading{text: text}
	h.unused, h.isSetting = whyUnused(name)
	if text == "" || h.unused != "" {
		return h, nil
	}
	field, unknown := plan.Lookup(name)
	if unknown == nil && aside == "" && !strings.ContainsAny(name, "%/") {
		h.field = field
		return h, nil
	}
	if len(text) <= maxHeadingBytes {
		worded := h
		understood, err := worded.readWords()
		if understood && (err == nil || unknown != nil || aside != "s") { // "Group(s)" is not in seconds
			return worded, err
		}
	}
	switch {
	case unknown != nil && aside != "":
		return h, fmt.Errorf("%.60q: %w", text, unknown)
	case unknown != nil:
		return h, unknown
	case needsUnit(field) || field.Kind() == plan.Share:
		return h, fmt.Errorf("%.60q has no unit that %s can have; write it like %q", text, field.Name,
			name+" ("+exampleUnits[field.Kind()]+")")
	}
	h.field = field
	if field.Kind() == plan.Count && aside != "s" {
		h.unit.amount = aside // the numbers are then refused, rather than read at a wrong scale
	}
	return h, nil
}

// readWords takes the unit out of the heading, and looks up the words that are left.
func (h *heading) readWords() (understood bool, err error) {
	var words []string
	words, h.unit = takeUnit(splitWords(h.text))
	words = usualWords(words)
	kind := h.unit.kind()
	meaning, known := meanings()[phraseOf(words, kind)]
	if !known {
		meaning, known = meanings()[phraseOf(words, "")]
	}
	if !known && (kind == plan.Rate || kind == "") {
		meaning, known = trafficMeaning(words, h.unit)
	}
	switch name, variant, _ := strings.Cut(meaning, ":"); {
	case !known:
		return false, nil
	case strings.Contains(meaning, " or "):
		return true, ambiguity{h.text, meaning}
	default:
		h.field, err = plan.Lookup(name)
		// In bytes and with no other word, it is Kafka's retention.bytes or local.retention.bytes.
		asKafkaHas := name == "retention_size" && len(words) == 1 || name == "local_retention_size" && len(words) == 2
		h.perPartition = variant == "partition" || asKafkaHas && strings.EqualFold(h.unit.amount, "bytes")
		h.answers[0], h.answers[1], _ = strings.Cut(strings.TrimPrefix(variant, "partition"), "/")
	}
	if !h.unit.fits(h.field.Kind()) {
		return true, fmt.Errorf("%.60q has a unit that %s cannot have; correct the name or the unit",
			h.text, h.field.Name)
	}
	return true, err
}

var exampleUnits = map[plan.Kind]string{
	plan.Rate: "MB/s", plan.Size: "KB", plan.Time: "days", plan.Growth: "%/year", plan.Share: "%",
}

// examples shows the heading with units that it could have.
func (h heading) examples() string {
	with := func(unit string) string { return fmt.Sprintf("%.80q", h.text+" ("+unit+")") }
	switch kind := h.field.Kind(); {
	case kind != plan.Rate:
		return with(exampleUnits[kind])
	case h.unit.period != "":
		return with("GB") + " or " + with(records)
	}
	return with("MB/s") + " or " + with("records/s")
}

func needsUnit(field plan.Field) bool {
	return slices.Contains([]plan.Kind{plan.Rate, plan.Size, plan.Time}, field.Kind())
}

// value reads a cell under the heading.
func (h heading) value(cell, where string, notation units.Notation) plan.Value {
	if answer := slices.Index([]string{"yes", "no", "y", "n", "true", "false"}, plan.Fold(cell)); answer >= 0 &&
		h.answers[0] != "" {
		cell = h.answers[answer%2]
	}
	value := plan.Value{Text: h.unit.complete(cell), Notation: notation, Where: where, PerPartition: h.perPartition}
	if !h.isOwnName() {
		value.Name = h.text
	}
	return value
}

// isOwnName reports whether the heading says the field's name, so that a message about the field names it too.
func (h heading) isOwnName() bool {
	name := bracketed().ReplaceAllString(h.text, "$1")
	return plan.Fold(name) == plan.Fold(h.field.Name) || plan.Fold(name) == "name"
}

// column says how the heading was read.
func (h heading) column() plan.Column {
	c := plan.Column{Name: h.text, Meaning: h.unused, IsSetting: h.isSetting}
	if h.unused != "" {
		return c
	}
	c.Field, c.Meaning = &h.field.Name, glosses[h.field.Name]
	if h.perPartition {
		c.Meaning = "for each partition, as in Kafka"
	}
	if h.answers[0] != "" {
		c.Meaning = fmt.Sprintf("yes is %s, and no is %s", h.answers[0], h.answers[1])
	}
	if unit := h.unit.String(); unit != "" {
		c.Unit = &unit
	}
	return c
}

// glosses spell out the fields that a column's author may have meant otherwise.
var glosses = map[string]string{
	"throughput": "the peak", "mean_throughput": "the mean", "record_size": "the mean",
	"producer_rate": "what one partition takes", "consumer_rate": "what one consumer handles",
	"handler_time": "for one record", "retention_size": "for one copy of the whole topic",
	"replicas": "all copies, with the leader", "consumers": "in one group",
	"local_retention_size": "for one copy of the whole topic",
}
