package throughput

import (
	"slices"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

// machine is what a report calls the measurer of limits, beside the brokers.
const machine = "machine"

var modes = []rig.Mode{rig.PartitaNoSync, rig.Kafka, rig.Partita, rig.KafkaFlush, rig.PartitaTLS, rig.KafkaTLS}

// workload gives a produce row, and perhaps a consume row.
type workload struct {
	name, label string
	load.Shape
	replicated, tls bool
	// The targets are ratios to Kafka: without syncing, with both syncing, and consuming. Zero leaves that out.
	target, syncedTarget, consumeTarget float64
}

var (
	bulk   = load.Shape{Partitions: 12, PerRequest: 6, PerBatch: 64, RecordBytes: 1024, Connections: 2, InFlight: 5}
	single = load.Shape{Partitions: 12, PerRequest: 1, PerBatch: 1, RecordBytes: 1024, Connections: 1, InFlight: 1}
	crowd  = load.Shape{Partitions: 12, PerRequest: 1, PerBatch: 1, RecordBytes: 1024, Connections: 64, InFlight: 1}
)

func small(zstd bool) load.Shape {
	return load.Shape{
		Partitions: 12, PerRequest: 6, PerBatch: 150, RecordBytes: 100, Connections: 2, InFlight: 5, Zstd: zstd,
	}
}

func wide(partitions int) load.Shape {
	return load.Shape{
		Partitions: partitions, PerRequest: 500, PerBatch: 1, RecordBytes: 1024, Connections: 2, InFlight: 5,
	}
}

// The widest comes last on its brokers, so that they need not delete it.
var workloads = []workload{
	{
		name: "12", label: "12 partitions, 64 KiB batches", Shape: bulk, tls: true, target: 1.4, syncedTarget: 2.5,
		consumeTarget: 1,
	},
	{name: "small", label: "150 records of 100 B a batch", Shape: small(false), target: 1.7},
	{name: "zstd", label: "the same with zstd", Shape: small(true), target: 1.3},
	{name: "connections", label: "64 connections", Shape: crowd, target: 1.4, syncedTarget: 5},
	{name: "single", label: "one record at a time", Shape: single, tls: true, target: 1.8, syncedTarget: 1.4},
	{name: "1000", label: "1,000 partitions", Shape: wide(1000), target: 2.5, syncedTarget: 30, consumeTarget: 1.2},
	{name: "10000", label: "10,000 partitions", Shape: wide(10_000), target: 3, consumeTarget: 2},
	{name: "replicas-12", label: "three replicas, 64 KiB batches", Shape: bulk, replicated: true, target: 2},
	{name: "replicas-single", label: "three replicas, one at a time", Shape: single, replicated: true, target: 2},
	{name: "replicas-1000", label: "three replicas, 1,000 partitions", Shape: wide(1000), replicated: true, target: 10},
}

func (w workload) produceRow() string { return "produce-" + w.name }
func (w workload) consumeRow() string { return "consume-" + w.name }

// keepsTopic says that one topic serves all rounds, because Kafka takes long to create it.
func (w workload) keepsTopic() bool { return w.Partitions >= 1000 }

// volume is the most that is written between two syncs of the machine, and what the consume row
// reads. It is small enough that the kernel does not slow writers to the disk's pace.
func (w workload) volume() int64 {
	if w.keepsTopic() {
		return 512 << 20
	}
	return 2 << 30
}

// limit is a row without a broker, and the case that it bounds.
type limit struct {
	report.Row
	host.Limit
	bounds report.Case
}

func newLimit(name, label, row string, m rig.Mode, l host.Limit) limit {
	return limit{report.Row{Name: "limit-" + name, Label: label}, l, report.Case{Row: row, Broker: m.Name}}
}

var limits = []limit{
	newLimit("cache", "page-cache writes", "produce-12", rig.PartitaNoSync, host.Limit{Workers: 2, Bytes: 64 << 10}),
	newLimit("round-trip", "loopback round trips", "produce-single", rig.PartitaNoSync, host.Limit{
		Workers: 1, Bytes: 1024, Loopback: true, Wait: true,
	}),
	newLimit("loopback", "loopback streams", "consume-12", rig.PartitaNoSync, host.Limit{
		Workers: 2, Bytes: 1 << 20, Loopback: true,
	}),
	newLimit("sync-bulk", "synced 2 MiB appends", "produce-12", rig.Partita, host.Limit{
		Workers: 2, Bytes: 2 << 20, Wait: true,
	}),
	newLimit("sync-single", "synced 1 KiB appends", "produce-single", rig.Partita, host.Limit{
		Workers: 1, Bytes: 1024, Wait: true,
	}),
}

func (w workload) goals(row string, target float64) []report.Goal {
	against := func(ours, theirs rig.Mode, target float64) report.Goal {
		return report.Against(row, ours.Name, theirs.Name, target)
	}
	goals := []report.Goal{against(rig.PartitaNoSync, rig.Kafka, target)}
	if row == w.produceRow() {
		if w.syncedTarget > 0 {
			goals = append(goals, against(rig.Partita, rig.KafkaFlush, w.syncedTarget))
		}
		goals = append(goals, against(rig.Partita, rig.Kafka, 0))
	}
	if w.tls {
		goals = append(goals, against(rig.PartitaTLS, rig.PartitaNoSync, 0), against(rig.KafkaTLS, rig.Kafka, 0),
			against(rig.PartitaTLS, rig.KafkaTLS, 0))
	}
	return goals
}

// newReport has every row and every goal. A broker is measured in the rows where a goal names it.
func newReport() *report.Report {
	r := new(report.Report)
	for _, w := range workloads {
		r.Rows = append(r.Rows, report.Row{Name: w.produceRow(), Label: "Produce, " + w.label})
		r.Goals = append(r.Goals, w.goals(w.produceRow(), w.target)...)
	}
	for _, w := range workloads {
		if w.consumeTarget > 0 {
			r.Rows = append(r.Rows, report.Row{Name: w.consumeRow(), Label: "Consume, " + w.label})
			r.Goals = append(r.Goals, w.goals(w.consumeRow(), w.consumeTarget)...)
		}
	}
	for _, l := range limits {
		r.Rows = append(r.Rows, l.Row)
		r.Goals = append(r.Goals, report.Goal{Case: l.bounds, Baseline: report.Case{Row: l.Name, Broker: machine}})
	}
	return r
}

func hasGoal(r *report.Report, c report.Case) bool {
	return slices.ContainsFunc(r.Goals, func(goal report.Goal) bool { return goal.Case == c || goal.Baseline == c })
}
