package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/doctor"
)

// These keep the default report to about a screen.
const (
	detailHeight   = 24 // the line after which findings get one line each
	maxBriefs      = 10
	maxKeyedTopics = 8
	maxSkipReasons = 10
)

// judgedInPart is how the tally counts a rule that was skipped for only some of its subjects.
const judgedInPart doctor.Status = "judged only a part"

// doctorText writes a report for a terminal.
type doctorText struct {
	*doctor.Report
	job   *doctorJob
	width int
}

func (t doctorText) write(page *render.Page) {
	t.heading(page)
	shown := slices.DeleteFunc(slices.Clone(t.Findings), func(f doctor.Finding) bool {
		isSkew := f.Rule == doctor.HotPartition || f.Rule == doctor.SkewCause
		return f.Severity == doctor.Info && !isSkew && !t.job.all && t.job.gate != doctor.Info
	})
	hidden := len(t.Findings) - len(shown)
	for len(shown) > 0 && (t.job.all || len(shown) == 1 || page.Height() < detailHeight) {
		t.finding(page, shown[0])
		shown = shown[1:]
	}
	t.briefs(page, shown)
	t.keys(page)
	if t.job.all {
		t.coverageTable(page)
	}
	page.Line("")
	t.tally(page, hidden+len(shown) > 0)
	if !t.job.all {
		t.skips(page)
	}
}

func (t doctorText) heading(page *render.Page) {
	c := t.Cluster
	software := map[admin.Software]string{
		admin.Partita: "Partita", admin.Kafka: "Kafka", admin.KafkaZooKeeper: "Kafka with ZooKeeper",
	}[c.Software]
	topics := words.Count(c.Topics, "topic")
	if c.ExcludedTopics > 0 {
		topics = words.Number(c.Topics) + " of " + words.Count(c.Topics+c.ExcludedTopics, "topic")
	}
	address, _, _ := strings.Cut(t.job.config.Address, ",")
	page.Styled(0, t.width, render.Bold.Of(software+" at "+address),
		render.Plain.Of(fmt.Sprintf(": %s, %s, %s and %s seen.",
			words.Count(c.Brokers, "broker"), topics, words.Count(c.Partitions, "partition"),
			words.Count(c.Groups, "group"))))
	if c.Topics+c.ExcludedTopics == 0 {
		page.Styled(0, t.width,
			render.Faint.Of("Topics that this user may not describe are invisible; --acls shows what an audit needs."))
	}
}

// briefs lists findings without their details.
func (t doctorText) briefs(page *render.Page, findings []doctor.Finding) {
	if len(findings) > 0 {
		page.Line("")
	}
	for _, f := range findings[:min(len(findings), maxBriefs)] {
		page.Styled(0, t.width, findingTitle(f)...)
	}
	if len(findings) > maxBriefs {
		page.Styled(findingIndent, 0, render.Faint.Of("and "+words.Number(len(findings)-maxBriefs)+" more"))
	}
}

// keys says which client wrote each sampled topic.
func (t doctorText) keys(page *render.Page) {
	keyed := slices.DeleteFunc(slices.Clone(t.Keys), func(k doctor.TopicKeys) bool {
		return k.Verdict == doctor.NoKeys && !t.job.all
	})
	var rows [][]string
	for _, k := range keyed {
		var hashes []string
		for _, h := range k.Hashes {
			hashes = append(hashes, h.Hash.String())
		}
		written := string(k.Verdict)
		switch {
		case k.Verdict == doctor.OneHash:
			written = hashes[0] + " (" + k.Hashes[0].Clients + ")"
		case k.Verdict == doctor.Mixed:
			written = "mixed: " + words.Some(hashes, len(hashes))
		case len(hashes) > 0:
			written = "partly " + words.Some(hashes, len(hashes)) + ", partly custom or unknown"
		}
		if len(k.EarlierCounts) > 0 {
			written += ", once with " + words.Count(k.EarlierCounts[0], "partition")
		}
		if t.job.all || len(rows) < maxKeyedTopics {
			rows = append(rows, []string{k.Topic, words.Number(k.Records), words.Number(k.Distinct), written})
		}
	}
	page.Table([]string{"TOPIC", "SAMPLED", "KEYS", "HASH"}, rows)
	if len(rows) < len(keyed) {
		page.Line("and %s more, which --all lists", words.Number(len(keyed)-len(rows)))
	}
}

func (t doctorText) coverageTable(page *render.Page) {
	var rows [][]string
	for _, c := range t.Coverage {
		rows = append(rows, []string{
			fmt.Sprint(c.Number), string(c.Rule), string(c.Status), words.Number(c.Judged), orNone(c.Reason),
		})
	}
	page.Table([]string{"#", "RULE", "STATUS", "JUDGED", "WHY, OR WHAT IT LACKED"}, rows)
}

func (t doctorText) tally(page *render.Page, more bool) {
	errs, warnings, notes := t.Count(doctor.Error), t.Count(doctor.Warning), t.Count(doctor.Info)
	verdict := render.Green.Of("No errors or warnings.")
	if t.Incomplete() > 0 {
		verdict = render.Plain.Of("No errors or warnings in what was judged.")
	}
	if errs > 0 {
		verdict = render.Red.Of(words.Count(errs, "error") + " and " + words.Count(warnings, "warning") + ".")
	} else if warnings > 0 {
		verdict = render.Yellow.Of("No errors, and " + words.Count(warnings, "warning") + ".")
	}
	rest := ""
	if notes > 0 {
		rest = " " + words.Count(notes, "note") + "."
	}
	if more {
		rest += " --all shows everything in full."
	}
	page.Styled(0, t.width, verdict, render.Plain.Of(rest))

	counts := map[doctor.Status]int{}
	for _, c := range t.Coverage {
		if c.Status == doctor.Skipped && c.Judged > 0 {
			counts[judgedInPart]++
		} else {
			counts[c.Status]++
		}
	}
	var parts []string
	for _, status := range []doctor.Status{
		doctor.Passed, doctor.Failed, doctor.NotApplicable, doctor.Ignored, judgedInPart, doctor.Skipped,
	} {
		if n := counts[status]; n > 0 && status == doctor.Failed {
			parts = append(parts, fmt.Sprint(n, " found something"))
		} else if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", status))
		}
	}
	page.Styled(0, t.width, render.Plain.Of(fmt.Sprintf("%d rules: %s.", len(t.Coverage), strings.Join(parts, ", "))))
}

// skips lists the rules that could not run in full, by reason.
func (t doctorText) skips(page *render.Page) {
	var reasons []string
	rules := map[string][]string{}
	for _, c := range t.Coverage {
		if c.Complete || c.Reason == nil {
			continue
		}
		for reason := range strings.SplitSeq(*c.Reason, doctor.ReasonSeparator) {
			if rules[reason] == nil {
				reasons = append(reasons, reason)
			}
			rules[reason] = append(rules[reason], string(c.Rule))
		}
	}
	for _, reason := range reasons[:min(len(reasons), maxSkipReasons)] {
		ids := render.Faint.Of(words.Some(rules[reason], 4))
		if strings.Contains(reason, doctor.NotJudged) {
			page.Styled(2, t.width, render.Plain.Of(reason+" "), render.Faint.Of("["+ids.Text+"]"))
		} else {
			page.Styled(2, t.width, render.Plain.Of(reason+": "), ids)
		}
	}
	if len(reasons) > maxSkipReasons {
		page.Styled(2, t.width, render.Plain.Of("and further reasons, which --all lists"))
	}
}
