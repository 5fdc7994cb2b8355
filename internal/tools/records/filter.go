package records

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// FilterSpec is a filter as users type it. A record must meet every entry.
type FilterSpec struct {
	Contains []string // text in the value
	Matches  []string // regular expressions, found anywhere in the value
	Fields   []string // of a value in JSON: PATH, PATH=VALUE or PATH~REGEXP, with dots in PATH
	Headers  []string // NAME, NAME=VALUE or NAME~REGEXP
}

// Filter judges a record's value and headers.
type Filter struct {
	texts   []func(value []byte) bool
	fields  []field
	headers []condition
}

// Compile returns nil for a spec without entries.
func (s FilterSpec) Compile() (*Filter, error) {
	if len(s.Contains)+len(s.Matches)+len(s.Fields)+len(s.Headers) == 0 {
		return nil, nil
	}
	f := &Filter{}
	for _, text := range s.Contains {
		wanted := []byte(text)
		f.texts = append(f.texts, func(value []byte) bool { return bytes.Contains(value, wanted) })
	}
	for _, text := range s.Matches {
		pattern, err := compile(text)
		if err != nil {
			return nil, err
		}
		f.texts = append(f.texts, pattern.Match)
	}
	for _, text := range s.Fields {
		c, err := parseCondition(text, "field", "customer.id=42")
		if err != nil {
			return nil, err
		}
		f.fields = append(f.fields, newField(c))
	}
	for _, text := range s.Headers {
		c, err := parseCondition(text, "header", "trace-id=7f3a")
		if err != nil {
			return nil, err
		}
		f.headers = append(f.headers, c)
	}
	return f, nil
}

func compile(text string) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("%.100q is not a regular expression (%.100s); put \\ before a literal sign",
			text, strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	return pattern, nil
}

// condition is on something with a name. With neither equals nor pattern, it only has to be there.
type condition struct {
	name    string
	equals  []byte
	pattern *regexp.Regexp
}

func parseCondition(text, what, example string) (c condition, err error) {
	switch at := strings.IndexAny(text, "=~"); {
	case text == "" || at == 0:
		return c, fmt.Errorf("%.100q names no %s; give one such as %s", text, what, example)
	case at < 0:
		c.name = text
	case text[at] == '=':
		c.name, c.equals = text[:at], []byte(text[at+1:])
	default:
		c.name = text[:at]
		c.pattern, err = compile(text[at+1:])
	}
	return c, err
}

func (c *condition) accepts(text []byte) bool {
	switch {
	case c.pattern != nil:
		return text != nil && c.pattern.Match(text)
	case c.equals != nil:
		return text != nil && bytes.Equal(text, c.equals)
	}
	return true
}

func (f *Filter) readsValues() bool { return f != nil && len(f.texts)+len(f.fields) > 0 }

func (f *Filter) acceptsHeaders(headers []Header) bool {
	for i := range f.headers {
		c := &f.headers[i]
		meets := func(h Header) bool { return string(h.Name) == c.name && c.accepts(h.Value) }
		if !slices.ContainsFunc(headers, meets) {
			return false
		}
	}
	return true
}

func (f *Filter) acceptsValue(value []byte) bool {
	for _, accepts := range f.texts {
		if value == nil || !accepts(value) {
			return false
		}
	}
	for i := range f.fields {
		if !f.fields[i].isIn(value) {
			return false
		}
	}
	return true
}

// CompilePattern returns a Query's Pattern for a regular expression that whole names must match, as in Kafka's clients.
func CompilePattern(text string) (*regexp.Regexp, error) {
	if _, err := compile(text); err != nil {
		return nil, err
	}
	return compile("^(?:" + text + ")$")
}
