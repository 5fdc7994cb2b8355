package pages

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/records"
	"github.com/partita-log/partita/internal/tools/schema"
)

const (
	// listedKeyBytes is how much a list shows of a key, and of a header's name and value.
	listedKeyBytes = 256
	// frameBytes is the size of the magic byte and the schema id.
	frameBytes = 5
	emptyKey   = `""`
)

// shown is bytes as text, and what a reader needs to know about that text.
type shown struct {
	Text    string
	Notes   []string
	Problem string // why it is not decoded
	Cut     bool
}

// excerpt returns the start of some bytes, and whether that is text. If so, it ends with a whole character.
func excerpt(data []byte, most int) (start []byte, isText bool) {
	start = data[:min(len(data), most)]
	text := start
	for len(text) < len(data) && len(text) > max(most-utf8.UTFMax, 0) && !utf8.RuneStart(data[len(text)]) {
		text = text[:len(text)-1]
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return start, false
	}
	return text, true
}

// show spells at most so many bytes: as text if they are text, and otherwise in hexadecimal.
func show(data []byte, most int, spell func(string) string) shown {
	if data == nil {
		return shown{Notes: []string{"null"}}
	} else if len(data) == 0 {
		return shown{Notes: []string{"empty"}}
	}
	start, isText := excerpt(data, most)
	s := shown{Cut: len(start) < len(data)}
	if isText {
		s.Text = spell(string(start))
	} else {
		s.Text, s.Notes = "0x"+hex.EncodeToString(start), []string{"hex"}
	}
	if s.Cut {
		s.Notes = append(s.Notes, "start of "+words.Count(len(data), "byte"))
	}
	return s
}

// inLines spells text for reading.
func inLines(text string) string { return visible(text, "\n\t") }

// inOneLine spells text so that it survives the clipboard and a form's field. records.ParseKey reads it back.
func inOneLine(text string) string {
	if visible(text, "") == text && strings.TrimSpace(text) == text {
		return text
	}
	text = visible(strings.ReplaceAll(text, `\`, `\x5c`), "")
	if rest, found := strings.CutPrefix(text, " "); found {
		text = `\x20` + rest
	}
	if rest, found := strings.CutSuffix(text, " "); found {
		text = rest + `\x20`
	}
	return text
}

// withSchema adds what is known of the schema.
func (s shown) withSchema(d schema.Decoded) shown {
	if d.ID != 0 {
		s.Notes = append([]string{d.Label()}, s.Notes...)
	}
	if d.Err != nil {
		s.Problem = d.Err.Error()
	}
	return s
}

func showValue(value []byte, d schema.Decoded, most int) shown {
	if d.JSON != nil {
		value = d.JSON
	} else if d.ID != 0 && !d.Doubtful && json.Valid(value[frameBytes:]) {
		value = value[frameBytes:]
	}
	return show(value, most, inLines).withSchema(d)
}

// showKey gives a key a text by which a search finds it. One that does not spell the key, or is too long for an
// address, ends in its fingerprint.
func showKey(key []byte, d schema.Decoded, most int) shown {
	s := show(key, most, inOneLine)
	if d.JSON != nil {
		s = show(d.JSON, most, inLines)
	}
	_, isText := excerpt(key, most)
	switch {
	case s.Cut:
		s.Text += "… #" + fingerprint(key)
	case d.JSON != nil && s.Text != string(d.JSON), max(len(key), len(d.JSON)) > maxLinkedKeyBytes:
		s.Text += " #" + fingerprint(key)
	case key != nil && len(key) == 0:
		s.Text = emptyKey
	case isText && s.Text != string(key):
		s.Notes = append(s.Notes, "escaped")
	}
	return s.withSchema(d)
}

func fingerprint(key []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(key)) }

var endsInFingerprint = regexp.MustCompile(` #([0-9a-f]{16})$`)

// typedKey is every key that a text may stand for. A search takes them all, since the text does not tell a key that
// was spelled for a page from one that looks so by itself.
type typedKey struct {
	keys        [][]byte // in the order of records.ParseKey: from the text to the stored bytes
	fingerprint string
}

func readKey(text string) (k typedKey) {
	bare := strings.TrimSpace(text) // a selection often takes some space
	k.add([]byte(bare), bare != "")
	k.add([]byte(text), true)
	k.add([]byte{}, bare == emptyKey)
	unescaped, _ := records.ParseKey(bare, records.Text) // any text is a key
	for _, key := range unescaped {
		k.add(key, len(key) > 0)
	}
	if digits, found := strings.CutPrefix(bare, "0x"); found {
		key, err := hex.DecodeString(digits)
		k.add(key, err == nil && len(key) > 0)
	}
	if match := endsInFingerprint.FindStringSubmatch(bare); match != nil {
		k.fingerprint = match[1]
	}
	return k
}

func (k *typedKey) add(key []byte, plausible bool) {
	if plausible && !k.spells(key) {
		k.keys = append(k.keys, key)
	}
}

func (k *typedKey) spells(key []byte) bool {
	return slices.ContainsFunc(k.keys, func(known []byte) bool { return bytes.Equal(known, key) })
}

// narrow has a query find the key. No hash can be taken of a fingerprint, so every partition is read for one.
func (k typedKey) narrow(q *records.Query) {
	if k.fingerprint == "" {
		q.Keys = k.keys
		return
	}
	q.Where = func(r *records.Record) bool {
		return r.Key != nil && (k.spells(r.Key) || fingerprint(r.Key) == k.fingerprint)
	}
}
