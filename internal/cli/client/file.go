package client

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/partita-log/partita/internal/cli/fail"
)

const maxFileBytes = 1 << 20

// LoadFile reads a Java client's properties file.
func LoadFile(path string) (Settings, error) {
	values, err := readProperties(path)
	if err != nil {
		return Settings{}, fail.Input("cannot read the properties file %q: %w", path, fail.Cause(err))
	}
	settings, err := fromProperties(values)
	if err != nil {
		return Settings{}, fail.Input("in %q, %w", path, err)
	}
	return settings, nil
}

func readProperties(path string) (map[string]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxFileBytes)
	}
	// The parser would end a continued line at CR LF, and needs the last line ended.
	text = append(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), '\n')
	parsed, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(text)
	if err != nil {
		return nil, err
	}
	return parsed.Map(), nil
}
