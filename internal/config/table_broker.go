package config

import (
	"math"
	"slices"
	"strconv"
	"time"
)

// Names that the loader treats specially.
// VersionName is the read-only setting that only Partita has.
const VersionName = "partita.version"

const (
	nodeIDName          = "node.id"
	brokerIDName        = "broker.id"
	dataDirsName        = "log.dirs"
	dataDirName         = "log.dir"
	listenersName       = "listeners"
	advertisedName      = "advertised.listeners"
	protocolMapName     = "listener.security.protocol.map"
	controllerNamesName = "controller.listener.names"
)

const (
	mebibyte             = 1 << 20
	defaultRequestMemory = 128 * mebibyte
)

// whole spells a numeric default.
func whole(n int64) *string { return new(strconv.FormatInt(n, 10)) }

// brokerRows returns the broker settings that have an effect, apart from those that topics and groups inherit.
func brokerRows() []*setting {
	return slices.Concat(
		nodeRows(), networkRows(), consoleRows(), registryRows(), securityRows(), aclRows(),
		membershipRows(), kafkaQuorumRows(), failoverRows(), replicationRows(), adminRows(),
		storageRows(), remoteRows(), groupRows(), transactionRows(), protocolRows(),
	)
}

func nodeRows() []*setting {
	return []*setting{
		{
			name: nodeIDName, kind: integer, def: whole(1), rule: atLeast(0),
			doc: "This node's id. A name such as partita-0 stands for the number at its end, " +
				"and the word hostname for this machine's name.",
			setBroker: func(b *Broker, v value) { b.NodeID = int32(v.int()) },
			synonyms: []*setting{{
				name: brokerIDName, kind: integer, def: whole(1), rule: atLeast(-1),
				doc: "An older name for node.id; -1 counts as not set.",
			}},
		},
		{
			name: "broker.rack", kind: text,
			doc:       "The rack or zone that this node reports to clients.",
			setBroker: func(b *Broker, v value) { b.Rack = v.text },
		},
		{
			name: "replica.selector.class", kind: text, rule: replicaSelector,
			doc: "With Kafka's RackAwareReplicaSelector, a leader sends each consumer to an in-sync replica " +
				"whose broker.rack is the consumer's client.rack.",
			setBroker: func(b *Broker, v value) { b.ReadByRack = v.text == RackAwareSelector },
		},
		{
			name: dataDirsName, kind: list, def: new("./partita-data"),
			doc:       "The data directory. A node has exactly one.",
			setBroker: func(b *Broker, v value) { b.DataDir = v.text },
			synonyms: []*setting{{
				name: dataDirName, kind: list, def: new("./partita-data"),
				doc: "Another name for log.dirs, to which it yields.",
			}},
		},
		{
			name: VersionName, kind: text, def: new(Version),
			doc: "The version of Partita that the node runs. It cannot be set.",
		},
	}
}

func networkRows() []*setting {
	return []*setting{
		{
			name: listenersName, kind: list, def: new("PLAINTEXT://127.0.0.1:9092"),
			doc: "Where clients connect, as a list of NAME://HOST:PORT. " +
				"An empty host is every interface, and port 0 is any free port.",
		},
		{
			name: advertisedName, kind: list,
			doc: "The addresses that clients are told to use, as a list of NAME://HOST:PORT, " +
				"where they are not the listeners' own.",
		},
		{
			name: protocolMapName, kind: text,
			def: new("SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT"),
			doc: "The protocol of each listener name, as a list of NAME:PROTOCOL.",
		},
		{
			name: controllerNamesName, kind: list,
			doc: "Listeners of a Kafka controller, which serve no clients. Among several voters, the first is the " +
				"cluster port.",
		},
		{
			name: "http.listener", kind: text, def: new("127.0.0.1:9080"), rule: addressOrOff,
			doc: "Where the console, /metrics, /healthz and /readyz are served.",
			setBroker: func(b *Broker, v value) {
				if v.text != "off" {
					b.HTTPListen = v.text
				}
			},
		},
		{
			name: "metrics.max.group.series", kind: integer, def: whole(1000), rule: between(0, 100_000), dynamic: true,
			doc:       "How many pairs of a group and a topic a node shows in /metrics. With 0, no name appears there.",
			setBroker: func(b *Broker, v value) { b.MetricsMaxGroupSeries = int(v.int()) },
		},
		{
			name: "max.connections", kind: integer, def: whole(math.MaxInt32), rule: atLeast(1), dynamic: true,
			doc: "The most client connections open at once. The limits on file descriptors and on " +
				"memory also bound them.",
			setBroker: func(b *Broker, v value) { b.MaxConnections = int(v.int()) },
		},
		{
			name: "max.connections.per.ip", kind: integer, def: whole(math.MaxInt32), rule: atLeast(0), dynamic: true,
			doc:       "The most client connections from one address.",
			setBroker: func(b *Broker, v value) { b.MaxConnectionsPerAddress = int(v.int()) },
		},
		{
			name: "max.connections.per.ip.overrides", kind: text, def: new(""), rule: addressCounts, dynamic: true,
			doc:       "Addresses with a limit of their own.",
			setBroker: func(b *Broker, v value) { b.MaxConnectionsByAddress, _ = parseAddressCounts(v.text) },
		},
		{
			name: "quota.window.num", kind: integer, def: whole(11), rule: atLeast(1),
			doc:       "One more than the number of windows' worth of its quota that a client may use in a burst.",
			setBroker: func(b *Broker, v value) { b.QuotaWindows = int(v.int()) },
		},
		{
			name: "quota.window.size.seconds", kind: integer, def: whole(1), rule: atLeast(1),
			doc:       "The length of a quota's window.",
			setBroker: func(b *Broker, v value) { b.QuotaWindow = v.duration(time.Second) },
		},
		{
			name: "controller.quota.window.num", kind: integer, def: whole(11), rule: atLeast(1),
			doc:       "The number of windows' worth of its controller_mutation_rate that a client may use in a burst.",
			setBroker: func(b *Broker, v value) { b.MutationWindows = int(v.int()) },
		},
		{
			name: "controller.quota.window.size.seconds", kind: integer, def: whole(1), rule: atLeast(1),
			doc:       "The length of a window of controller_mutation_rate.",
			setBroker: func(b *Broker, v value) { b.MutationWindow = v.duration(time.Second) },
		},
		{
			name: "max.connection.creation.rate", kind: integer, def: whole(math.MaxInt32), rule: atLeast(0),
			dynamic: true,
			doc: "The most client connections that the node accepts in a second. Beyond that each waits, " +
				"for at most quota.window.size.seconds.",
			setBroker: func(b *Broker, v value) { b.MaxConnectionRate = int(v.int()) },
		},
		{
			name: "connections.max.idle.ms", kind: long, def: whole(600_000),
			doc: "How long a silent connection stays open; 0 or less is no limit.",
			setBroker: func(b *Broker, v value) {
				b.ConnectionMaxIdle = v.duration(time.Millisecond)
				if b.ConnectionMaxIdle <= 0 {
					b.ConnectionMaxIdle = forever
				}
			},
		},
		{
			name: "socket.request.max.bytes", kind: integer, def: whole(100 * mebibyte), rule: atLeast(1),
			doc:       "The largest request. A larger one closes its connection.",
			setBroker: func(b *Broker, v value) { b.RequestMaxBytes = int(v.int()) },
		},
		{
			name: "socket.send.buffer.bytes", kind: integer, def: whole(102400), rule: atLeast(-1),
			doc: "The send buffer of a client's connection; -1 or 0 lets the system size it. A small one is " +
				"fastest nearby. Raise it for distant consumers, who get about one buffer for each round trip.",
			setBroker: func(b *Broker, v value) { b.SendBufferBytes = int(v.int()) },
		},
		{
			name: "queued.max.request.bytes", kind: long, def: whole(defaultRequestMemory),
			doc: "Memory for Produce requests that are being read, raised to fit one of socket.request.max.bytes; 0 " +
				"or less is the default. Decoded requests and replies get half as much again. " +
				"It is at most an eighth of a memory limit.",
			setBroker: func(b *Broker, v value) {
				b.RequestMemoryBytes = v.int()
				if b.RequestMemoryBytes <= 0 {
					b.RequestMemoryBytes = defaultRequestMemory
				}
			},
		},
		{
			name: "fetch.max.bytes", kind: integer, def: whole(55 * mebibyte), rule: atLeast(1024),
			doc:       "The most record bytes in a fetch reply. A first batch that is larger is still sent.",
			setBroker: func(b *Broker, v value) { b.FetchMaxBytes = int(v.int()) },
		},
		{
			name: "max.incremental.fetch.session.cache.slots", kind: integer, def: whole(1000), rule: atLeast(0),
			doc:       "The most fetch sessions that the node keeps.",
			setBroker: func(b *Broker, v value) { b.FetchSessionSlots = int(v.int()) },
		},
	}
}

func adminRows() []*setting {
	return []*setting{
		{
			name: "auto.create.topics.enable", kind: boolean, def: new("true"),
			doc:       "Whether a client that asks about a missing topic may create it.",
			setBroker: func(b *Broker, v value) { b.AutoCreateTopics = v.bool() },
		},
		{
			name: "delete.topic.enable", kind: boolean, def: new("true"),
			doc:       "Whether topics may be deleted.",
			setBroker: func(b *Broker, v value) { b.DeleteTopics = v.bool() },
		},
		{
			name: "num.partitions", kind: integer, def: whole(1), rule: atLeast(1),
			doc:       "The partition count of a topic that is created without one.",
			setBroker: func(b *Broker, v value) { b.NumPartitions = int32(v.int()) },
		},
		{
			name: "default.replication.factor", kind: integer, def: whole(1), rule: between(1, math.MaxInt16),
			doc: "The replica count of a topic that is created without one. " +
				"If not set, it is the node count, up to three.",
			setBroker: func(b *Broker, v value) { b.DefaultReplicationFactor = int16(v.intIfSet()) },
		},
		{
			name: "max.partitions", kind: integer, def: whole(2_000_000), rule: atLeast(1),
			doc:       "The most partitions in the cluster, over all topics.",
			setBroker: func(b *Broker, v value) { b.MaxPartitions = int(v.int()) },
		},
		{
			name: "max.request.partition.size.limit", kind: integer, def: whole(2000), rule: atLeast(1),
			doc:       "The most partitions in one page of DescribeTopicPartitions.",
			setBroker: func(b *Broker, v value) { b.DescribePartitionsLimit = int(v.int()) },
		},
	}
}

func storageRows() []*setting {
	return []*setting{
		{
			name: "log.sync", kind: boolean, def: new("true"),
			doc: "Whether a record is fsynced before it is acknowledged to acks=all or shown to consumers. " +
				"With false, as in Kafka, a power cut can lose acknowledged records.",
			setBroker: func(b *Broker, v value) { b.Sync = v.bool() },
		},
		{
			name: "log.journal.bytes", kind: long, def: whole(256 * mebibyte), rule: atLeast(mebibyte),
			doc: "The size of a journal file, which all partitions share, and of a pack. " +
				"It counts as at most 1 GiB, and a sixteenth of the volume.",
			setBroker: func(b *Broker, v value) { b.JournalBytes = v.int() },
		},
		{
			name: "log.reserve.bytes", kind: long, def: whole(512 * mebibyte), rule: atLeast(0),
			doc: "The most disk space held back so that a node with a full disk can still delete data; 0 is none. " +
				"It counts as at most a quarter of the volume and at least two journal files, and grows with the data.",
			setBroker: func(b *Broker, v value) { b.ReserveBytes = v.int() },
		},
		{
			name: "log.flush.offset.checkpoint.interval.ms", kind: integer, def: whole(60_000), rule: atLeast(1),
			doc:       "The longest time between checkpoints, which close the journal file and store changed logs.",
			setBroker: func(b *Broker, v value) { b.CheckpointInterval = v.duration(time.Millisecond) },
		},
		{
			name: "log.erase.max.ms", kind: long, def: whole(dayMs), rule: atLeast(1000),
			doc:       "The longest time for which records stay on the disk after deletion, retention or compaction.",
			setBroker: func(b *Broker, v value) { b.EraseMax = v.duration(time.Millisecond) },
		},
		{
			name: "log.max.open.files", kind: integer, def: whole(0), rule: atLeast(0),
			doc:       "The most data files kept open for reading; 0 is half of the limit on file descriptors.",
			setBroker: func(b *Broker, v value) { b.MaxOpenFiles = int(v.int()) },
		},
		{
			name: "log.retention.check.interval.ms", kind: long, def: whole(300_000), rule: atLeast(1),
			doc:       "How often retention looks for records to delete.",
			setBroker: func(b *Broker, v value) { b.RetentionCheckInterval = v.duration(time.Millisecond) },
		},
		{
			name: "resize.auto.interval.ms", kind: long, def: whole(30_000), rule: between(100, 3_600_000),
			dynamic:   true,
			doc:       "How often the controller measures the load of topics, for advice and automatic resizing.",
			setBroker: func(b *Broker, v value) { b.LoadInterval = v.duration(time.Millisecond) },
		},
		{
			name: "log.cleaner.enable", kind: boolean, def: new("true"),
			doc: "Whether compaction runs. Without it compacted topics, committed offsets included, " +
				"grow without end.",
			setBroker: func(b *Broker, v value) { b.CleanerEnable = v.bool() },
		},
		{
			name: "log.cleaner.backoff.ms", kind: long, def: whole(15_000), rule: atLeast(0), dynamic: true,
			doc: "How long compaction rests when no partition needs it.",
			setBroker: func(b *Broker, v value) {
				b.CleanerBackoff = max(v.duration(time.Millisecond), time.Millisecond)
			},
		},
		{
			name: "log.cleaner.dedupe.buffer.size", kind: long, def: whole(128 * mebibyte), rule: atLeast(1024),
			doc: "The most memory for compaction's table of keys, " +
				"and about as much again for moving keys in a resize. More keys than fit take more passes.",
			setBroker: func(b *Broker, v value) { b.CleanerBufferBytes = v.int() },
		},
		{
			name: "producer.id.expiration.ms", kind: integer, def: whole(86_400_000), rule: atLeast(1), dynamic: true,
			doc:       "How long a partition remembers a silent producer, and so can recognise its retries.",
			setBroker: func(b *Broker, v value) { b.ProducerExpiry = v.duration(time.Millisecond) },
		},
	}
}

func groupRows() []*setting {
	return []*setting{
		{
			name: "group.initial.rebalance.delay.ms", kind: integer, def: whole(3000), rule: atLeast(0),
			doc:       "How long an empty group waits for more members before its first rebalance.",
			setBroker: func(b *Broker, v value) { b.Group.InitialRebalanceDelay = v.duration(time.Millisecond) },
		},
		{
			name: "group.min.session.timeout.ms", kind: integer, def: whole(6000), rule: atLeast(0),
			doc:       "The shortest session timeout that a member may ask for.",
			setBroker: func(b *Broker, v value) { b.Group.MinSessionTimeout = v.duration(time.Millisecond) },
		},
		{
			name: "group.max.session.timeout.ms", kind: integer, def: whole(1_800_000), rule: atLeast(1),
			doc:       "The longest session timeout that a member may ask for.",
			setBroker: func(b *Broker, v value) { b.Group.MaxSessionTimeout = v.duration(time.Millisecond) },
		},
		{
			name: "group.max.size", kind: integer, def: whole(math.MaxInt32), rule: atLeast(1),
			doc:       "The most members in one group.",
			setBroker: func(b *Broker, v value) { b.Group.MaxSize = int(v.int()) },
		},
		{
			name: "max.groups", kind: integer, def: whole(100_000), rule: atLeast(1),
			doc:       "The most groups that one node coordinates.",
			setBroker: func(b *Broker, v value) { b.Group.MaxGroups = int(v.int()) },
		},
		{
			name: "offset.metadata.max.bytes", kind: integer, def: whole(4096), rule: atLeast(0),
			doc:       "The longest note that may be stored with a committed offset.",
			setBroker: func(b *Broker, v value) { b.Group.OffsetMetadataBytes = int(v.int()) },
		},
		{
			name: "offsets.retention.minutes", kind: integer, def: whole(10_080), rule: atLeast(1),
			doc:       "How long committed offsets are kept once their group no longer uses them.",
			setBroker: func(b *Broker, v value) { b.Group.OffsetRetention = v.duration(time.Minute) },
		},
		{
			name: "offsets.retention.check.interval.ms", kind: long, def: whole(600_000), rule: atLeast(1),
			doc:       "How often expired offsets are removed.",
			setBroker: func(b *Broker, v value) { b.Group.OffsetCheckInterval = v.duration(time.Millisecond) },
		},
		{
			name: "offsets.commit.timeout.ms", kind: integer, def: whole(5000), rule: atLeast(1),
			doc:       "How long a commit waits to become durable before it fails.",
			setBroker: func(b *Broker, v value) { b.Group.CommitTimeout = v.duration(time.Millisecond) },
		},
		{
			name: "offsets.topic.num.partitions", kind: integer, def: whole(50), rule: atLeast(1),
			doc:       "The partition count of the offsets topic, fixed when the first group creates it.",
			setBroker: func(b *Broker, v value) { b.Group.TopicPartitions = int32(v.int()) },
		},
		{
			name: "offsets.topic.replication.factor", kind: short, def: whole(3), rule: atLeast(1),
			doc: "The replica count of the offsets topic. With fewer nodes it has one on each, " +
				"and gains more as nodes join.",
			setBroker: func(b *Broker, v value) { b.Group.TopicReplicas = int16(v.int()) },
		},
		{
			name: "offsets.topic.segment.bytes", kind: integer, def: whole(100 * mebibyte), rule: atLeast(mebibyte),
			doc:       "The segment.bytes that the offsets topic is created with.",
			setBroker: func(b *Broker, v value) { b.Group.TopicSegmentBytes = v.int() },
		},
	}
}

// RackAwareSelector is the one replica.selector.class that comes with Kafka.
const RackAwareSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"

var replicaSelector = rule{
	RackAwareSelector + " or empty, as Partita runs no plug-ins",
	func(v string) bool { return v == "" || v == RackAwareSelector },
}
