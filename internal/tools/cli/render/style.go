package render

import (
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/term"
)

// maxWidth keeps prose readable on a wide terminal.
const maxWidth = 110

// Style is how a Span looks on a terminal.
type Style int

// The styles.
const (
	Plain Style = iota
	Bold
	Faint
	Red
	Yellow
	Green
	Cyan
)

var styles = map[Style]lipgloss.Style{
	Bold:   lipgloss.NewStyle().Bold(true),
	Faint:  lipgloss.NewStyle().Faint(true),
	Red:    lipgloss.NewStyle().Foreground(lipgloss.Red).Bold(true),
	Yellow: lipgloss.NewStyle().Foreground(lipgloss.Yellow).Bold(true),
	Green:  lipgloss.NewStyle().Foreground(lipgloss.Green).Bold(true),
	Cyan:   lipgloss.NewStyle().Foreground(lipgloss.Cyan),
}

// Span is text in one style.
type Span struct {
	Style Style
	Text  string
}

// Of returns text in this style.
func (s Style) Of(text string) Span { return Span{s, text} }

// Width returns the columns that prose should fill, or 0 off a terminal, where lines stay whole for grep.
func (o *Output) Width() int {
	width, _, err := term.GetSize(o.Stdout.Fd())
	if err != nil {
		return 0
	}
	return min(width, maxWidth)
}

// Styled adds indented text. If width is above the indent, it is wrapped to that.
func (p *Page) Styled(indent, width int, spans ...Span) {
	var text strings.Builder
	for _, span := range spans {
		if style, ok := styles[span.Style]; ok && p.terminal {
			text.WriteString(style.Render(Safe(span.Text)))
		} else {
			text.WriteString(Safe(span.Text))
		}
	}
	wrapped := text.String()
	if width > indent {
		wrapped = lipgloss.Wrap(wrapped, width-indent, "")
	}
	for line := range strings.SplitSeq(wrapped, "\n") {
		p.text.WriteString(strings.Repeat(" ", indent) + line + "\n")
	}
}

// Height returns the number of lines so far.
func (p *Page) Height() int { return strings.Count(p.text.String(), "\n") }
