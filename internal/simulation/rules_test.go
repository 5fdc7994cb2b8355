package simulation

import (
	"cmp"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var rulesMode = flag.String("rules", "", `take each rule out, and require a failure of its own test ("directed") or of the simulation ("simulated")`)

// seedsPerRule is how long the simulation gets to miss a rule.
const seedsPerRule = "600"

// rule is a change to the source that takes a rule of replication out.
type rule struct {
	name      string
	file      string // under internal
	old, with string
	test      string
	in        string // the test's package, unless it is the file's
	// unseen says why the simulation cannot be counted on to notice, if so.
	unseen string
}

// TestRules without -rules only checks that the table still matches the source.
func TestRules(t *testing.T) {
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			overlay := r.takeOut(t)
			switch *rulesMode {
			case "":
			case "directed":
				wantFailure(t, overlay, "../"+cmp.Or(r.in, path.Dir(r.file)), r.test)
			case "simulated":
				if r.unseen == "" {
					wantFailure(t, overlay, ".", "TestSimulation", "-seeds", seedsPerRule, "-cpu", "1")
				} else {
					t.Logf("left to %s, because %s", r.test, r.unseen)
				}
			default:
				t.Fatalf("-rules is %q; give directed or simulated", *rulesMode)
			}
		})
	}
}

// takeOut returns a file for the go command's -overlay flag.
func (r rule) takeOut(t *testing.T) (overlay string) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	original, err := filepath.Abs("../" + r.file)
	must(err)
	source, err := os.ReadFile(original)
	must(err)
	if n := strings.Count(string(source), r.old); n != 1 {
		t.Fatalf("%s has %d places with %q, not one; bring this rule's entry up to date", r.file, n, r.old)
	}
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	must(os.WriteFile(changed, []byte(strings.Replace(string(source), r.old, r.with, 1)), 0o600))
	mapping, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: changed}})
	must(err)
	must(os.WriteFile(overlay, mapping, 0o600))
	return overlay
}

var finding = regexp.MustCompile(`seed \d+, at .*`)

// wantFailure accepts only a verdict of the test itself: not a broken build, a panic or a timeout.
func wantFailure(t *testing.T, overlay, dir, test string, flags ...string) {
	args := []string{"test", "-overlay", overlay, "-vet=off", "-count=1", "-failfast", "-timeout=20m", "-run", "^" + strings.ReplaceAll(test, "/", "$/^") + "$", dir}
	output, err := exec.CommandContext(t.Context(), "go", append(args, flags...)...).CombinedOutput()
	switch text := string(output); {
	case err == nil:
		t.Fatalf("%s passes without the rule:\n%s", test, text)
	case !strings.Contains(text, "--- FAIL: "+test+" ") || strings.Contains(text, "\npanic: "):
		t.Fatalf("%s came to no verdict without the rule: %v\n%s", test, err, text)
	default:
		t.Logf("%s fails without the rule. %s", test, finding.FindString(text))
	}
}
