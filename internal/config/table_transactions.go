package config

import "time"

// Transactions is the transaction coordinator's part of the broker settings.
type Transactions struct {
	MaxTimeout        time.Duration // transaction.max.timeout.ms
	IDExpiry          time.Duration // transactional.id.expiration.ms
	MaxIDs            int           // max.transactional.ids, on one node
	Verify            bool          // transaction.partition.verification.enable
	TopicPartitions   int32         // transaction.state.log.num.partitions
	TopicReplicas     int16         // transaction.state.log.replication.factor; an aim, capped by the node count
	TopicMinISR       int           // transaction.state.log.min.isr; 0 leaves it to min.insync.replicas
	TopicSegmentBytes int64         // transaction.state.log.segment.bytes
}

func transactionRows() []*setting {
	return []*setting{
		{
			name: "transaction.max.timeout.ms", kind: integer, def: whole(900_000), rule: atLeast(1),
			doc:       "The longest transaction timeout that a producer may ask for.",
			setBroker: func(b *Broker, v value) { b.Transactions.MaxTimeout = v.duration(time.Millisecond) },
		},
		{
			name: "transactional.id.expiration.ms", kind: integer, def: whole(604_800_000), rule: atLeast(1),
			doc:       "How long a transactional id is remembered after its last transaction.",
			setBroker: func(b *Broker, v value) { b.Transactions.IDExpiry = v.duration(time.Millisecond) },
		},
		{
			name: "max.transactional.ids", kind: integer, def: whole(100_000), rule: atLeast(1),
			doc:       "The most transactional ids that one node coordinates.",
			setBroker: func(b *Broker, v value) { b.Transactions.MaxIDs = int(v.int()) },
		},
		{
			name: "transaction.partition.verification.enable", kind: boolean, def: new("true"), dynamic: true,
			doc: "Whether a partition asks the coordinator before a producer with transaction version 1 " +
				"begins a transaction in it. Without that, a delayed write can stall read_committed consumers or " +
				"join the wrong transaction.",
			setBroker: func(b *Broker, v value) { b.Transactions.Verify = v.bool() },
		},
		{
			name: "transaction.state.log.num.partitions", kind: integer, def: whole(50), rule: atLeast(1),
			doc: "The partition count of the transactions topic, " +
				"fixed when the first transactional producer creates it.",
			setBroker: func(b *Broker, v value) { b.Transactions.TopicPartitions = int32(v.int()) },
		},
		{
			name: "transaction.state.log.replication.factor", kind: short, def: whole(3), rule: atLeast(1),
			doc: "The replica count of the transactions topic. With fewer nodes it has one on each, " +
				"and gains more as nodes join.",
			setBroker: func(b *Broker, v value) { b.Transactions.TopicReplicas = int16(v.int()) },
		},
		{
			name: "transaction.state.log.min.isr", kind: integer, def: whole(2), rule: atLeast(1),
			doc: "The min.insync.replicas that the transactions topic is given, unless it has its own. If not " +
				"set, it has that of other topics.",
			setBroker: func(b *Broker, v value) { b.Transactions.TopicMinISR = int(v.intIfSet()) },
		},
		{
			name: "transaction.state.log.segment.bytes", kind: integer, def: whole(100 * mebibyte),
			rule:      atLeast(mebibyte),
			doc:       "The segment.bytes that the transactions topic is created with.",
			setBroker: func(b *Broker, v value) { b.Transactions.TopicSegmentBytes = v.int() },
		},
	}
}
