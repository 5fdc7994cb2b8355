package config

import (
	"net/netip"
	"time"
)

// Broker is every broker setting that has an effect, resolved and typed. It is
// immutable: a dynamic change makes a new one.
type Broker struct {
	NodeID     int32      // node.id, broker.id
	Rack       string     // broker.rack
	DataDir    string     // log.dirs, log.dir
	Listeners  []Listener // listeners, advertised.listeners, and the ssl and sasl settings; at least one
	HTTPListen string     // http.listener; empty is off
	Console    Console

	MetricsMaxGroupSeries int // metrics.max.group.series

	ClusterListen string // cluster.listener, or else this node's entry in Peers; empty is no cluster port
	// cluster.advertised.listener, or else that entry, or else the listener; never a wildcard, and port 0
	// stands for the bound one.
	ClusterAdvertise string
	Peers            []Peer   // cluster.peers, by id; if there are any, this node is among them
	Join             []string // cluster.join, as host:port; empty if there are Peers
	FromVoters       bool     // Peers or Join is controller.quorum.voters
	ClusterTLS       ClusterTLS

	SessionTimeout       time.Duration // broker.session.timeout.ms
	HeartbeatInterval    time.Duration // broker.heartbeat.interval.ms
	ElectionTimeout      time.Duration // controller.quorum.election.timeout.ms
	Lease                time.Duration // broker.lease.ms
	DiskStallLimit       time.Duration // log.stall.max.ms
	MaxAwakePartitions   int           // max.awake.partitions
	ReplicaLagMax        time.Duration // replica.lag.time.max.ms
	AutoLeaderRebalance  bool          // auto.leader.rebalance.enable
	LeaderCheckInterval  time.Duration // leader.imbalance.check.interval.seconds
	ControlledShutdown   bool          // controlled.shutdown.enable
	LeaderThrottleRate   int64         // leader.replication.throttled.rate, in bytes a second; 0 is no limit
	FollowerThrottleRate int64         // follower.replication.throttled.rate, likewise
	ScrubInterval        time.Duration // log.scrub.interval.ms
	ScrubBytesPerSecond  int64         // log.scrub.bytes.per.second; 0 is off

	MaxConnections     int           // max.connections
	ConnectionMaxIdle  time.Duration // connections.max.idle.ms
	RequestMaxBytes    int           // socket.request.max.bytes
	SendBufferBytes    int           // socket.send.buffer.bytes; 0 or less is the system's choice
	RequestMemoryBytes int64         // queued.max.request.bytes
	FetchMaxBytes      int           // fetch.max.bytes
	FetchSessionSlots  int           // max.incremental.fetch.session.cache.slots
	ReadByRack         bool          // replica.selector.class is RackAwareSelector

	MaxConnectionsPerAddress int                // max.connections.per.ip
	MaxConnectionsByAddress  map[netip.Addr]int // max.connections.per.ip.overrides
	QuotaWindows             int                // quota.window.num
	QuotaWindow              time.Duration      // quota.window.size.seconds
	MaxConnectionRate        int                // max.connection.creation.rate
	MutationWindows          int                // controller.quota.window.num
	MutationWindow           time.Duration      // controller.quota.window.size.seconds

	AutoCreateTopics         bool  // auto.create.topics.enable
	DeleteTopics             bool  // delete.topic.enable
	NumPartitions            int32 // num.partitions
	DefaultReplicationFactor int16 // default.replication.factor; 0 is the node count, up to three
	MaxPartitions            int   // max.partitions, in the whole cluster
	DescribePartitionsLimit  int   // max.request.partition.size.limit

	Sync                   bool          // log.sync
	JournalBytes           int64         // log.journal.bytes, for each of the two files
	ReserveBytes           int64         // log.reserve.bytes
	CheckpointInterval     time.Duration // log.flush.offset.checkpoint.interval.ms
	EraseMax               time.Duration // log.erase.max.ms
	MaxOpenFiles           int           // log.max.open.files; 0 is half of the descriptor limit
	LoadInterval           time.Duration // resize.auto.interval.ms
	RetentionCheckInterval time.Duration // log.retention.check.interval.ms
	CleanerEnable          bool          // log.cleaner.enable
	CleanerBackoff         time.Duration // log.cleaner.backoff.ms
	CleanerBufferBytes     int64         // log.cleaner.dedupe.buffer.size
	ProducerExpiry         time.Duration // producer.id.expiration.ms

	Group        Group
	Remote       Remote
	Security     Security
	Transactions Transactions

	layers        layers
	topicDefaults Topic
}

// Peer is one of the nodes that found a cluster.
type Peer struct {
	ID      int32
	Address string // its cluster port, as host:port
}

// Group is the settings of groups: the broker's, or after [Group.With] those of one group.
type Group struct {
	InitialRebalanceDelay time.Duration // group.initial.rebalance.delay.ms
	MinSessionTimeout     time.Duration // group.min.session.timeout.ms
	MaxSessionTimeout     time.Duration // group.max.session.timeout.ms
	MaxSize               int           // group.max.size
	MaxGroups             int           // max.groups, on one node
	OffsetMetadataBytes   int           // offset.metadata.max.bytes
	OffsetRetention       time.Duration // offsets.retention.minutes
	OffsetCheckInterval   time.Duration // offsets.retention.check.interval.ms
	CommitTimeout         time.Duration // offsets.commit.timeout.ms
	TopicPartitions       int32         // offsets.topic.num.partitions
	TopicReplicas         int16         // offsets.topic.replication.factor; an aim, capped by the node count
	TopicSegmentBytes     int64         // offsets.topic.segment.bytes
	Consumer              ConsumerGroup
	Share                 ShareGroup
	Streams               StreamsGroup

	bounds map[*bound]int64
}

// Topic is every topic setting that has an effect, resolved against the
// broker's defaults. Spans stay in milliseconds because Kafka's "never",
// the largest int64, does not fit a time.Duration.
type Topic struct {
	Delete               bool    // cleanup.policy has "delete"
	Compact              bool    // cleanup.policy has "compact"
	RetentionMs          int64   // retention.ms; negative is unlimited
	RetentionBytes       int64   // retention.bytes; negative is unlimited
	SegmentBytes         int64   // segment.bytes
	SegmentMs            int64   // segment.ms
	MaxMessageBytes      int     // max.message.bytes
	MaxDecompressedBytes int     // max.decompressed.message.bytes; 0 is no limit
	FlushByCount         bool    // flush.messages sets a limit
	FlushByTime          bool    // flush.ms does
	LogAppendTime        bool    // message.timestamp.type is LogAppendTime
	TimestampBeforeMaxMs int64   // message.timestamp.before.max.ms
	TimestampAfterMaxMs  int64   // message.timestamp.after.max.ms
	DeleteRetentionMs    int64   // delete.retention.ms
	MinCompactionLagMs   int64   // min.compaction.lag.ms
	MaxCompactionLagMs   int64   // max.compaction.lag.ms
	MinCleanableRatio    float64 // min.cleanable.dirty.ratio
	MinInsyncReplicas    int     // min.insync.replicas; 0 is a majority of the replicas
	UncleanElection      bool    // unclean.leader.election.enable
	TakesDeadLetters     bool    // errors.deadletterqueue.group.enable

	RemoteEnable          bool  // remote.storage.enable
	LocalRetentionMs      int64 // local.retention.ms, or else RetentionMs; negative is unlimited
	LocalRetentionBytes   int64 // local.retention.bytes, or else RetentionBytes; negative is unlimited
	RemoteCopyDisable     bool  // remote.log.copy.disable
	RemoteDeleteOnDisable bool  // remote.log.delete.on.disable

	LeaderThrottled   ReplicaList // leader.replication.throttled.replicas
	FollowerThrottled ReplicaList // follower.replication.throttled.replicas

	Compression Compression
	Growth      Growth
	Resize      Resize
}
