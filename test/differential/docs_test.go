package differential

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

// section returns what pattern's group matches under one heading of a page in docs.
func section(t *testing.T, name, heading, pattern string) []string {
	page, err := os.ReadFile(filepath.Join(broker.Repository(), "docs", name))
	testutil.Must(t, err)
	_, text, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	var found []string
	for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestPageListsWhatIsServed(t *testing.T) {
	served := servedVersions(t, harness.StartPartita(t, nil).Addr)
	var want []string
	for _, key := range slices.Sorted(maps.Keys(served)) {
		want = append(want, fmt.Sprintf("| %d | %s | %s |", key, key.Name(), served[key]))
	}
	// Kafka and kmsg capitalise "Id" differently.
	got := section(t, "reference/compatibility.md", "APIs", `^(\| \d+ \|[^|]+\|[^|]+\|)`)
	if !slices.EqualFunc(got, want, strings.EqualFold) {
		t.Errorf("the page has:\n%s\nApiVersions says:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestPageListsKnownDifferences(t *testing.T) {
	var want []string
	for _, k := range known {
		want = append(want, k.name)
	}
	got := section(t, "reference/compatibility.md", "Differences in replies", `^\| \*\*(.+?)\*\* \|`)
	if !slices.Equal(got, want) {
		t.Errorf("the page has:\n%s\nknown_test.go has:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
