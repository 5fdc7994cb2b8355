package pages

import (
	"math"
	"strconv"
)

// The types in this file are the views of templates/shared/parts.html.

const pageRows = 50

// pager says which rows of a list are shown, and links to the others.
type pager struct {
	From, To, Total int // From counts from 1
	Previous, Next  string
}

// paginate returns the page of a list that a parameter of the visit asks for, or the nearest.
func paginate[T any](v *visit, parameter string, all []T) ([]T, pager) {
	last := max((len(all)+pageRows-1)/pageRows, 1)
	asked, _ := strconv.Atoi(v.FormValue(parameter)) // anything else is the first
	number := min(max(asked, 1), last)
	p := pager{From: (number-1)*pageRows + 1, To: min(number*pageRows, len(all)), Total: len(all)}
	link := func(number int) string {
		query := v.URL.Query()
		query.Set(parameter, strconv.Itoa(number))
		return "?" + query.Encode() + "#" + parameter
	}
	if number > 1 {
		p.Previous = link(number - 1)
	}
	if number < last {
		p.Next = link(number + 1)
	}
	return all[p.From-1 : p.To], p
}

// tone is a CSS class that says how a figure stands.
type tone string

const (
	plain tone = ""
	good  tone = "good"
	warn  tone = "warn"
	bad   tone = "bad"
	faint tone = "faint"
)

// bar is a figure and its length among others.
type bar struct {
	Label, Text string
	Percent     float64
	Tone        tone
}

func newBar[N ~int | ~int64 | ~float64](text string, value, most N) bar {
	b := bar{Text: text}
	if value > 0 && most > 0 {
		b.Percent = min(math.Ceil(float64(value)/float64(most)*1000)/10, 100)
	}
	return b
}

// Rest is the room above a bar that stands upright.
func (b bar) Rest() float64 { return math.Round((100-b.Percent)*10) / 10 }

// chart is upright bars.
type chart struct {
	Title, Axis string
	Bars        []bar
}
