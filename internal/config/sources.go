package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Sources are the places that start-up settings come from. Flags beat
// variables, which beat the file. The zero value gives the defaults.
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

const maxFileBytes = mebibyte

func fileAssignments(path string) ([]Assignment, error) {
	if path == "" {
		return nil, nil
	}
	origin := fmt.Sprintf("settings file %q", path)
	parsed, err := ReadProperties(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	var assignments []Assignment
	for _, name := range parsed.Keys() {
		raw, _ := parsed.Get(name)
		assignments = append(assignments, Assignment{name, raw, origin})
	}
	return assignments, nil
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

// variableFor returns the environment variable of a broker setting.
func variableFor(name string) string {
	return "PARTITA_" + strings.ToUpper(strings.ReplaceAll(name, ".", "_"))
}

// variableAssignments passes over empty and unknown variables: Kubernetes gives
// every pod PARTITA_PORT and PARTITA_SERVICE_HOST once a service is named partita.
// That is also why the unlisted settings, "port" among them, have no variable.
func variableAssignments(environ []string) []Assignment {
	variables := make(map[string]string, len(environ))
	for _, pair := range environ {
		variable, raw, _ := strings.Cut(pair, "=")
		variables[variable] = raw
	}
	var assignments []Assignment
	for _, row := range brokerTable.sorted {
		variable := variableFor(row.name)
		if raw := variables[variable]; raw != "" && !row.unlisted {
			assignments = append(assignments, Assignment{row.name, raw, "variable " + variable})
		}
	}
	return append(assignments, listenerVariables(variables)...)
}
