package config

import "time"

// Names that settleCluster and checkTimeouts read.
const (
	clusterListenerName   = "cluster.listener"
	clusterAdvertisedName = "cluster.advertised.listener"
	peersName             = "cluster.peers"
	joinName              = "cluster.join"
	sessionName           = "broker.session.timeout.ms"
	heartbeatName         = "broker.heartbeat.interval.ms"
	leaseName             = "broker.lease.ms"
)

func membershipRows() []*setting {
	return append(clusterTLSRows(), []*setting{
		{
			name: clusterListenerName, kind: text, rule: addressOrNone,
			doc: "Where other nodes connect. If not set, it is this node's entry in cluster.peers.",
		},
		{
			name: clusterAdvertisedName, kind: text, rule: addressOrNone,
			doc: "The address that other nodes are told to use, when it is not the cluster listener's own.",
		},
		{
			name: peersName, kind: text,
			doc: "The nodes that found a cluster together, as a list of ID@HOST:PORT that is the same on each.",
		},
		{
			name: joinName, kind: list,
			doc: "Cluster ports, as HOST:PORT, of a running cluster that this node is to join. One is enough.",
		},
	}...)
}

func failoverRows() []*setting {
	return []*setting{
		{
			name: sessionName, kind: integer, def: whole(2000), rule: atLeast(1),
			doc:       "How long a node may be silent before it is fenced and other nodes lead its partitions.",
			setBroker: func(b *Broker, v value) { b.SessionTimeout = v.duration(time.Millisecond) },
		},
		{
			name: heartbeatName, kind: integer, def: whole(250), rule: atLeast(1),
			doc:       "How often a node tells the controller that it is alive.",
			setBroker: func(b *Broker, v value) { b.HeartbeatInterval = v.duration(time.Millisecond) },
		},
		{
			name: "controller.quorum.election.timeout.ms", kind: integer, def: whole(1000), rule: atLeast(10),
			doc:       "How long the controller may be silent before the voters elect another.",
			setBroker: func(b *Broker, v value) { b.ElectionTimeout = v.duration(time.Millisecond) },
		},
		{
			name: leaseName, kind: integer, def: whole(10_000), rule: atLeast(1),
			doc: "How long a node that is cut off from the quorum serves its clients before it sends " +
				"them elsewhere.",
			setBroker: func(b *Broker, v value) { b.Lease = v.duration(time.Millisecond) },
		},
		{
			name: "log.stall.max.ms", kind: integer, def: whole(10_000), rule: atLeast(1),
			doc:       "How long a write to disk may hang before other in-sync replicas lead the node's partitions.",
			setBroker: func(b *Broker, v value) { b.DiskStallLimit = v.duration(time.Millisecond) },
		},
		{
			name: "auto.leader.rebalance.enable", kind: boolean, def: new("true"),
			doc:       "Whether leadership returns by itself to each partition's first replica once that is in sync.",
			setBroker: func(b *Broker, v value) { b.AutoLeaderRebalance = v.bool() },
		},
		{
			name: "leader.imbalance.check.interval.seconds", kind: long, def: whole(10), rule: atLeast(1),
			doc:       "How often the controller looks for leaderships to return.",
			setBroker: func(b *Broker, v value) { b.LeaderCheckInterval = v.duration(time.Second) },
		},
		{
			name: "controlled.shutdown.enable", kind: boolean, def: new("true"),
			doc:       "Whether a node that is told to stop first hands its partitions to other nodes.",
			setBroker: func(b *Broker, v value) { b.ControlledShutdown = v.bool() },
		},
	}
}

func replicationRows() []*setting {
	return []*setting{
		{
			name: "replica.lag.time.max.ms", kind: long, def: whole(30_000), rule: atLeast(1),
			doc:       "How long a follower may be behind its leader before it leaves the ISR.",
			setBroker: func(b *Broker, v value) { b.ReplicaLagMax = v.duration(time.Millisecond) },
		},
		{
			name: "max.awake.partitions", kind: integer, def: whole(128 << 10), rule: atLeast(1),
			doc: "How many of a node's replicas keep their state in memory. Beyond that, the least used " +
				"fall asleep as soon as they are fully replicated, and their next read or write wakes them.",
			setBroker: func(b *Broker, v value) { b.MaxAwakePartitions = int(v.int()) },
		},
		{
			name: "leader.replication.throttled.rate", kind: long, rule: atLeast(0), dynamic: true, unlisted: true,
			doc: "The bytes a second that a node's throttled replicas send to followers that are out of " +
				"sync; 0 is no limit.",
			setBroker: func(b *Broker, v value) { b.LeaderThrottleRate = v.int() },
		},
		{
			name: "follower.replication.throttled.rate", kind: long, rule: atLeast(0), dynamic: true, unlisted: true,
			doc: "The bytes a second that a node's throttled replicas copy while they are out of " +
				"sync; 0 is no limit.",
			setBroker: func(b *Broker, v value) { b.FollowerThrottleRate = v.int() },
		},
		{
			name: "log.scrub.interval.ms", kind: long, def: whole(dayMs), rule: atLeast(1),
			doc:       "How often a node reads all of its data to find damage.",
			setBroker: func(b *Broker, v value) { b.ScrubInterval = v.duration(time.Millisecond) },
		},
		{
			name: "log.scrub.bytes.per.second", kind: long, def: whole(8 * mebibyte), rule: atLeast(0),
			doc:       "How fast the scrub reads, unless it must be faster to keep its interval; 0 turns it off.",
			setBroker: func(b *Broker, v value) { b.ScrubBytesPerSecond = v.int() },
		},
	}
}
