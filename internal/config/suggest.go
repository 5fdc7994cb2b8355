package config

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// suggest returns advice for a name that is not in the table: the nearest one, if any is near.
func (t table) suggest(name string) string {
	if row := t.nearest(strings.ToLower(name), max(2, len(name)/3)); row != nil {
		return didYouMean(row.name)
	}
	return seeTheManual
}

const seeTheManual = "docs/reference/settings.md lists them all"

func didYouMean(name string) string { return "did you mean " + name + "?" }

// nearest returns the row whose name takes the fewest edits to reach, or nil if all take more than maxEdits.
func (t table) nearest(name string, maxEdits int) *setting {
	var found *setting
	best := maxEdits + 1
	for _, row := range t.sorted {
		if gap := len(name) - len(row.name); gap >= best || -gap >= best {
			continue // also spares a long name the quadratic work
		}
		if distance := levenshtein.ComputeDistance(name, row.name); distance < best {
			found, best = row, distance
		}
	}
	return found
}

// resembled returns the broker setting that an unknown name was probably meant for, or "" if it is like
// none that matters. This tells a mistake, which stops start-up, from a leftover of some other program.
func resembled(unknown string) string {
	name := strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(coreOf(unknown)))
	name = strings.TrimPrefix(strings.TrimPrefix(name, "kafka."), "cfg.")
	name = strings.TrimPrefix(name, "partita.")
	if row := topicTable.byName[name]; row != nil && row.hasEffect() && len(row.synonyms) > 0 {
		return row.synonyms[0].name
	}
	whole := strings.ToLower(unknown)
	if row := cmp.Or(brokerTable.nearest(name, 2), brokerTable.nearest(whole, 2), sameSubject(name)); row != nil {
		return nameIfItMatters(row)
	}
	for _, row := range listenerRows() {
		if strings.HasPrefix(name, "listener") && strings.HasSuffix(name, "."+row.name) {
			return listenerPrefix + "NAME." + row.name
		}
	}
	return nameIfItMatters(brokerTable.nearest(name, min(len(name)/4, 5)))
}

var nameCharacters = regexp.MustCompile(`[\w.-]+`)

// coreOf returns the longest part of a text that could be a name. Text that was pasted
// from a page may have spaces or an equals sign around it that are not ASCII's.
func coreOf(text string) (core string) {
	for _, part := range nameCharacters.FindAllString(text, -1) {
		if len(part) > len(core) {
			core = part
		}
	}
	return core
}

func nameIfItMatters(row *setting) string {
	if row == nil || !row.matters() {
		return ""
	}
	return row.name
}

// sameSubject finds the setting behind log.retention.days or enable.acl, which are many edits away from it.
func sameSubject(name string) *setting {
	wanted := subjectOf(name)
	var alike table
	for _, row := range brokerTable.sorted {
		if slices.Equal(subjectOf(row.name), wanted) {
			alike.sorted = append(alike.sorted, row)
		}
	}
	return alike.nearest(name, math.MaxInt16)
}

// fillers only give a unit, or say what kind of setting it is.
var fillers = strings.Fields("ms seconds secs minutes mins hours days bytes mb gb enable enabled default class name")

// subjectOf returns the words of a name, sorted and singular, without the fillers.
func subjectOf(name string) []string {
	var words []string
	for word := range strings.SplitSeq(name, ".") {
		if !slices.Contains(fillers, word) {
			words = append(words, strings.TrimSuffix(word, "s"))
		}
	}
	slices.Sort(words)
	return words
}
