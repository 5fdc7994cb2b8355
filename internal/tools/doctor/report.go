package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/balance"
)

// Report is the result of an audit. Its JSON form is a promise to scripts, and no list in it is null.
type Report struct {
	Taken    time.Time   `json:"taken"`
	Cluster  Cluster     `json:"cluster"`
	Findings []Finding   `json:"findings"` // the worst first, then by rule and subject
	Keys     []TopicKeys `json:"keys"`     // of each sampled topic
	Coverage []Coverage  `json:"coverage"` // of every rule
}

// Cluster says how much was seen. What the user may not describe is left out without an error.
type Cluster struct {
	ID             string         `json:"id"`
	Software       admin.Software `json:"software"`
	Version        *string        `json:"version"`
	Brokers        int            `json:"broker_count"`
	Topics         int            `json:"topic_count"`
	ExcludedTopics int            `json:"excluded_topic_count"`
	Partitions     int            `json:"partition_count"`
	Groups         int            `json:"group_count"`
}

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	Info    Severity = "info"
	Warning Severity = "warning"
	Error   Severity = "error"
)

func (s Severity) rank() int { return slices.Index([]Severity{Info, Warning, Error}, s) }

// AtLeast reports whether s is as bad as other, or worse.
func (s Severity) AtLeast(other Severity) bool { return s.rank() >= other.rank() }

// Confidence is how far a finding can be trusted.
type Confidence string

// The confidences.
const (
	Certain Confidence = "certain" // the cluster said so
	Likely  Confidence = "likely"  // it rests on a sample, an estimate or producers' timestamps
)

// Finding is one thing that is wrong.
type Finding struct {
	Rule        RuleID     `json:"rule"`
	Severity    Severity   `json:"severity"`
	Subject     Subject    `json:"subject"`
	Summary     string     `json:"summary"`
	Measure     Measure    `json:"measure"`
	Consequence string     `json:"consequence"`
	Confidence  Confidence `json:"confidence"`
	Chart       *Chart     `json:"chart"`
	Fix         Fix        `json:"fix"`
	// Related are the findings of other rules that have the same cause.
	Related []Related `json:"related"`

	causes          []cause // the first of these that is reported takes this finding in
	explainsNothing bool    // it reports no fault, so it is not the cause of one
}

// Related is a finding that was folded into another.
type Related struct {
	Rule    RuleID  `json:"rule"`
	Subject Subject `json:"subject"`
	Summary string  `json:"summary"`
	Measure Measure `json:"measure"`
}

// Subject is what a finding is about.
type Subject struct {
	Brokers []int32  `json:"brokers"`
	Topics  []string `json:"topics"`
	Group   *string  `json:"group"`
}

// maxNames bounds a list of names in a sentence.
const maxNames = 3

// String writes "group g on topic t", "brokers 1 and 2" or "cluster".
func (s Subject) String() string {
	switch {
	case s.Group != nil && len(s.Topics) > 0:
		return "group " + *s.Group + " on " + listed("topic", s.Topics)
	case s.Group != nil:
		return "group " + *s.Group
	case len(s.Brokers) > 0:
		return listed("broker", texts(s.Brokers))
	case len(s.Topics) > 0:
		return listed("topic", s.Topics)
	}
	return "cluster"
}

func listed(noun string, names []string) string {
	if len(names) > 1 {
		noun += "s"
	}
	return noun + " " + words.Some(names, maxNames)
}

func texts[T any](items []T) []string {
	all := make([]string, len(items))
	for i, item := range items {
		all[i] = fmt.Sprint(item)
	}
	return all
}

// Measure is the number that a rule judged, and the one that it was held against.
type Measure struct {
	Value     float64 `json:"value"`
	Threshold float64 `json:"threshold"`
	Unit      string  `json:"unit"`
}

// Chart is a bar chart.
type Chart struct {
	Title string `json:"title"`
	Label string `json:"label"` // what a bar's id numbers: "partition" or "broker"
	Bars  []Bar  `json:"bars"`
}

// Bar is one bar of a chart.
type Bar struct {
	ID     int32 `json:"id"`
	Value  int64 `json:"value"`
	Marked bool  `json:"marked"` // the finding is about this one
}

// Risk is what following a fix may cost.
type Risk string

// The risks.
const (
	Safe         Risk = "safe"
	MovesData    Risk = "moves data"
	Irreversible Risk = "irreversible"
)

// Fix is what to do about a finding. Nothing here ever runs it.
type Fix struct {
	Risk     Risk     `json:"risk"`
	Advice   string   `json:"advice"`
	Commands []string `json:"commands"` // quoted for a POSIX shell
	Rollback []string `json:"rollback"`
	Files    []File   `json:"files"` // that the commands read
	// Steps is set if the commands are one procedure, of which no part may be left out.
	Steps bool `json:"-"`

	moves []balance.Move // of the commands, if they make just these
	aim   string         // of those moves
}

// File is a file that a fix needs. Its name is made of a rule's id, and holds nothing from the cluster.
type File struct {
	Name    string `json:"name"`
	Content string `json:"content"`
}

// Count returns how many findings have exactly that severity.
func (r *Report) Count(severity Severity) (n int) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}
