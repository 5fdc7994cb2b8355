package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

// AppendJSON appends value as one line of JSON. Characters that JSON allows
// but a terminal would obey are escaped too, which changes no decoded value.
func AppendJSON[T any](line []byte, value T) []byte {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("%T has no JSON form: %v", value, err))
	}
	for _, r := range encoded.String() {
		if r <= '~' || harmless(r) { // the encoder has escaped ASCII's controls, DEL aside
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	return line
}
