package client

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/magiconair/properties"

	"github.com/partita-log/partita/internal/base/lazy"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

const maxFileBytes = 1 << 20

// LoadFile reads a client's properties file. With Either for a dialect, the file's names and syntax decide.
// What a command cannot honour is left for Settings.Objection.
func LoadFile(path string, dialect Dialect) (Settings, error) {
	text, err := ReadSmallFile(path, maxFileBytes)
	if err == nil {
		text, err = io.ReadAll(config.Decoded(bytes.NewReader(text)))
	}
	if err != nil {
		return Settings{}, render.Invalid("cannot read the properties file %q: %w", path, err)
	}
	lines := lineEnd().Split(string(text), -1)
	if dialect == Either {
		dialect = dialectOf(path, lines)
	}
	entries, err := readEntries(lines, dialect)
	settings := Settings{Dialect: dialect, file: path}
	if err == nil {
		err = settings.apply(entries)
	}
	if err != nil {
		return Settings{}, render.Invalid("in %q, %w", path, err)
	}
	return settings, nil
}

// entry is a property as a file has it.
type entry struct {
	name, value string
	doubt       error // Java and librdkafka would read it differently
}

var (
	lineEnd = lazy.Regexp(`\r\n|\r|\n`)
	// assignment matches any line. It takes Java's separators in either dialect, as they have no other meaning.
	assignment = lazy.Regexp(`^([^\s=:]*)\s*[=:]?\s*(.*)$`)
)

// splitLine reads a line in which a backslash is a backslash. It is false for a blank line or a comment.
func splitLine(line string) (entry, bool) {
	line = strings.TrimSpace(line)
	parts := assignment().FindStringSubmatch(line)
	return entry{name: parts[1], value: parts[2]}, line != "" && line[0] != '#' && line[0] != '!'
}

// readEntries returns the properties in the file's order. The dialects differ only in lines with a backslash.
// In a file that could be either, such a line is read as the one client that knows its name would read it.
func readEntries(lines []string, dialect Dialect) (entries []entry, err error) {
	for i := 0; i < len(lines); i++ {
		e, isProperty := splitLine(lines[i])
		if !isProperty {
			continue
		}
		reader := dialect
		if reader == Either {
			reader = dialectOfName(e.name)
		}
		switch {
		case !strings.Contains(lines[i], `\`):
		case reader == Java || breaksOff(lines, i):
			first := i
			for continues(lines[i]) && i+1 < len(lines) {
				i++
			}
			e, err = unescape(lines[first : i+1])
			if err != nil {
				return nil, fmt.Errorf(`line %d has a backslash that Java cannot read; write each one as \\`, first+1)
			}
		case reader == Either:
			e.doubt = fmt.Errorf("its backslash is an escape to Java and a backslash to librdkafka, and %s", sayWhich)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// continues reports whether Java would join the next line to this one.
func continues(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

// breaksOff reports whether a line goes on in one that librdkafka could not take for a property.
func breaksOff(lines []string, i int) bool {
	if !continues(lines[i]) || i+1 == len(lines) {
		return false
	}
	next, isProperty := splitLine(lines[i+1])
	isName := propertyName().MatchString(next.name) || slices.Contains(undottedNames, next.name)
	return isProperty && (!isName || !strings.Contains(lines[i+1], "="))
}

// unescape reads the lines of one property with Java's syntax.
func unescape(lines []string) (e entry, err error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(strings.Join(lines, "\n") + "\n"))
	if err != nil {
		return e, err
	}
	for name, value := range parsed.Map() {
		e = entry{name: name, value: strings.TrimSpace(value)}
	}
	return e, nil
}
