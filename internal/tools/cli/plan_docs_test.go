package cli_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/tools/plan"
)

var updatePlans = flag.Bool("update-plans", false, "rewrite the output of partita plan that the docs show")

var (
	// A file in the docs starts with its name as a comment.
	shownFile = regexp.MustCompile("(?s)```(?:yaml|csv)\n(# ([\\w.]+)\n.*?)```")
	// A plan may be cut off before a heading, which "..." then stands for.
	shownPlan = regexp.MustCompile("(?s)```console\n\\$ partita (plan [^\n]*)\n(.*?)```")
	planRest  = regexp.MustCompile(`(?s)\n(Assumed|Warnings\n  - To size the brokers).*`)
)

func TestDocsShowRealPlans(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"../../../docs/reference/plan.md", "../../../docs/guide/partitions.md"} {
		text, dir := readPage(t, page), t.TempDir()
		for _, file := range shownFile.FindAllStringSubmatch(text, -1) {
			if err := os.WriteFile(filepath.Join(dir, file[2]), []byte(file[1]), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if !shownPlan.MatchString(text) {
			t.Errorf("%s shows no plan", page)
		}
		current := shownPlan.ReplaceAllStringFunc(text, func(block string) string {
			parts := shownPlan.FindStringSubmatch(block)
			command := exec.CommandContext(t.Context(), "partita", strings.Fields(parts[1])...)
			command.Dir = dir
			printed, _ := command.CombinedOutput() // some are shown for their error
			output := string(printed)
			if strings.HasSuffix(parts[2], "...\n") {
				output = planRest.ReplaceAllString(output, "...\n")
			}
			if output != parts[2] && !*updatePlans {
				t.Errorf("%s is out of date; run this test with -update-plans. partita %s prints:\n%s",
					page, parts[1], output)
			}
			return "```console\n$ partita " + parts[1] + "\n" + output + "```"
		})
		if *updatePlans {
			if err := os.WriteFile(page, []byte(current), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestDocsListEveryPlanField(t *testing.T) {
	text := readPage(t, "../../../docs/reference/plan.md")
	for _, field := range plan.Fields {
		if !regexp.MustCompile("(?m)^\\| [^|]*`" + field.Name + "`").MatchString(text) {
			t.Errorf("docs/reference/plan.md has no row for %s", field.Name)
		}
	}
}

func readPage(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
