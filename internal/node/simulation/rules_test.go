package simulation

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var rulesMode = flag.String("rules", "",
	`take each rule out, and require a failure of its own test ("directed") or of the simulation ("simulated")`)

// seedsPerRule is how long the simulation gets to miss a rule.
const seedsPerRule = "600"

// rule is a change to the source that takes a rule of replication or of transactions out.
type rule struct {
	name    string // of its marker in the source
	becomes string // the format of the code that replaces what is marked
	test    string
	in      string // the test's package under internal, unless it is the marker's
	// unseen says why the simulation cannot be counted on to notice, if so.
	unseen string
}

func (r rule) isOfTransactions() bool {
	return strings.HasPrefix(r.name, "kip98-") || strings.HasPrefix(r.name, "kip890-")
}

// TestRules without -rules only checks that the table still matches the source.
func TestRules(t *testing.T) {
	markers, rules := findMarkers(t), slices.Concat(rules, sleepRules)
	if len(markers) != len(rules) {
		t.Errorf("the source has %d markers, and the table %d rules", len(markers), len(rules))
	}
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			at, found := markers[r.name]
			if !found {
				t.Fatal("the source has no marker of this name")
			}
			overlay := r.takeOut(t, at)
			dir := filepath.Dir(at.file)
			if r.in != "" {
				dir = filepath.Join(internalDir, r.in)
			}
			switch *rulesMode {
			case "":
			case "directed":
				wantFailure(t, overlay, dir, r.test)
			case "simulated":
				if r.unseen == "" {
					wantFailure(t, overlay, ".", "TestSimulation", "-seeds", seedsPerRule, "-cpu", "1",
						fmt.Sprint("-transactional=", r.isOfTransactions()))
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
func (r rule) takeOut(t *testing.T, at marked) (overlay string) {
	code := at.value
	if r.becomes == skipped {
		code = at.statement
	}
	mutated := at.source[:code.from] + fmt.Sprintf(r.becomes, at.source[code.from:code.to]) + at.source[code.to:]
	if _, err := parser.ParseFile(token.NewFileSet(), at.file, mutated, 0); err != nil {
		t.Fatalf("%q does not fit the code at the rule's marker: %v", r.becomes, err)
	}
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	mapping, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{at.file: changed}})
	err = errors.Join(err, os.WriteFile(changed, []byte(mutated), 0o600), os.WriteFile(overlay, mapping, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return overlay
}

var (
	finding   = regexp.MustCompile(`seed \d+, at .*`)
	violation = regexp.MustCompile(`(?m)^panic: invariant violated: .*`)
)

// wantFailure accepts only a verdict, of the test itself or of an invariant check that fires before it can give one:
// not a broken build, any other panic or a timeout.
func wantFailure(t *testing.T, overlay, dir, test string, flags ...string) {
	args := []string{
		"test", "-overlay", overlay, "-vet=off", "-count=1", "-failfast", "-timeout=20m", "-run",
		"^" + strings.ReplaceAll(test, "/", "$/^") + "$", dir,
	}
	output, err := exec.CommandContext(t.Context(), "go", append(args, flags...)...).CombinedOutput()
	switch text := string(output); {
	case err == nil:
		t.Fatalf("%s passes without the rule:\n%s", test, text)
	case violation.MatchString(text):
		t.Logf("%s fails without the rule. %s", test, violation.FindString(text))
	case !strings.Contains(text, "--- FAIL: "+test+" ") || strings.Contains(text, "\npanic: "):
		t.Fatalf("%s came to no verdict without the rule: %v\n%s", test, err, text)
	default:
		t.Logf("%s fails without the rule. %s", test, finding.FindString(text))
	}
}
