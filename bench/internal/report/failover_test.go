package report

import (
	"strings"
	"testing"
)

func TestFailoverJudgesMediansAgainstGoals(t *testing.T) {
	ours, theirs := Case{"kill", "ours"}, Case{"kill", "theirs"}
	goals := []Goal{{ours, "theirs", 10}, {ours, "theirs", 11}, {ours, "absent", 1}, {Case{"freeze", "ours"}, "theirs", 1}}
	outages := []Outage{{theirs, 9}, {ours, 8}, {ours, 0.5}, {ours, 1}, {theirs, 11}}
	const want = `machine

FAULT  BROKER  MEDIAN s  SPREAD         ROUNDS
kill   ours    1.00      0.50 to 8.00   3
kill   theirs  10.00     9.00 to 11.00  2

FAULT  BROKER  AGAINST  SOONER  TARGET
kill   ours    theirs   10.0×   10×, met
kill   ours    theirs   10.0×   11×, missed
`
	var text strings.Builder
	err := NewFailover("machine", []string{"kill", "freeze"}, []string{"ours", "theirs"}, goals, outages).WriteText(&text)
	if err != nil || text.String() != want {
		t.Errorf("error %v; got\n%s", err, &text)
	}
}
