// Package jaas reads the value of sasl.jaas.config, a Java client's or a Kafka listener's.
//
// The text holds a password, and a slip of the pen can put that anywhere in
// it. So errors give a position, and never quote the text.
package jaas

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Entry is a login module with its options.
type Entry struct {
	Module  string
	Options map[string]string
}

const form = `write it like org.apache.kafka.common.security.scram.ScramLoginModule required username="NAME" ` +
	`password="SECRET";`

var controlFlags = []string{"required", "requisite", "sufficient", "optional"}

// Parse reads one entry. Unlike Java, it does without the last semicolon.
func Parse(text string) (Entry, error) {
	s := scanner{text: []rune(text)}
	entry, err := s.entry()
	if err != nil {
		return Entry{}, fmt.Errorf("%w; %s", err, form)
	}
	return entry, nil
}

const (
	plainModule = "org.apache.kafka.common.security.plain.PlainLoginModule"
	plainForm   = "write it like " + plainModule + ` required user_NAME="SECRET";`
)

// PlainUsers reads a listener's entry for PLAIN, and returns the password of each user.
// It insists on the semicolon, since a line that broke off would lose the users after it.
func PlainUsers(text string) (map[string]string, error) {
	s := scanner{text: []rune(text)}
	entry, err := s.entry()
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; %s", err, plainForm)
	case entry.Module != plainModule:
		return nil, errors.New("its login module is a plug-in, which Partita does not run; " + plainForm)
	case !s.ended:
		return nil, errors.New("it does not end in a semicolon; " +
			"in a file, end each of its lines but the last with a backslash")
	}
	users := map[string]string{}
	for option, password := range entry.Options {
		if user, ok := strings.CutPrefix(option, "user_"); ok {
			users[user] = password
		}
	}
	return users, nil
}

type scanner struct {
	text  []rune
	at    int
	ended bool // by a semicolon
}

const end rune = -1

func (s *scanner) entry() (Entry, error) {
	if next := s.peek(); next == '"' || next == '\'' {
		return Entry{}, errors.New("the whole value is in quotes, which a properties file does not strip")
	}
	entry := Entry{Module: s.word(), Options: map[string]string{}}
	switch {
	case entry.Module == "":
		return entry, s.expected("the login module's name")
	case s.peek() == '{':
		return entry, errors.New(
			"it is a section of a JAAS file, of which only the part inside the braces belongs here")
	case !slices.Contains(controlFlags, strings.ToLower(s.word())):
		return entry, errors.New("the word `required` is missing after the login module's name")
	}
	for s.peek() != ';' && s.peek() != end {
		name, err := s.optionName()
		if err != nil {
			return entry, err
		}
		if !s.take('=') {
			return entry, s.expected("an equals sign")
		}
		value, err := s.value()
		if err != nil {
			return entry, err
		}
		entry.Options[name] = value
	}
	for s.take(';') {
		s.ended = true
		if next := s.peek(); next != ';' && next != end {
			return entry, fmt.Errorf("there is more after the semicolon, at character %d", s.at+1)
		}
	}
	return entry, nil
}

func (s *scanner) expected(what string) error {
	if strings.ContainsRune("“”„‘’", s.peek()) {
		return fmt.Errorf("character %d is a typographic quote, where a straight one belongs", s.at+1)
	}
	return fmt.Errorf("%s is expected at character %d", what, s.at+1)
}

// peek moves past spaces and comments, and returns what follows.
func (s *scanner) peek() rune {
	for s.at < len(s.text) {
		switch {
		case s.text[s.at] <= ' ' || unicode.IsSpace(s.text[s.at]):
			s.at++
		case s.skip("//"):
			s.skipPast("\n")
		case s.skip("/*"):
			s.skipPast("*/")
		default:
			return s.text[s.at]
		}
	}
	return end
}

// skip moves past an ASCII prefix, if it is there.
func (s *scanner) skip(prefix string) bool {
	found := string(s.text[s.at:min(len(s.text), s.at+len(prefix))]) == prefix
	if found {
		s.at += len(prefix)
	}
	return found
}

func (s *scanner) skipPast(marker string) {
	for s.at < len(s.text) && !s.skip(marker) {
		s.at++
	}
}

func (s *scanner) take(r rune) bool { return s.peek() == r && s.skip(string(r)) }

func (s *scanner) word() string {
	s.peek()
	start := s.at
	for s.at < len(s.text) && (unicode.IsLetter(s.text[s.at]) || unicode.IsDigit(s.text[s.at]) ||
		strings.ContainsRune("._-$", s.text[s.at])) {
		s.at++
	}
	return string(s.text[start:s.at])
}

// optionName takes quotes too, which a name such as "user_ann@example.com" needs.
func (s *scanner) optionName() (string, error) {
	if quote := s.peek(); quote == '"' || quote == '\'' {
		return s.quoted(quote)
	}
	if name := s.word(); name != "" {
		return name, nil
	}
	return "", s.expected("an option's name")
}

func (s *scanner) value() (string, error) {
	if quote := s.peek(); quote == '"' || quote == '\'' {
		return s.quoted(quote)
	}
	word := s.word()
	// Java would take "a//b" for "a" and a comment, and so log in with half of a password.
	if word == "" || s.at < len(s.text) && s.text[s.at] != ';' && !unicode.IsSpace(s.text[s.at]) {
		return "", s.expected("a value in quotes")
	}
	return word, nil
}

func (s *scanner) quoted(quote rune) (string, error) {
	opened := s.at + 1
	var value []rune
	for s.at++; s.at < len(s.text); {
		r := s.text[s.at]
		s.at++
		switch {
		case r == quote:
			return string(value), nil
		case r == '\\' && s.at < len(s.text):
			r = s.escaped()
		}
		value = append(value, r)
	}
	return "", fmt.Errorf("the quote at character %d is not closed", opened)
}

// escaped reads what follows a backslash, by the rules of Java's StreamTokenizer.
func (s *scanner) escaped() rune {
	var code rune
	digits := 0
	for ; digits < 3 && code < 0o40 && s.at < len(s.text) && s.text[s.at] >= '0' && s.text[s.at] <= '7'; digits++ {
		code = code*8 + s.text[s.at] - '0'
		s.at++
	}
	if digits > 0 {
		return code
	}
	r := s.text[s.at]
	s.at++
	if i := strings.IndexRune("abfnrtv", r); i >= 0 {
		return rune("\a\b\f\n\r\t\v"[i])
	}
	return r
}
