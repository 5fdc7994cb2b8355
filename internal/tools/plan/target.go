package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// Target is the kind of broker that a plan is for.
type Target string

// The targets.
const (
	Partita        Target = "partita"
	Kafka          Target = "kafka"
	KafkaZooKeeper Target = "kafka-zookeeper"
)

// figures are what partitions cost on a target. Zero is no such cost or limit.
type figures struct {
	replicasPerBroker, partitionsPerCluster, segmentsPerBroker int

	filesPerSegment, mapsPerSegment int
	// sharedFiles is the most that a broker keeps open, however many replicas share them.
	sharedFiles int
	// Every replica takes memoryAsleep, and up to mostAwake of a broker's take memoryAwake more.
	memoryAsleep, memoryAwake units.Bytes
	mostAwake                 int

	// Where partitions share files, retention deletes extents: of at most this size, and so small that it keeps
	// extentsRetained or more. Deleted records stay in a file that holds live ones for up to eraseTime.
	extent          units.Bytes
	extentsRetained int
	eraseTime       units.Seconds

	// An outage is the detection, then a time for each leader to move, and if the controller died a
	// time for each partition.
	detection, perLeader, perPartition units.Seconds
}

var targets = map[Target]figures{
	// The peaks of `bench/run million` with 100,000 and a million partitions, under ulimit -n 1024. The defaults of
	// max.partitions, max.awake.partitions and log.erase.max.ms. SIGSTOP of a broker, and kill -9 of one of three
	// with 10,000 partitions.
	Partita: {
		replicasPerBroker: 1_000_000, partitionsPerCluster: 2_000_000, sharedFiles: 537,
		memoryAsleep: 650, memoryAwake: 3300, mostAwake: 128 << 10,
		extent: 32 * units.MiB, extentsRetained: 8, eraseTime: units.Day,
		detection: 2.1, perLeader: 0.39 / (10_000.0 / 3),
	},
	// Providers' advice, Linux's default vm.max_map_count, and broker.session.timeout.ms.
	Kafka: {replicasPerBroker: 4000, segmentsPerBroker: 32_000, filesPerSegment: 1, mapsPerSegment: 2, detection: 9},
	// The old rules of thumb, which are pessimistic, and zookeeper.session.timeout.ms.
	KafkaZooKeeper: {
		replicasPerBroker: 4000, partitionsPerCluster: 200_000, segmentsPerBroker: 32_000, filesPerSegment: 2,
		mapsPerSegment: 2,
		detection:      18, perLeader: 0.010, perPartition: 0.002,
	},
}

// memoryOf is the peak that so many replicas cost one broker, if all are in use.
func (f figures) memoryOf(replicas int) units.Bytes {
	return units.Bytes(replicas)*f.memoryAsleep + units.Bytes(min(replicas, f.mostAwake))*f.memoryAwake
}

// filesOf words what so many replicas with one segment each cost a cluster.
func (f figures) filesOf(replicas int) string {
	if f.sharedFiles > 0 {
		return f.memoryOf(replicas).Binary() + " of the brokers' memory"
	}
	return words.Count(replicas*f.filesPerSegment, "open file")
}

// costs spreads the cluster's segments, replicas and leaders over its brokers.
func (f figures) costs(c *Cluster, segments int, replicated bool) Costs {
	costs := Costs{Segments: ceilDiv(segments, c.Brokers)}
	costs.OpenFiles = f.sharedFiles + costs.Segments*f.filesPerSegment
	costs.MemoryMaps = costs.Segments * f.mapsPerSegment
	costs.Memory = known(f.memoryOf(ceilDiv(c.Replicas, c.Brokers)))
	if replicated && c.Brokers > 1 {
		outage := f.detection + f.perLeader*units.Seconds(ceilDiv(c.Partitions, c.Brokers))
		costs.Outage = new(units.Seconds(neat(float64(outage))))
		if f.perPartition > 0 {
			costs.ControllerOutage = new(units.Seconds(neat(float64(outage +
				f.perPartition*units.Seconds(c.Partitions)))))
		}
	}
	return costs
}

// command creates or grows a topic. A valid topic name needs no quoting, but may start with a dash.
func (target Target) command(t *sizing) string {
	const kafkaTopics = `kafka-topics.sh --bootstrap-server "$BROKERS"`
	count := t.out.Partitions
	var command, options string
	switch {
	case t.out.Action == Create && target == Partita:
		command = "partita topic create"
		options = fmt.Sprintf("--partitions %d --replicas %d%s", count, t.replicas, t.settings())
	case t.out.Action == Create:
		return fmt.Sprintf("%s --create --topic=%s --partitions %d --replication-factor %d%s",
			kafkaTopics, t.name, count, t.replicas, t.settings())
	case t.out.Action != Grow:
		return ""
	case target != Partita:
		return fmt.Sprintf("%s --alter --topic=%s --partitions %d", kafkaTopics, t.name, count)
	default:
		command, options = "partita topic grow", fmt.Sprintf("--to %d", count)
		if !t.out.Resize.OrderKept {
			options += " --unordered"
		}
	}
	return spellCommand(command, options, t.name)
}

func spellCommand(command, options string, names ...string) string {
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "-") }) {
		return command + " " + options + " -- " + strings.Join(names, " ")
	}
	return command + " " + strings.Join(names, " ") + " " + options
}

// growTogether gives one command to the joined topics that grow in order. One
// after the other, their counts would differ for as long as the first is held.
func growTogether(set []*sizing) {
	names := make(map[int][]string) // by count, which differs where it is pinned
	ordered := slices.DeleteFunc(slices.Clone(set), func(t *sizing) bool {
		return t.out.Command == nil || t.out.Action != Grow || !t.out.Resize.OrderKept
	})
	for _, t := range ordered {
		names[t.out.Partitions] = append(names[t.out.Partitions], t.name)
	}
	for _, t := range ordered {
		t.out.Command = new(spellCommand("partita topic grow", fmt.Sprint("--to ", t.out.Partitions),
			names[t.out.Partitions]...))
	}
}

// settings are the flags for the topic settings that the input gave.
func (t *sizing) settings() string {
	var flags strings.Builder
	if t.compacts() {
		fmt.Fprintf(&flags, " --config cleanup.policy=%s", t.cleanup)
	}
	switch {
	case !t.deletes() || !t.given.has("retention"):
	case t.retention == forever:
		flags.WriteString(" --config retention.ms=-1")
	default:
		fmt.Fprintf(&flags, " --config retention.ms=%d", ceil(t.retention*1000))
	}
	if t.deletes() && t.retentionSize > 0 {
		fmt.Fprintf(&flags, " --config retention.bytes=%d", ceil(t.retentionSize/units.Bytes(t.out.Partitions)))
	}
	if t.given.has("segment_size") {
		fmt.Fprintf(&flags, " --config segment.bytes=%d", ceil(t.segmentSize))
	}
	return flags.String()
}
