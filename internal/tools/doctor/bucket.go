package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/tools/admin"
)

const stalledUploads = "A restore would lack the newer records, and tiered topics keep those on their disks."

func checkBucket(a *audit) {
	if !a.onPartita() {
		return
	}
	b := a.Bucket
	if _, unknown := a.gap(admin.Uploads); b == nil {
		a.applies(unknown, "the cluster has no bucket")
		return
	}
	if len(a.down) > 0 {
		a.cannotJudge(Subject{Brokers: a.down}, brokerDown)
	}
	if len(b.Unseen) > 0 {
		a.cannotJudge(Subject{Brokers: b.Unseen}, "it tells of no bucket (give every node the same remote.storage.url)")
	}
	f, found := bucketFinding(b)
	if found {
		f.Fix.Commands = []string{a.partita("cluster status", "")}
		a.report(f)
	}
	if found || a.can(b.RestoresTo != nil, "the first backup is not due yet (ask again after an upload interval)") {
		a.judged()
	}
}

func bucketFinding(b *admin.Bucket) (f Finding, found bool) {
	failing := b.Failing()
	switch {
	case b.Disowned:
		return Finding{
			Severity: Error, Summary: "The bucket " + b.URL + " has later metadata than this cluster.",
			Measure:     measure(1, 0, "later owners"),
			Consequence: "This cluster has no backup any more, and a restored one may delete its tiered records.",
			Fix: Fix{Advice: "If the cluster was restored elsewhere, move the clients there. " +
				"To keep this one instead, stop the other, and restart one node with --reclaim-bucket, " +
				"which loses what only the bucket names."},
		}, true
	case b.Late && b.RestoresTo == nil:
		f = Finding{
			Severity: Error, Summary: "The bucket still has no complete backup after " + span(b.Allowed()) + ".",
			Measure: measure(0, 1, "backups"), Consequence: stalledUploads,
		}
	case b.Late:
		f = Finding{
			Severity: Error, Summary: "The bucket is " + span(b.Behind()) + " behind.", Consequence: stalledUploads,
			Measure: measure(b.Behind().Seconds(), b.Allowed().Seconds(), "seconds"),
		}
	case len(failing) > 0:
		f = Finding{
			Severity: Warning, Measure: measure(len(failing), 0, "failing jobs"),
			Consequence: "While that lasts the backup may fall behind, and consumers wait for old records.",
		}
	default:
		return f, false
	}
	if len(failing) == 0 {
		f.Fix.Advice = "No node reports an error. Start any that is down: a partition without a leader holds the " +
			"backup still. Otherwise the nodes take records faster than the bucket does."
		return f, true
	}
	for _, failure := range failing {
		f.Subject.Brokers = append(f.Subject.Brokers, failure.Node)
	}
	f.Subject.Brokers = slices.Compact(f.Subject.Brokers)
	first := failing[0]
	f.Summary = strings.TrimSpace(fmt.Sprintf("%s The bucket's job %s failed on broker %d, %s ago: %s.",
		f.Summary, first.Job, first.Node, span(first.Ago()), strings.TrimSuffix(first.Error, ".")))
	f.Fix.Advice = "Mend what the error names: the bucket, the way to it, or the credentials. " +
		"The nodes try again by themselves, and the status has each one's last error."
	return f, true
}
