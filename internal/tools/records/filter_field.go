package records

import (
	"bytes"
	"encoding/json"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// field is a condition on a place in a JSON document.
type field struct {
	condition
	number *big.Rat // what equals is, if it is a number
	// One of needles is in each matching document without escapes. Most others are refused without being parsed.
	needles [][]byte
}

func newField(c condition) field {
	c.name = strings.TrimPrefix(strings.TrimPrefix(c.name, "$."), ".") // as JSONPath and jq begin
	f := field{condition: c, number: parseNumber(string(c.equals))}
	if f.number != nil {
		f.needles = spellingsOf(string(c.equals))
	} else if !bytes.ContainsAny(c.equals, `{["`) {
		f.needles = [][]byte{c.equals}
	}
	return f
}

// parseNumber is exact, since ids may have more digits than a float64. It is nil unless text is a JSON number.
func parseNumber(text string) *big.Rat {
	const mostDigits, mostExponentBytes = 100, 4
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	if len(text) > mostDigits || len(exponent) > mostExponentBytes || !json.Valid([]byte(text)) {
		return nil
	}
	number, _ := new(big.Rat).SetString(text)
	return number
}

// spellingsOf returns a number's significant digits, whole and with a point at each place. Any way to write it has one.
func spellingsOf(number string) [][]byte {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	digits := strings.Trim(strings.ReplaceAll(mantissa, ".", ""), "-0")
	spellings := [][]byte{[]byte(digits)}
	for at := 1; at < len(digits); at++ {
		spellings = append(spellings, []byte(digits[:at]+"."+digits[at:]))
	}
	return spellings
}

func (f *field) mayBeIn(document []byte) bool {
	needles := f.needles
	if len(needles) > 1 && bytes.IndexByte(document, '.') < 0 {
		needles = needles[:1]
	}
	return needles == nil || slices.ContainsFunc(needles, func(n []byte) bool { return bytes.Contains(document, n) })
}

func (f *field) isIn(document []byte) bool {
	if !f.mayBeIn(document) && bytes.IndexByte(document, '\\') < 0 {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	var value any
	return decoder.Decode(&value) == nil && f.isAt(value, f.name)
}

// isAt follows a path. A name in it may have dots of its own, and an array stands for each of its elements, unless
// an index picks one.
func (f *field) isAt(value any, path string) bool {
	switch value := value.(type) {
	case map[string]any:
		for end := range len(path) + 1 {
			if end < len(path) && path[end] != '.' {
				continue
			}
			if inner, found := value[path[:end]]; found && f.isAt(inner, path[min(end+1, len(path)):]) {
				return true
			}
		}
	case []any:
		step, rest, _ := strings.Cut(path, ".")
		if index, err := strconv.ParseUint(step, 10, 31); err == nil && int(index) < len(value) {
			return f.isAt(value[index], rest)
		}
		if slices.ContainsFunc(value, func(inner any) bool { return f.isAt(inner, path) }) {
			return true
		}
	}
	return path == "" && f.acceptsJSON(value)
}

func (f *field) acceptsJSON(value any) bool {
	if text, isString := value.(string); isString && f.accepts([]byte(text)) {
		return true
	} else if isString && f.pattern != nil {
		return false
	}
	if text, isNumber := value.(json.Number); isNumber && f.number != nil {
		if number := parseNumber(string(text)); number != nil {
			return number.Cmp(f.number) == 0
		}
	}
	text, err := json.Marshal(value)
	return err == nil && f.accepts(text)
}
