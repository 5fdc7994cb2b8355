package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

func checkPlan(a *audit) {
	var missing []string
	var commands []string
	for _, planned := range a.config.Plan {
		t := a.Topic(planned.Name)
		switch {
		case a.ignores(planned.Name) || t != nil && t.Excluded:
		case t == nil:
			a.judged()
			flags := []string{"--partitions", strconv.Itoa(planned.Partitions)}
			if planned.Replicas > 0 {
				flags = append(flags, "--replicas", strconv.Itoa(planned.Replicas))
			}
			flags = append(flags, planned.SettingFlags...)
			missing = append(missing, planned.Name)
			commands = append(commands, a.partita("topic create", planned.Name, flags...))
		default:
			a.judged()
			a.checkPlannedShape(t, planned)
			a.checkPlannedPeak(t, planned)
		}
	}
	if len(missing) > 0 {
		a.report(Finding{
			Severity: Error, Subject: Subject{Topics: missing},
			Summary:     "In the plan, but not in the cluster, or hidden from this user.",
			Measure:     measure(len(missing), 0, "missing topics"),
			Consequence: "The first producer fails, or creates it with the brokers' default count.",
			Fix: Fix{
				Advice:   "Create what is missing, with the plan's settings.",
				Commands: commands,
			},
		})
	}
}

func (a *audit) checkPlannedShape(t *admin.Topic, planned PlannedTopic) {
	if count := len(t.Active()); count < planned.Partitions {
		to := planned.Partitions
		if a.Software == admin.Partita && len(a.config.partners(t.Name)) == 0 {
			to = multiple(count, to)
		}
		a.report(Finding{
			Severity: Error, Subject: about(t),
			Summary: fmt.Sprintf("Has %s, and the plan asks for %s.",
				words.Count(count, "partition"), words.Number(planned.Partitions)),
			Measure:     measure(count, planned.Partitions, "partitions"),
			Consequence: "At the planned peak its producers or consumers cannot keep up.",
			Fix:         a.resize(to, t),
		})
	}
	if t.ReplicationFactor() < planned.Replicas {
		want := strconv.Itoa(planned.Replicas)
		a.report(Finding{
			Severity: Error, Subject: about(t),
			Summary: fmt.Sprintf("Has %s, and the plan asks for %s.",
				words.Count(t.ReplicationFactor(), "replica"), want),
			Measure:     measure(t.ReplicationFactor(), planned.Replicas, "replicas"),
			Consequence: "It does not survive the failures that the plan allows for.",
			Fix: a.reassign("Raise the replica count to "+want+".",
				a.even([]*admin.Topic{t}, planned.Replicas), "--replicas", want),
		})
	}
}

// peakRates returns the highest rates, for each second, of the last five minutes and of each hour of the last day.
func peakRates(t *admin.Topic) (records, bytes float64) {
	between := func(from, to time.Duration) {
		var n, stored float64
		for _, p := range t.Partitions {
			start, known := p.Log.At[from]
			end, alsoKnown := p.Log.At[to]
			if to == 0 {
				end, alsoKnown = p.Log.End, true
			}
			if known && alsoKnown {
				n, stored = n+float64(end-start), stored+float64(end-start)*p.RecordBytes()
			}
		}
		records, bytes = max(records, n/(from-to).Seconds()), max(bytes, stored/(from-to).Seconds())
	}
	between(admin.Behind, 0)
	for age := time.Hour; age <= admin.Day; age += time.Hour {
		between(age, age-time.Hour)
	}
	return records, bytes
}

func (a *audit) checkPlannedPeak(t *admin.Topic, planned PlannedTopic) {
	if planned.PeakRecords == 0 && planned.PeakBytes == 0 {
		return
	}
	if slices.ContainsFunc(t.Partitions, func(p *admin.Partition) bool {
		return p.Log == nil || p.Log.At == nil || planned.PeakRecords == 0 && !a.SizeKnown(p)
	}) {
		a.cannotJudge(about(t), "offsets or sizes are missing to find the peak (see --acls, or mend what is offline)")
		return
	}
	if planned.PeakRecords == 0 && slices.ContainsFunc(t.Partitions, func(p *admin.Partition) bool {
		return p.Log.OnlyInBucket() && p.Log.At[admin.Day] < p.Log.End
	}) {
		a.cannotJudge(about(t), "no record is left on a disk to tell their size (plan its peak in records)")
		return
	}
	if !a.allDated(t) {
		a.cannotJudge(about(t), undated)
		return
	}
	f := Finding{
		Severity: Warning, Subject: about(t), Confidence: Likely,
		Consequence: "The plan's headroom is being used up, and its counts may no longer be enough.",
		Fix:         Fix{Advice: "Raise the peak in the plan file, and run `partita plan` again."},
	}
	switch records, bytes := peakRates(t); {
	case planned.PeakRecords > 0 && records > planned.PeakRecords:
		f.Summary = fmt.Sprintf("Took %.1f records a second within the last day, and the plan's peak is %.1f.",
			records, planned.PeakRecords)
		f.Measure = measure(records, planned.PeakRecords, "records a second")
	case planned.PeakRecords == 0 && planned.PeakBytes > 0 && bytes > planned.PeakBytes:
		f.Summary = fmt.Sprintf("Took %s/s within the last day, and the plan's peak is %s/s.",
			size(bytes), size(planned.PeakBytes))
		f.Measure = measure(bytes, planned.PeakBytes, "bytes a second")
	default:
		return
	}
	a.report(f)
}
