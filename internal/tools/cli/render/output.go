// Package render writes what commands have to say: tables, sentences and JSON, and their exit statuses.
// Everything passes through Safe on the way, because names come from the cluster.
package render

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"charm.land/lipgloss/v2"
	"charm.land/lipgloss/v2/table"
	"github.com/charmbracelet/x/term"
)

// Output is where a command's results and remarks go.
type Output struct {
	Stdout *os.File
	Stderr io.Writer
	JSON   bool
}

// IsTerminal reports whether a person, rather than a file or a program, is at the other end.
func IsTerminal(file *os.File) bool { return term.IsTerminal(file.Fd()) }

// Note writes a remark or an error to standard error.
func (o *Output) Note(format string, args ...any) {
	fmt.Fprintln(o.Stderr, "partita:", Safe(fmt.Sprintf(format, args...)))
}

// Report writes a command's result: value under --json, and otherwise the page that text fills.
func Report[T any](o *Output, value T, text func(*Page)) error {
	if o.JSON {
		_, err := o.Stdout.Write(AppendJSON(nil, value))
		return WriteFailure(err)
	}
	page := Page{terminal: IsTerminal(o.Stdout)}
	text(&page)
	_, err := lipgloss.Fprint(o.Stdout, page.text.String())
	return WriteFailure(err)
}

// WriteFailure words an error from writing to standard output. It is nil for nil.
func WriteFailure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write the output: %w", Cause(err))
}

// Page collects the text form of a result.
type Page struct {
	terminal bool
	text     strings.Builder
}

// Line adds a line of text.
func (p *Page) Line(format string, args ...any) {
	p.text.WriteString(Safe(fmt.Sprintf(format, args...)) + "\n")
}

// Table adds a table, set off from what came before. Off a terminal it is plain
// columns with no empty cell, for awk and grep. A table without rows is left out.
func (p *Page) Table(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	if p.text.Len() > 0 {
		p.text.WriteString("\n")
	}
	cells := make([][]string, len(rows))
	for i, row := range rows {
		for _, cell := range row {
			cells[i] = append(cells[i], cmp.Or(Safe(cell), None))
		}
	}
	if p.terminal {
		p.styledTable(header, cells)
		return
	}
	columns := tabwriter.NewWriter(&p.text, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, cells...) {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // a strings.Builder never fails
}

func (p *Page) styledTable(header []string, rows [][]string) {
	cell := lipgloss.NewStyle().PaddingRight(2)
	styled := table.New().Headers(header...).Rows(rows...).
		BorderTop(false).BorderBottom(false).BorderLeft(false).BorderRight(false).BorderColumn(false).
		BorderStyle(lipgloss.NewStyle().Faint(true)).
		StyleFunc(func(row, _ int) lipgloss.Style { return cell.Bold(row == table.HeaderRow) })
	p.text.WriteString(styled.Render() + "\n")
}
