package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/partita-log/partita/internal/base/lazy"
)

// Sources are the places that start-up settings come from. Flags beat PARTITA_
// variables, then come KAFKA_ variables, and last the file. The zero value gives the defaults.
type Sources struct {
	File    string       // a Java properties file; empty for none
	Environ []string     // as from os.Environ
	Flags   []Assignment // of two with one name, the later wins
}

// Assignment gives one broker setting a value.
type Assignment struct {
	Name, Value string
	Origin      string // where the user said so, for messages: "--listen"
}

// errorf returns an error that starts with the assignment's origin.
func (a Assignment) errorf(format string, args ...any) error {
	if a.Origin == "" {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s: %w", a.Origin, fmt.Errorf(format, args...))
}

const (
	maxFileBytes = mebibyte
	maxFileNames = 2000 // several times what Kafka has; each unknown one is compared with all of ours
)

// readFile adds a properties file. Its error is for a file that cannot be read at all.
func (r *reading) readFile(path string) error {
	if path == "" {
		return nil
	}
	origin := fmt.Sprintf("settings file %q", path)
	parsed, err := ReadProperties(path)
	if err != nil {
		return fmt.Errorf("%s: %w", origin, err)
	}
	if parsed.Len() > maxFileNames {
		return fmt.Errorf("%s: it has more than %d names, so it is hardly a broker's settings", origin, maxFileNames)
	}
	var assignments []Assignment
	var unfinished string // the setting on the line before, if its value ends in a comma
	for _, name := range parsed.Keys() {
		raw, _ := parsed.Get(name)
		a := Assignment{name, raw, origin}
		_, err := brokerSetting(name)
		switch {
		case err == nil || isMistake(name):
			assignments = append(assignments, a)
		case unfinished != "" || strings.HasPrefix(name, ","): // a voter that is passed over leaves a node alone
			r.refuse(a.errorf("%s seems to go on in the next line; end each of its lines but the last with a backslash",
				cmp.Or(unfinished, "a list")))
		case hiddenBy(a) != "":
			r.refuse(a.errorf("%s comes before %s, and would hide it; write NAME=VALUE, or begin a comment with #",
				quote(name), hiddenBy(a)))
		default:
			r.leftovers = append(r.leftovers, shownName(a))
		}
		unfinished = ""
		if err == nil && strings.HasSuffix(strings.TrimSpace(raw), ",") {
			unfinished = name
		}
	}
	r.overlay(assignments)
	return nil
}

// isMistake reports whether an unknown name must stop start-up. Like Kafka, a node passes over the others.
func isMistake(name string) bool {
	return strings.HasPrefix(name, listenerPrefix) || resembled(name) != ""
}

// hiddenBy returns the setting in a line that was copied from a shell script or a YAML list, or else "".
func hiddenBy(a Assignment) string {
	if a.Name != "export" && a.Name != "-" {
		return ""
	}
	name, _, _ := strings.Cut(strings.ReplaceAll(a.Value, ":", "="), "=")
	return resembled(name)
}

var (
	dottedName = lazy.Regexp(`^[A-Za-z][\w-]{0,63}\.[\w.-]{1,192}$`)
	plainWord  = regexp.MustCompile(`^[a-z]{1,32}$`)
)

// shownName hides a name that may be a stray line of a key or a password.
func shownName(a Assignment) string {
	if a.Value != "" && plainWord.MatchString(a.Name) || dottedName().MatchString(a.Name) {
		return a.Name
	}
	return "(a line without a name)"
}

// ReadProperties reads a Java properties file. Its errors leave it to the caller to name the file.
func ReadProperties(path string) (*properties.Properties, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(Decoded(file), maxFileBytes+1))
	if err != nil {
		return nil, withoutPath(err)
	}
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than %d bytes, so it is hardly a properties file", maxFileBytes)
	}
	// The parser would end a continued line at CR LF, and needs the last line ended.
	content = append(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), '\n')
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	return loader.LoadBytes(content)
}

// Decoded reads a text file as UTF-8, or as its byte order mark says.
func Decoded(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// withoutPath drops the unquoted copy of the path that a file error carries.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
