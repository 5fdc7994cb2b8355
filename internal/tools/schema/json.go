package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"
)

// jsonDecoder reads the payloads of any JSON Schema. They are JSON already, and are shown even if they break it.
type jsonDecoder struct{}

var errNotJSON = errors.New("the bytes are not JSON; check that this is the registry their producer uses")

func (jsonDecoder) decode(payload []byte, _ bool) ([]byte, error) {
	if !utf8.Valid(payload) {
		return nil, errNotJSON
	}
	return compact(payload)
}

func compact(text []byte) ([]byte, error) {
	var line bytes.Buffer
	if json.Compact(&line, text) != nil {
		return nil, errNotJSON
	}
	return line.Bytes(), nil
}

// appendJSON takes only what JSON can hold, so it cannot fail. It leaves <, > and & as they are,
// so that a search finds them.
func appendJSON(text []byte, value any) []byte {
	buffer := bytes.NewBuffer(text)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}
