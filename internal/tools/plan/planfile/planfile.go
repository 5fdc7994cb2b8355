// Package planfile reads a plan's input from YAML or CSV, and writes it as YAML.
package planfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/partita-log/partita/internal/base/lazy"
	"github.com/partita-log/partita/internal/tools/plan"
)

const maxFileBytes = 16 << 20

// Load plans the file at path.
func Load(path string) (plan.Plan, error) {
	sheet, err := Open(path)
	if err != nil {
		return plan.Plan{}, err
	}
	return plan.Make(sheet)
}

// Open reads the file at path.
func Open(path string) (plan.Sheet, error) {
	file, err := os.Open(path)
	if err != nil {
		return plan.Sheet{}, cannotRead(path, err)
	}
	defer file.Close()
	return Read(path, file)
}

func cannotRead(name string, err error) error {
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	return fmt.Errorf("cannot read the plan file %q: %w", name, err)
}

var yamlSection = lazy.Regexp(`(?im)^\{?\s*"?(topics|defaults|cluster)"?\s*:`)

// Read reads a file, which messages call name.
// The name's extension gives the format; without a known one, the content does.
func Read(name string, file io.Reader) (plan.Sheet, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)),
		maxFileBytes+1))
	switch {
	case err != nil:
		return plan.Sheet{}, cannotRead(name, err)
	case len(text) > maxFileBytes:
		return plan.Sheet{}, fmt.Errorf("%s is larger than the %d MiB that a plan file may be; split it",
			name, maxFileBytes>>20)
	case len(bytes.TrimSpace(text)) == 0:
		return plan.Sheet{}, fmt.Errorf("%s is empty; `partita plan --help` shows what a plan file holds", name)
	case bytes.ContainsRune(text, 0):
		return plan.Sheet{}, fmt.Errorf(
			"%s has zero bytes, so it is not UTF-8 text; save it as YAML, or from a spreadsheet as \"CSV UTF-8\"", name)
	}
	switch extension := strings.ToLower(filepath.Ext(name)); {
	case extension == ".csv" || extension == ".tsv":
		return readCSV(name, string(text))
	case extension == ".yaml" || extension == ".yml" || extension == ".json" || yamlSection().Match(text):
		return readYAML(name, text)
	}
	return readCSV(name, string(text))
}

func place(name string, line int) string { return fmt.Sprintf("%s:%d", name, line) }
