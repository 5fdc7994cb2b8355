package plan

import (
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

	// Where partitions share objects, a broker uploads all that it leads, at the latest when it has this much.
	uploadRound units.Bytes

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
		extent: 32 * units.MiB, extentsRetained: 8, eraseTime: units.Day, uploadRound: 256 * units.MiB,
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
