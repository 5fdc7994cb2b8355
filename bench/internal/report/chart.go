package report

import (
	"fmt"
	"html"
	"strings"
	"unicode/utf8"
)

// Sizes in pixels.
const (
	margin      = 16
	chartTop    = 70
	lineHeight  = 42
	barHeight   = 14
	barsWidth   = 300
	valueWidth  = 110
	ratioWidth  = 190
	letterWidth = 7 // generous, since the reader's font is unknown
)

// A chart brings its own background, so it stays legible where the page's theme is not the system's.
const chartStyle = `<style>
text{font:13px system-ui,sans-serif;fill:#1f2328}.strong{font-weight:600}.note{font-size:12px;fill:#59636e}
.page{fill:#fff}.ours{fill:#0969da}.theirs{fill:#afb8c1}.range{stroke:#1f2328}.missed{fill:#cf222e}
@media (prefers-color-scheme:dark){
text{fill:#f0f6fc}.note{fill:#9198a1}.page{fill:#0d1117}.ours{fill:#4493f8}
.theirs{fill:#59636e}.range{stroke:#f0f6fc}.missed{fill:#ff7b72}}
</style>
`

// Chart is an SVG image.
type Chart struct {
	// Broker and Baseline are the two sides.
	Broker, Baseline string
	SVG              string
}

// Charts draws the main metric of each pair of brokers. Rows differ a thousandfold, so each has a scale of its own.
func (r *Report) Charts() []Chart {
	var charts []Chart
	for _, c := range r.contests() {
		charts = append(charts, Chart{c.broker, c.baseline, r.draw(c)})
	}
	return charts
}

type canvas struct{ strings.Builder }

func (c *canvas) text(x, y int, class, text string) {
	fmt.Fprintf(c, `<text x="%d" y="%d" class="%s">%s</text>`+"\n", x, y, class, html.EscapeString(text))
}

func (c *canvas) box(x, y, width int, class string) {
	fmt.Fprintf(c, `<rect x="%d" y="%d" width="%d" height="%d" rx="2" class="%s"/>`+"\n", x, y, width, barHeight, class)
}

// bar draws a median and its range, where full is the value that takes all the room.
func (c *canvas) bar(x, y int, class string, s Summary, full float64, unit string) {
	width := func(value float64) int { return max(1, int(value/full*barsWidth)) }
	c.box(x, y, width(s.Median), class)
	fmt.Fprintf(c, `<path d="M%d %dH%d" class="range"/>`+"\n", x+width(s.Min), y+barHeight/2, x+width(s.Max))
	c.text(x+width(s.Max)+6, y+barHeight-2, "note", Number(s.Median)+" "+unit)
}

func textWidth(text string) int { return letterWidth * utf8.RuneCountInString(text) }

func (r *Report) draw(pair contest) string {
	barsAt := 0
	for _, line := range pair.lines {
		barsAt = max(barsAt, 2*margin+textWidth(r.goalLabel(line[0].Goal)))
	}
	ratioAt := barsAt + barsWidth + valueWidth
	width, height := ratioAt+ratioWidth, chartTop+len(pair.lines)*lineHeight+margin/2
	var c canvas
	fmt.Fprintf(&c,
		`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">`+
			"\n", width, height)
	fmt.Fprintf(&c, "<title>%s</title>\n%s"+`<rect width="%d" height="%d" rx="6" class="page"/>`+"\n",
		html.EscapeString(pair.title()), chartStyle, width, height)
	secondAt := 4*margin + textWidth(pair.broker)
	c.box(margin, margin, barHeight, "ours")
	c.text(margin+20, margin+12, "strong", pair.broker)
	c.box(secondAt, margin, barHeight, "theirs")
	c.text(secondAt+20, margin+12, "strong", pair.baseline)
	c.text(margin, margin+34, "note",
		"Bars are medians, and lines the range of the rounds. Each row has its own scale.")
	c.text(ratioAt, margin+34, "note", "Times better")
	for i, line := range pair.lines {
		main, y := line[0], chartTop+i*lineHeight
		full := max(main.ours.Max, main.theirs.Max)
		c.text(margin, y+19, "label", r.goalLabel(main.Goal))
		c.bar(barsAt, y, "ours", main.ours, full, main.Metric.Unit)
		c.bar(barsAt, y+barHeight+2, "theirs", main.theirs, full, main.Metric.Unit)
		c.text(ratioAt, y+19, "strong", Number(main.Better)+"×")
		if main.Target > 0 {
			c.text(ratioAt+56, y+19, "note "+main.Verdict, fmt.Sprintf("target %g×, %s", main.Target, main.Verdict))
		}
	}
	return c.String() + "</svg>\n"
}
