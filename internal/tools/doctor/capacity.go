package doctor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

const (
	kafkaBrokerReplicas    = 4_000
	kafkaClusterPartitions = 200_000
	kafkaBrokerSegments    = 25_000
	partitaBrokerReplicas  = 1_000_000 // the most that it is measured with
	nearLimit              = 0.8

	diskWarning, diskError = 0.85, 0.95
	minRollTime            = time.Minute
)

// limits returns the most replicas for a broker and partitions for the cluster, and how bad it is to pass them.
func (a *audit) limits() (broker, cluster int, severity Severity) {
	broker = kafkaBrokerReplicas
	cluster = kafkaClusterPartitions
	severity = Warning
	switch a.Software {
	case admin.Partita:
		broker, cluster = partitaBrokerReplicas, 0
		for _, b := range a.Brokers {
			cluster = max(cluster, b.MaxPartitions/10*9) // topics cannot be created beyond it, so warn ahead
		}
	case admin.Kafka:
		severity = Info
	case admin.KafkaZooKeeper:
	}
	if a.config.MaxReplicas > 0 {
		broker, severity = a.config.MaxReplicas, Warning
		if a.Software != admin.Partita {
			cluster = 0
		}
	}
	return broker, cluster, severity
}

func checkReplicaLimit(a *audit) {
	a.judgedBrokers()
	brokerLimit, clusterLimit, severity := a.limits()
	f := Finding{
		Severity:    severity,
		Consequence: "Each replica costs files and memory, and lengthens a restart and the outage after a crash.",
		Fix: Fix{
			Risk: MovesData,
			Advice: "Add brokers and rebalance, or retire topics that the rule unused-partitions names. " +
				"--max-replicas sets another limit.",
		},
	}
	if a.Software == admin.Partita {
		f.Consequence = "Each replica with data costs memory, and no topic can be created beyond max.partitions."
	}
	heavy, highest := a.over(countByBroker(a.Snapshot, holders), func(n int) bool { return n > brokerLimit })
	if len(heavy) > 0 {
		f.Subject, f.Measure = Subject{Brokers: heavy}, measure(highest, brokerLimit, "replicas on a broker")
		f.Summary = fmt.Sprintf("%s%s replicas, where %s is the advised most.",
			agree(len(heavy), "Has ", "Up to "), words.Number(highest), words.Number(brokerLimit))
		a.report(f)
	} else if total := a.PartitionCount(); clusterLimit > 0 && total > clusterLimit {
		f.Measure = measure(total, clusterLimit, "partitions in the cluster")
		f.Summary = fmt.Sprintf("Has %s partitions, where %s is the advised most.",
			words.Number(total), words.Number(clusterLimit))
		f.Fix = Fix{Advice: "Retire topics that the rule unused-partitions names, or put new ones on another cluster."}
		a.report(f)
	}
}

func checkDisks(a *audit) {
	var full []int32
	var worst admin.LogDir
	used := func(d admin.LogDir) float64 { return ratio(d.TotalBytes-d.UsableBytes, d.TotalBytes) }
	for _, b := range a.Brokers {
		known := false
		for _, dir := range b.Dirs {
			if dir.Offline || dir.TotalBytes <= 0 || dir.UsableBytes < 0 {
				continue
			}
			known = true
			if used(dir) >= diskWarning {
				full = append(full, b.ID)
			}
			if used(dir) > used(worst) {
				worst = dir
			}
		}
		if known {
			a.judged()
		} else if len(b.Dirs) > 0 {
			a.cannotJudge(Subject{Brokers: []int32{b.ID}}, "no size of a disk is reported (Kafka does from 3.3)")
		}
	}
	if len(a.down) > 0 {
		a.cannotJudge(Subject{Brokers: a.down}, brokerDown)
	}
	if len(full) == 0 {
		return
	}
	f := Finding{
		Severity: Warning, Subject: Subject{Brokers: distinct(full)},
		Summary: fmt.Sprintf("The %s under %s is %s full, with %s left.", agree(len(full), "disk", "fullest disk,"),
			worst.Path+agree(len(full), "", ","), percent(used(worst)), size(float64(worst.UsableBytes))),
		Measure:     measure(100*used(worst), 100*diskWarning, "percent full"),
		Consequence: "A full disk takes the broker's replicas offline.",
		Fix: Fix{
			Advice: "Enlarge the disk, or add brokers and rebalance. " +
				"Shorter retention frees space too, by deleting records.",
		},
	}
	if a.Software == admin.Partita {
		f.Consequence = "A node with a full disk refuses writes."
	}
	if used(worst) >= diskError {
		f.Severity, f.Measure.Threshold = Error, 100*diskError
	}
	a.report(f)
}

// rollTime estimates how long a partition's segment stays open.
func (a *audit) rollTime(s *admin.Settings, p *admin.Partition) time.Duration {
	if p.Log != nil && a.dated(p.Log) && s.SegmentBytes > 0 {
		records, window := a.written(p.Log, time.Hour)
		if rate := records * p.RecordBytes() / window.Seconds(); rate*s.SegmentAge.Seconds() > float64(s.SegmentBytes) {
			return time.Duration(float64(s.SegmentBytes) / rate * float64(time.Second)).Round(time.Millisecond)
		}
	}
	return s.SegmentAge
}

// segments estimates how many a replica has.
func (a *audit) segments(s *admin.Settings, p *admin.Partition) int {
	if s == nil || s.Tiered || s.SegmentBytes <= 0 {
		return 1
	}
	count := 1 + p.Bytes/s.SegmentBytes
	if log := p.Log; log != nil && !log.First.IsZero() && !s.Compacted && s.SegmentAge > 0 {
		age := a.Taken.Sub(log.First)
		if s.Retention > 0 { // a record that seems older was stamped so by its producer
			age = min(age, s.Retention)
		}
		count = max(count, min(int64(age/s.SegmentAge), int64(log.End-log.Start)))
	}
	return int(count)
}

func checkSegments(a *audit) {
	shortest := minRollTime
	hasty := a.topicsWhere(func(t *admin.Topic) bool {
		if t.Settings == nil || t.Settings.Tiered || t.Settings.SegmentAge <= 0 {
			return false
		}
		a.judged()
		roll := minRollTime
		for _, p := range t.Partitions {
			roll = min(roll, a.rollTime(t.Settings, p))
		}
		shortest = min(shortest, roll)
		return roll < minRollTime
	})
	if len(hasty) > 0 {
		a.report(Finding{
			Severity: Warning, Subject: about(hasty...), Confidence: Likely,
			Summary:     "A new segment starts as often as every " + span(shortest) + ".",
			Measure:     measure(shortest.Seconds(), minRollTime.Seconds(), "seconds a segment"),
			Consequence: "Small files pile up until retention removes them.",
			Fix:         a.segmentFix(hasty),
		})
	}
	if a.Software == admin.Partita && a.config.MaxSegments == 0 {
		return // it keeps no segment open or mapped
	}
	limit, counts := cmp.Or(a.config.MaxSegments, kafkaBrokerSegments), map[int32]int{}
	for _, t := range a.Topics {
		for _, p := range t.Partitions {
			for _, id := range p.Replicas {
				counts[id] += a.segments(t.Settings, p)
			}
		}
	}
	if heavy, highest := a.over(counts, func(n int) bool { return n > limit }); len(heavy) > 0 {
		a.report(Finding{
			Severity: Warning, Subject: Subject{Brokers: heavy}, Confidence: Likely,
			Summary: fmt.Sprintf("About %s segments on one broker.", words.Number(highest)),
			Measure: measure(highest, limit, "estimated segments"),
			Consequence: "Kafka holds a descriptor and two memory maps for each, " +
				"and Linux's default limits stop it near 32,000.",
			Fix: Fix{
				Advice: "Raise vm.max_map_count and the open-file limit and say so with --max-segments, " +
					"or use larger segments.",
			},
		})
	}
}
