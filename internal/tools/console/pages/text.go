package pages

import (
	"fmt"
	"html/template"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/narrate"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

const (
	unknown      = -1
	none         = "–"
	maxNameRunes = 200
)

var noticeTones = map[narrate.Tone]string{narrate.Fact: "fact", narrate.Breach: "bad"}

// functions are those of the templates, which pass whole numbers of many types. A negative one is unknown.
func functions() template.FuncMap {
	whole := func(spell func(int64) string) func(reflect.Value) string {
		return func(n reflect.Value) string {
			n = reflect.Indirect(n)
			if !n.IsValid() || n.Int() < 0 {
				return none
			}
			return spell(n.Int())
		}
	}
	return template.FuncMap{
		"number":  whole(words.Number),
		"size":    whole(func(n int64) string { return units.Bytes(n).String() }),
		"count":   func(n reflect.Value, noun string) string { return words.Count(reflect.Indirect(n).Int(), noun) },
		"percent": units.Percent,
		"ranges":  ranges[kafka.Partition],
		"name":    name,
		"prose":   func(text string) string { return visible(text, "") },
		"time":    func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"stamp": func(t kafka.Timestamp) string {
			return time.UnixMilli(int64(t)).UTC().Format("2006-01-02 15:04:05.000")
		},
		"split":     strings.Split,
		"odd":       func(n int) bool { return n%2 == 1 },
		"tone":      func(t narrate.Tone) string { return noticeTones[t] },
		"step":      narrate.Step,
		"condition": narrate.Condition,
		"list":      func(items ...string) []string { return items },
	}
}

// name makes a client's text fit to show. The templates escape markup; this bounds it and reveals what is invisible.
func name(text string) string {
	if short := fmt.Sprintf("%.*s", maxNameRunes, text); len(short) < len(text) {
		text = short + "…"
	}
	return visible(text, "")
}

// visible spells out each character that prints nothing or turns the text around, but for those in kept.
func visible(text, kept string) string {
	var out strings.Builder
	for _, r := range strings.ToValidUTF8(text, "\uFFFD") {
		if unicode.IsPrint(r) || strings.ContainsRune(kept, r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// ranges writes a set of partitions, or the start of one that is too scattered to read.
func ranges[P ~int32](partitions []P) string {
	numbers := make([]int32, len(partitions))
	for i, p := range partitions {
		numbers[i] = int32(p)
	}
	const most = 24
	runs := strings.Split(strings.ReplaceAll(words.Ranges(numbers), "-", "–"), ",")
	if len(runs) > most {
		runs = append(runs[:most], "…")
	}
	return strings.Join(runs, ", ")
}
