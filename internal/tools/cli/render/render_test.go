package render

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		"héllo 世界 \"a\\b\" \ufffd": "héllo 世界 \"a\\b\" \ufffd",
		"👩\u200d💻":                 "👩\u200d💻",
		"a\x1b[2J\r\n\tb":          `a\x1b[2J\r\n\tb`,
		"\u009b\u202e\x7f":         `\u009b\u202e\x7f`,
		"\xff\xc3":                 `\xff\xc3`,
	} {
		if got := Safe(text); got != want {
			t.Errorf("Safe(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestJSONIsOneSafeLineThatDecodesUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text") + "\u009b\U000e0001"
		line, ended := strings.CutSuffix(string(AppendJSON(nil, text)), "\n")
		var decoded string
		if err := json.Unmarshal([]byte(line), &decoded); err != nil || decoded != text || !ended ||
			Safe(line) != line {
			t.Fatalf("%q became %q, which decodes to %q, %v", text, line, decoded, err)
		}
	})
}

func TestCommandQuotesForTheShell(t *testing.T) {
	for name, want := range map[string]string{
		"billing.v2":   "`partita group reset billing.v2`",
		"it's $(mine)": "`partita group reset 'it'\\''s $(mine)'`",
		"--to-latest":  "`partita group reset -- --to-latest`",
	} {
		if got := Command("group reset", name); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTables(t *testing.T) {
	header, rows := []string{"NAME", "LAG"}, [][]string{{"a\tb\x1b", ""}, {"c", "12"}}

	var plain Page
	plain.Line("Title")
	plain.Table(header, nil)
	plain.Table(header, rows)
	if got, want := plain.text.String(), "Title\n\nNAME      LAG\na\\tb\\x1b  -\nc         12\n"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}

	styled := Page{terminal: true}
	styled.Table(header, rows)
	for _, want := range []string{"─", `a\tb\x1b  -`, "c         12"} {
		if got := styled.text.String(); !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}
