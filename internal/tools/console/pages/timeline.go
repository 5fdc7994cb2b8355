package pages

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/console/history"
)

const (
	// timelineHeight is that of the drawing's own coordinates, in which each value is one wide.
	timelineHeight = 100
	// timelineParts divide the time for the axis, and timelineStrips for the pointer. Both divide each of spans.
	timelineParts, timelineStrips = 5, 30
)

// spans are how many values a chart may show. It takes the first that covers the node's record.
var spans = []int{history.Points / 12, history.Points / 4, history.Points / 2, history.Points}

// timeline is the view of a chart of the last hour.
type timeline struct {
	Title             string
	Latest, Peak      string // empty if no value is known
	Top, Middle       string
	Times             []string
	Width             int
	Line, Area, Known string // paths; the last covers the times without a gap
	Gaps              bool
	Strips            []strip
	Notes             []string
}

// strip tells the pointer about some values.
type strip struct {
	X, Width int
	Text     string
}

func trafficTimeline(title string, s history.Series) timeline {
	crowded := fmt.Sprintf("Only the %s busiest topics are kept.", words.Number(history.MaxTopics))
	return newTimeline(title, s, perSecond, crowded)
}

func lagTimeline(s history.Series) timeline {
	crowded := fmt.Sprintf("Only the %s groups with most lag are kept.", words.Number(history.MaxGroups))
	return newTimeline("Lag", s, func(n float64) string { return words.Number(int64(n)) }, crowded)
}

func newTimeline(title string, s history.Series, spell func(float64) string, crowded string) timeline {
	t := timeline{Title: title, Width: history.Points}
	recorded := int(s.Until.Sub(s.Since)/s.Step) + 1
	if i := slices.IndexFunc(spans, func(span int) bool { return span > recorded }); i >= 0 {
		t.Width = spans[i]
		t.Notes = append(t.Notes, "This node has kept figures since "+clockTime(s.Since)+".")
	}
	values := s.Values[history.Points-t.Width:]
	peak := slices.Max(values)
	top := roundUp(peak)
	t.draw(values, top)
	if peak != history.Gap {
		t.Top, t.Middle, t.Peak, t.Latest = spell(top), spell(top/2), spell(peak), none
	}
	if latest := values[t.Width-1]; latest != history.Gap {
		t.Latest = spell(latest)
	}
	if s.Crowded {
		t.Notes = append(t.Notes, crowded)
	}
	for part := timelineParts; part > 0; part-- {
		ago := time.Duration(t.Width/timelineParts*part) * s.Step
		t.Times = append(t.Times, fmt.Sprintf("−%.0f min", ago.Minutes()))
	}
	width := t.Width / timelineStrips
	for x := 0; x < t.Width; x += width {
		text := "not known"
		if highest := slices.Max(values[x : x+width]); highest != history.Gap {
			text = spell(highest)
			if width > 1 {
				text = "up to " + text
			}
		}
		until := s.Until.Add(-time.Duration(t.Width-x-width) * s.Step)
		t.Strips = append(t.Strips, strip{x, width, clockTime(until) + ": " + text})
	}
	return t
}

func clockTime(t time.Time) string { return t.UTC().Format("15:04:05 UTC") }

// draw never joins two values across a gap. A value stands at the end of its step, and the first of a run fills it.
func (t *timeline) draw(values []float64, top float64) {
	var line, area, known strings.Builder
	for start := 0; start < len(values); {
		isGap := values[start] == history.Gap
		end := start + 1
		for end < len(values) && (values[end] == history.Gap) == isGap {
			end++
		}
		if isGap {
			t.Gaps = true
		} else {
			fmt.Fprintf(&known, "M%d 0H%dV%dH%dZ", start, end, timelineHeight, start)
			height := func(i int) float64 { return timelineHeight * (1 - values[i]/top) }
			run := fmt.Appendf(nil, "M%d %.1f", start, height(start))
			for i := start; i < end; i++ {
				run = fmt.Appendf(run, "L%d %.1f", i+1, height(i))
			}
			line.Write(run)
			fmt.Fprintf(&area, "%sV%dH%dZ", run, timelineHeight, start)
		}
		start = end
	}
	t.Line, t.Area, t.Known = line.String(), area.String(), known.String()
}

// roundUp returns the top of a scale whose middle is a round number too.
func roundUp(peak float64) float64 {
	const least = 2
	if peak <= least {
		return least
	}
	unit := math.Pow(10, math.Floor(math.Log10(peak)))
	return math.Ceil(peak/unit/2) * 2 * unit
}

// perSecond spells a rate. One that is negative is unknown.
func perSecond(rate float64) string {
	switch {
	case rate < 0:
		return none
	case rate < 10:
		return fmt.Sprintf("%.2g/s", rate)
	}
	return words.Number(int64(math.Round(rate))) + "/s"
}
