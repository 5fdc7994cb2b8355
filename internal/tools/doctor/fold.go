package doctor

import "slices"

// cause describes the finding that would explain another: one of that rule,
// whose subject includes this one.
type cause struct {
	rule    RuleID
	subject Subject
}

func (c cause) is(f *Finding) bool {
	s := c.subject
	return !f.explainsNothing && (s.Group == nil || f.Subject.Group != nil && *s.Group == *f.Subject.Group) &&
		len(without(s.Brokers, f.Subject.Brokers)) == 0 &&
		!slices.ContainsFunc(s.Topics, func(name string) bool { return !slices.Contains(f.Subject.Topics, name) })
}

// fold moves each finding whose cause is among the others into that one, which
// becomes at least as severe. A symptom stands alone if its cause is ignored.
// Causes among rules form no cycle.
func fold(findings []Finding) []Finding {
	byRule := map[RuleID][]*Finding{}
	for i := range findings {
		byRule[findings[i].Rule] = append(byRule[findings[i].Rule], &findings[i])
	}
	var root func(*Finding) *Finding
	root = func(f *Finding) *Finding {
		for _, c := range f.causes {
			if i := slices.IndexFunc(byRule[c.rule], c.is); i >= 0 {
				return root(byRule[c.rule][i])
			}
		}
		return f
	}
	var roots []*Finding
	for i := range findings {
		f := &findings[i]
		into := root(f)
		if into == f {
			roots = append(roots, f)
			continue
		}
		into.Related = append(into.Related, Related{f.Rule, f.Subject, f.Summary, f.Measure})
		if f.Severity.AtLeast(into.Severity) {
			into.Severity = f.Severity
		}
	}
	folded := make([]Finding, len(roots))
	for i, f := range roots {
		folded[i] = *f
	}
	return folded
}
