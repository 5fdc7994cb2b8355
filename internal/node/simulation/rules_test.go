package simulation

import (
	"flag"
	"fmt"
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
	markers, rules := findMarkers(t), slices.Concat(rules, sleepRules, tierRules)
	if len(markers) != len(rules) {
		t.Errorf("the source has %d markers, and the table %d rules", len(markers), len(rules))
	}
	mutant := newMutant(t, rules, markers)
	if *rulesMode == "" {
		return
	}
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Dir(markers[r.name].file)
			if r.in != "" {
				dir = filepath.Join(internalDir, r.in)
			}
			switch *rulesMode {
			case "directed":
				wantFailure(t, mutant.without(t, r, dir), r.test)
			case "simulated":
				if r.unseen == "" {
					wantFailure(t, mutant.without(t, r, "."), "TestSimulation", "-seeds", seedsPerRule, "-test.cpu=1",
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

var (
	finding   = regexp.MustCompile(`seed \d+, at .*`)
	violation = regexp.MustCompile(`(?m)^panic: invariant violated: .*`)
)

// wantFailure accepts only a verdict, of the test itself or of an invariant check that fires before it can give one:
// not any other panic, or a timeout.
func wantFailure(t *testing.T, tests *exec.Cmd, test string, flags ...string) {
	only := "^" + strings.ReplaceAll(test, "/", "$/^") + "$"
	tests.Args = slices.Concat(tests.Args, []string{"-test.failfast", "-test.timeout=20m", "-test.run", only}, flags)
	output, err := tests.CombinedOutput()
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
