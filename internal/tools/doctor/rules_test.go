package doctor

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// ruleCase changes the healthy fixture. Want is the outline of the findings, and is empty for a near miss.
type ruleCase struct {
	name   string
	change func(*fixture)
	want   string
	says   string // part of their text
}

func TestRules(t *testing.T) {
	cases := maps.Clone(clusterCases)
	maps.Copy(cases, groupCases)
	maps.Copy(cases, keyCases)
	for _, rule := range Rules() {
		cases[rule.ID] = slices.Concat(cases[rule.ID], resizeCases[rule.ID], shareCases[rule.ID], fixCases[rule.ID])
		t.Run(string(rule.ID), func(t *testing.T) {
			fires := func(c ruleCase) bool { return strings.Contains(c.want, string(rule.ID)) }
			if !slices.ContainsFunc(cases[rule.ID], fires) ||
				!slices.ContainsFunc(cases[rule.ID], func(c ruleCase) bool { return !fires(c) }) {
				t.Error("the rule needs a case that fires and a near miss")
			}
			for _, c := range cases[rule.ID] {
				f := newFixture()
				c.change(f)
				report := f.diagnose()
				if got := outline(report, rule.ID); got != c.want || !strings.Contains(prose(report), c.says) {
					t.Errorf("%s: got %q, want %q and the words %q in:\n%s", c.name, got, c.want, c.says, prose(report))
				}
				if status := report.Coverage[rule.Number-1].Status; fires(c) != (status == Failed) {
					t.Errorf("%s: the rule's status is %q", c.name, status)
				}
				for _, finding := range report.Findings {
					if finding.Summary == "" || finding.Consequence == "" || finding.Fix.Advice == "" ||
						finding.Measure.Unit == "" {
						t.Errorf("%s: a part is missing from %+v", c.name, finding)
					}
				}
			}
		})
	}
}
