package records

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"
)

// KeyEncoding is a way to type a key's bytes.
type KeyEncoding int

// The encodings, each of which some output uses.
const (
	Text   KeyEncoding = iota // with the escapes that a terminal is shown, such as \xff and \n
	Hex                       // as in the console
	Base64                    // as in JSON
)

// ParseKey returns the keys that a text may stand for. A backslash is shown as it is, so text with escapes has two.
func ParseKey(text string, encoding KeyEncoding) ([][]byte, error) {
	switch encoding {
	case Hex:
		key, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
		if err != nil {
			return nil, errors.New("the key is not hexadecimal; write two digits for each byte, such as 00ff2a")
		}
		return [][]byte{key}, nil
	case Base64:
		key, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return nil, errors.New("the key is not base64; copy it whole, with any = at its end")
		}
		return [][]byte{key}, nil
	case Text:
	}
	if key := unescape(text); string(key) != text {
		return [][]byte{[]byte(text), key}, nil
	}
	return [][]byte{[]byte(text)}, nil
}

// unescape reads Go's escapes for what cannot be shown, and leaves any other backslash.
func unescape(text string) []byte {
	key := []byte{}
	for text != "" {
		r, wide, rest, err := strconv.UnquoteChar(text, 0)
		switch {
		case err != nil || text[0] != '\\' || r == '\\' && text[1] == '\\':
			key, rest = append(key, text[0]), text[1:]
		case wide:
			key = utf8.AppendRune(key, r)
		default:
			key = append(key, byte(r))
		}
		text = rest
	}
	return key
}
