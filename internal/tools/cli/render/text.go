package render

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
)

// harmless reports whether a terminal shows r rather than obeying it. The two
// joiners are invisible, but emoji and several scripts need them.
func harmless(r rune) bool { return unicode.IsGraphic(r) || r == '\u200c' || r == '\u200d' }

// Safe spells out control characters, direction overrides and bytes that are
// not UTF-8, so that text cannot move the cursor or pass for another line.
func Safe(text string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if invalid := r == utf8.RuneError && size == 1; invalid || !harmless(r) {
			quoted := strconv.QuoteToASCII(text[:size])
			safe.WriteString(quoted[1 : len(quoted)-1])
		} else {
			safe.WriteString(text[:size])
		}
		text = text[size:]
	}
	return safe.String()
}

// Command spells a command for the user to paste into a shell, with name as its one argument.
func Command(command, name string) string {
	if strings.HasPrefix(name, "-") {
		command += " --"
	}
	return "`partita " + command + " " + words.Shell(name) + "`"
}

// None stands in a table for a value that is absent or unknown.
const None = "-"

// Number writes an optional number.
func Number[N ~int | ~int32 | ~int64](n *N) string {
	if n == nil {
		return None
	}
	return fmt.Sprint(*n)
}

// List writes numbers in the order given: "3,1,2".
func List(numbers []int32) string {
	parts := make([]string, len(numbers))
	for i, n := range numbers {
		parts[i] = fmt.Sprint(n)
	}
	return strings.Join(parts, ",")
}

// Lag is nil unless that of every partition is known, which JSON shows as null and Number as None.
func Lag(lag kafka.Lag) *int64 {
	if records, known := lag.Records(); known {
		return &records
	}
	return nil
}
