package planfile

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/lazy"
	"github.com/partita-log/partita/internal/tools/plan"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// row is a line of the file that is not blank, with its cells trimmed.
type row struct {
	line  int
	cells []string
	err   error
}

type csvReader struct {
	name     string
	faults   plan.Faults
	columns  []heading
	notation units.Notation
	sheet    plan.Sheet
	// indexes finds a topic of the sheet by its name, and spellings its name by its letters and digits.
	indexes   map[string]int
	spellings map[string]string
}

func readCSV(name, text string) (plan.Sheet, error) {
	r := &csvReader{name: name, indexes: map[string]int{}, spellings: map[string]string{}}
	rows, separator := findTable(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
	if rows == nil {
		r.faults.Add(name, "no row names the columns; start with one such as topic,throughput,consumer_rate")
		return plan.Sheet{}, r.faults
	}
	header := rows[0]
	r.readHeader(header)
	r.checkUnits(header, rows[1:])
	if len(r.faults) > 0 {
		return plan.Sheet{}, r.faults
	}
	rows = slices.DeleteFunc(rows[1:], func(row row) bool { return slices.Equal(row.cells, header.cells) })
	r.notation = r.notationOf(rows, separator)
	for _, row := range rows {
		r.readRow(row, len(header.cells))
	}
	if len(rows) == 0 {
		r.faults.Add(place(name, header.line), "there are no topics below the header; add a row for each")
	}
	return r.sheet, r.faults.Err()
}

// findTable returns the rows from the header on.
// The header is the row, under any separator, that names the most fields.
func findTable(text string) (table []row, separator rune) {
	most := 0
	for _, candidate := range ",;\t|" {
		rows := splitRows(text, candidate)
		for i, row := range rows[:min(len(rows), 100)] {
			known := 0
			for _, cell := range row.cells[:min(len(row.cells), 200)] {
				_, err := readHeading(cell)
				if _, isAmbiguous := errors.AsType[ambiguity](err); isAmbiguous || err == nil && cell != "" {
					known++
				}
			}
			if known > most {
				table = rows[i:]
				separator = candidate
				most = known
			}
		}
	}
	return table, separator
}

// spaceAtQuote matches padding between a closing quote and the end of its cell, which the library refuses.
var spaceAtQuote = lazy.Regexp(`(?m)" +([,;\t|]|$)`)

func splitRows(text string, separator rune) (rows []row) {
	reader := csv.NewReader(strings.NewReader(spaceAtQuote().ReplaceAllString(text, `"$1`)))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = separator != '\t'
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows
		} else if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			rows = append(rows, row{line: parse.StartLine, err: parse.Err})
			continue
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) &&
			!strings.HasPrefix(cells[0], "# ") {
			line, _ := reader.FieldPos(0)
			rows = append(rows, row{line: line, cells: cells})
		}
	}
}

func (r *csvReader) readHeader(header row) {
	where := place(r.name, header.line)
	seen := map[string]string{}
	for _, cell := range header.cells {
		c, err := readHeading(cell)
		switch {
		case err != nil:
			r.faults.Add(where, "column %w", err)
		case c.field.Scope == plan.OfCluster:
			r.faults.Add(where, "column %s describes the cluster and not a topic; remove it, and give --%s",
				c.field.Name, c.field.Flag())
		case c.field.Name != "" && seen[c.field.Name] != "":
			r.faults.Add(where, "two columns give %s, %.60q and %.60q; keep one, and rename the other to notes",
				c.field.Name, seen[c.field.Name], cell)
		case cell != "":
			seen[c.field.Name] = cell
			r.sheet.Columns = append(r.sheet.Columns, c.column())
		}
		r.columns = append(r.columns, c)
	}
	if seen["topic"] == "" && len(r.faults) == 0 {
		r.faults.Add(where, "no column is named topic; add one with the topics' names")
	}
}

// checkUnits refuses once, and not in every row, a column in people's words whose unit is written nowhere.
func (r *csvReader) checkUnits(header row, rows []row) {
	for i, c := range r.columns {
		if !needsUnit(c.field) || c.unit.amount != "" || c.text == c.field.Name {
			continue
		}
		hasUnit := map[bool]bool{}
		for _, row := range rows {
			if i >= len(row.cells) {
				continue
			}
			if unit, isNumber := units.UnitOf(row.cells[i]); isNumber {
				hasUnit[unit != ""] = true
			}
		}
		if hasUnit[false] && !hasUnit[true] {
			r.faults.Add(place(r.name, header.line),
				"column %.60q is ambiguous, because its numbers have no unit; add it to the header, as in %s",
				c.text, c.examples())
		}
	}
}

// notationOf decides what 1,500 means from the file's other numbers.
// Without any, only a file with commas between its cells tells.
func (r *csvReader) notationOf(rows []row, separator rune) units.Notation {
	seen := map[units.Notation]bool{}
	for _, row := range rows {
		for i, cell := range row.cells[:min(len(row.cells), len(r.columns))] {
			if name := r.columns[i].field.Name; name != "" && name != "topic" && name != "group" && name != "join" {
				seen[units.NotationOf(cell)] = true
			}
		}
	}
	switch point, comma := seen[units.DecimalPoint], seen[units.DecimalComma]; {
	case comma && !point:
		return units.DecimalComma
	case !comma && (point || separator == ','):
		return units.DecimalPoint
	}
	return units.Unknown
}

func (r *csvReader) readRow(row row, width int) {
	where := place(r.name, row.line)
	if row.err != nil {
		r.faults.Add(where, "%w; put quotes around the whole cell, and double those inside it", row.err)
		return
	}
	topic, group := plan.Section{}, plan.Section{}
	for i, cell := range row.cells {
		switch {
		case cell == "" || cell == "-" || strings.EqualFold(cell, "n/a") || i < width && r.columns[i].unused != "":
		case i >= width || r.columns[i].field.Name == "":
			r.faults.Add(where,
				"%.60q is in a column without a name; name the column, or if a comma split a value, "+
					"put quotes around it", cell)
			return
		default:
			c, section := r.columns[i], topic
			if c.field.Scope == plan.OfGroup {
				section = group
			}
			section[c.field.Name] = c.value(cell, where, r.notation)
		}
	}
	if len(topic)+len(group) > 0 {
		r.add(topic, group, where)
	}
}

// add takes a row as a new topic, or as one more group of a topic that an earlier row has described.
func (r *csvReader) add(topic, group plan.Section, where string) {
	name := topic["topic"].Text
	_, hasGroup := group["group"]
	i, seen := r.indexes[name]
	similar := r.spellings[plan.Fold(name)]
	switch {
	case name == "" && hasGroup && len(topic) == 0 && len(r.sheet.Topics) > 0: // as merged cells are saved
		i = len(r.sheet.Topics) - 1
	case slices.Contains([]string{"total", "totals", "sum", "subtotal", "grandtotal"}, plan.Fold(name)):
		r.faults.Add(where,
			"the row %.60q looks like a sum and not a topic; remove it, or describe a topic of that name in YAML", name)
		return
	case !seen && similar != "" && (len(topic) == 1 || strings.EqualFold(name, similar)):
		r.faults.Add(where,
			"topic %.60q is nearly the %.60q above, but Kafka takes them for two; "+
				"spell them alike, or describe both in YAML", name, similar)
		return
	case name == "" || !seen || !hasGroup:
		r.spellings[plan.Fold(name)] = name
		i, r.indexes[name] = len(r.sheet.Topics), len(r.sheet.Topics)
		r.sheet.Topics = append(r.sheet.Topics, plan.TopicSection{Section: plan.Section{}, Where: where})
	}
	into := &r.sheet.Topics[i]
	for _, field := range plan.Fields {
		value, given := topic[field.Name]
		switch earlier, repeated := into.Section[field.Name]; {
		case given && !repeated:
			into.Section[field.Name] = value
		case given && !strings.EqualFold(earlier.Text, value.Text):
			r.faults.Add(where,
				"%s %.60q differs from the %.60q at %s; the rows of one topic must agree, or leave it blank",
				field.Name, value.Text, earlier.Text, earlier.Where)
		}
	}
	if len(group) > 0 {
		into.Groups = append(into.Groups, group)
	}
}
