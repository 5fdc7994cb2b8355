package tools

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/partita-log/partita/bench/internal/expect"
)

func TestOnlyTheInputsLinesPassInAnyOrder(t *testing.T) {
	in, err := writeInput(filepath.Join(t.TempDir(), "input"), 10_000, 50)
	text, readErr := os.ReadFile(in.path)
	if err != nil || readErr != nil || len(text) != 10_000 || in.wanted.lines != linesPerKey {
		t.Fatalf("wrote %d bytes, and the key %d times: %v, %v", len(text), in.wanted.lines, err, readErr)
	}
	check := func(lines []string) error {
		seen, _ := digestOf(strings.NewReader(strings.Join(lines, "\n")))
		return seen.check(in.all)
	}
	lines := strings.Fields(string(text))
	slices.Reverse(lines)
	if err := check(lines); err != nil {
		t.Error(err)
	}
	expect.Error(t, check(lines[1:]), "199 records instead of 200")
	lines[0] = lines[1]
	expect.Error(t, check(lines), "other records")
}
