package doctor

import (
	"cmp"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

// Status is what became of a rule.
type Status string

// The statuses.
const (
	Passed        Status = "passed"         // it judged something, left nothing out, and found no fault
	Failed        Status = "failed"         // it found something, of any severity
	NotApplicable Status = "not applicable" // there is nothing for it to judge
	Skipped       Status = "skipped"        // it found nothing, and could not judge all that there is
	Ignored       Status = "ignored"
)

// ReasonSeparator stands between the reasons of a rule that lacked several things.
const ReasonSeparator = "; "

// NotJudged stands between the subjects of an Unjudged and its reason.
const NotJudged = " not judged: "

// Coverage says how far a rule could look.
type Coverage struct {
	Rule   RuleID  `json:"rule"`
	Number int     `json:"number"`
	Status Status  `json:"status"`
	Reason *string `json:"reason"` // includes what Unjudged says
	// Complete is false if the rule lacked something that it needs, even if it found something in the rest.
	Complete bool `json:"complete"`
	// Judged counts the topics, groups or brokers on which the rule reached a verdict.
	Judged   int        `json:"judged_count"`
	Unjudged []Unjudged `json:"unjudged"`
}

// Unjudged is what a rule saw and could reach no verdict on, for one reason.
type Unjudged struct {
	Subjects []Subject `json:"subjects"`
	Reason   string    `json:"reason"` // with the way to a verdict
}

// String writes "topic a and topic b not judged: the reason".
func (u Unjudged) String() string {
	return words.Some(texts(u.Subjects), maxNames) + NotJudged + u.Reason
}

// Incomplete counts the rules that could not judge all that there is.
func (r *Report) Incomplete() (rules int) {
	for _, c := range r.Coverage {
		if !c.Complete && c.Status != Ignored {
			rules++
		}
	}
	return rules
}

// progress is what the running rule has said about its own work. A rule that says nothing does not pass.
type progress struct {
	judged   int
	unjudged []Unjudged
	excuse   string // why it does not apply
}

// judged notes a verdict, good or bad, on one more topic, group or broker.
func (a *audit) judged() { a.progress.judged++ }

// cannotJudge notes a subject that gets no verdict. The reason ends with the way to one, in brackets. It names no
// subject, since those with the same reason are listed together, and has no ReasonSeparator.
func (a *audit) cannotJudge(subject Subject, reason string) {
	all := &a.progress.unjudged
	i := slices.IndexFunc(*all, func(u Unjudged) bool { return u.Reason == reason })
	if i < 0 {
		i, *all = len(*all), append(*all, Unjudged{Reason: reason})
	}
	subject.Brokers, subject.Topics = filled(subject.Brokers), filled(subject.Topics)
	(*all)[i].Subjects = append((*all)[i].Subjects, subject)
}

// applies records why the running rule has nothing to check, unless it has.
func (a *audit) applies(condition bool, otherwise string) bool {
	if !condition {
		a.progress.excuse = otherwise
	}
	return condition
}

// can is for a condition without which the cluster as a whole cannot be judged for now.
func (a *audit) can(condition bool, otherwise string) bool {
	if !condition {
		a.cannotJudge(Subject{}, otherwise)
	}
	return condition
}

func (a *audit) run(rule Rule) Coverage {
	coverage := Coverage{Rule: rule.ID, Number: rule.Number, Status: Ignored, Unjudged: []Unjudged{}}
	if slices.Contains(a.config.Ignore, Ignore{Rule: rule.ID}) {
		return coverage
	}
	lacks, blind := a.lacking(rule.Needs)
	a.rule, a.progress = rule.ID, progress{}
	before := len(a.findings)
	if !blind || rule.ID == SkewCause { // of which one part needs no sample
		rule.check(a)
	}
	if !blind {
		coverage.Judged, coverage.Unjudged = a.progress.judged, filled(a.progress.unjudged)
	}
	lacks = append(lacks, texts(coverage.Unjudged)...)
	coverage.Complete = len(lacks) == 0
	if coverage.Complete {
		lacks, _ = a.lacking(rule.Uses)
	}
	coverage.Reason = optional(strings.Join(lacks, ReasonSeparator))
	switch {
	case len(a.findings) > before:
		coverage.Status = Failed
	case !coverage.Complete:
		coverage.Status = Skipped
	case coverage.Judged == 0:
		coverage.Status = NotApplicable
		coverage.Reason = optional(cmp.Or(a.progress.excuse, "there is no topic for it to judge"))
	default:
		coverage.Status = Passed
	}
	return coverage
}

// lacking says why sources are incomplete, and whether one of them is missing altogether.
func (a *audit) lacking(sources []admin.Source) (reasons []string, blind bool) {
	for _, source := range sources {
		if gap, ok := a.gap(source); ok {
			blind = blind || !gap.Partial
			if !slices.Contains(reasons, gap.Reason) {
				reasons = append(reasons, gap.Reason)
			}
		}
	}
	return reasons, blind
}

func (a *audit) gap(source admin.Source) (admin.Gap, bool) {
	switch {
	case source == admin.PlanFile && a.config.Plan == nil:
		return admin.Gap{Reason: "needs --plan"}, true
	case source == admin.EarlierLooks && len(a.Earlier) == 0:
		return admin.Gap{Reason: "needs --watch"}, true
	}
	gap, ok := a.Gaps[source]
	return gap, ok
}

// judgedTopics is topicsWhere for a rule that has all it needs to judge each of the topics.
func (a *audit) judgedTopics(test func(*admin.Topic) bool) []*admin.Topic {
	topics := a.topicsWhere(test)
	a.progress.judged += len(topics)
	return topics
}

// judgedBrokers notes a verdict on every broker that is up.
func (a *audit) judgedBrokers() { a.progress.judged += len(a.Brokers) }

// onPartita is for the rules that ask Partita's own requests. Only the brokers' settings tell it from Kafka.
func (a *audit) onPartita() bool {
	if gap, unknown := a.gap(admin.BrokerSettings); a.Software != admin.Partita && unknown && !gap.Partial {
		return a.can(false, "it may or may not be Partita, as "+gap.Reason)
	}
	return a.applies(a.Software == admin.Partita, "only Partita tells that")
}

func hasSettings(t *admin.Topic) bool { return t.Settings != nil }
