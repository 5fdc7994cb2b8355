package plan

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Scope is what a field describes.
type Scope int

// The scopes.
const (
	OfTopic Scope = iota
	OfGroup
	OfCluster
)

// Field is one input. The same table gives the flags, the keys of a YAML file and the columns of a CSV.
type Field struct {
	Name  string
	Scope Scope
	// Help has the kind of its value in backquotes, unless it is a yes or no.
	Help    string
	aliases string
}

// Flag is the field's name on a command line, without the dashes before it.
func (f Field) Flag() string { return strings.ReplaceAll(f.Name, "_", "-") }

// Names returns the field's name, and then its others.
func (f Field) Names() []string { return strings.Fields(f.Name + " " + f.aliases) }

// Kind is a kind of value, as Help names it.
type Kind string

// The kinds that are quantities.
const (
	Rate   Kind = "RATE"
	Size   Kind = "SIZE"
	Time   Kind = "TIME"
	Share  Kind = "SHARE"
	Growth Kind = "GROWTH"
	Count  Kind = "N"
)

// Kind is empty for a yes or no.
func (f Field) Kind() Kind {
	_, rest, _ := strings.Cut(f.Help, "`")
	kind, _, _ := strings.Cut(rest, "`")
	return Kind(kind)
}

// Fields lists every input.
var Fields = []Field{
	{"topic", OfTopic, "the topic's `NAME`", "name topic_name"},
	{
		"throughput", OfTopic, "peak `RATE` before compression, such as 100MB/s, 5000records/s or 2Mrecords/day",
		"peak peak_rate peak_throughput",
	},
	{
		"mean_throughput", OfTopic, "mean `RATE`, which sizes storage (default: the peak)",
		"mean mean_rate average average_rate average_throughput",
	},
	{"record_size", OfTopic, "mean `SIZE` of a record, such as 1KB", "message_size"},
	{"producer_rate", OfTopic, "`RATE` that one partition takes; partita measure finds it (default 10MB/s)", ""},
	{
		"utilization", OfTopic, "`SHARE` of a partition's or consumer's rate to use at the peak (default 80%)",
		"utilisation",
	},
	{"growth", OfTopic, "`GROWTH` of the traffic, such as 30%/year", ""},
	{"horizon", OfTopic, "`TIME` to plan ahead for (default 1y)", ""},
	{"compression_ratio", OfTopic, "`RATIO` by which the data shrinks, such as 4 (default 1)", ""},
	{"retention", OfTopic, "`TIME` that records are kept, or forever (default 7d)", "retention_time"},
	{"retention_size", OfTopic, "`SIZE` that one copy of the whole topic is trimmed to", ""},
	{
		"tiered", OfTopic, "older records are kept only in a bucket (default: yes with a local retention)",
		"remote.storage.enable tiering tiered_storage",
	},
	{"local_retention", OfTopic, "`TIME` that a tiered topic's records stay on the brokers' disks", ""},
	{"local_retention_size", OfTopic, "`SIZE` that one copy of a tiered topic is trimmed to on those disks", ""},
	{"copy_disabled", OfTopic, "the topic is not copied to the bucket", "remote.log.copy.disable"},
	{"cleanup", OfTopic, "`POLICY`: delete, compact or compact,delete (default delete)", "cleanup_policy"},
	{"segment_size", OfTopic, "`SIZE` of a segment (default 1GiB)", ""},
	{"max_partition_size", OfTopic, "largest `SIZE` wanted for a partition (default: what a disk holds)", ""},
	{"replicas", OfTopic, "`N` copies of each partition (default 3)", "replication replication_factor"},
	{"current_partitions", OfTopic, "`N` partitions that the topic has now", ""},
	{"pinned_partitions", OfTopic, "check `N` partitions instead of choosing a count", ""},
	{"keys", OfTopic, "`KIND` of keys: none, unordered, or ordered if each key's order matters", ""},
	{"distinct_keys", OfTopic, "`N` different keys", ""},
	{"hottest_key", OfTopic, "`SHARE` of the traffic that the busiest key has, such as 5%", "hottest_key_share"},
	{"partitioner", OfTopic, "the producers' `HASH`: murmur2 (Java), crc32 (librdkafka), fnv1a (Sarama) or custom", ""},
	{"join", OfTopic, "`NAME` of a set of joined topics, which get one count", "join_set"},

	{"group", OfGroup, "the consumer group's `NAME`", "consumer_group"},
	{"consumer_rate", OfGroup, "`RATE` that one consumer handles", ""},
	{"handler_time", OfGroup, "`TIME` that a consumer spends on a record, such as 100ms, in place of its rate", ""},
	{"concurrency", OfGroup, "`N` records that a consumer handles at once (default 1)", ""},
	{"consumers", OfGroup, "`N` consumers that you will run; the count becomes a multiple of it", ""},
	{"max_consumers", OfGroup, "`N` consumers that you can run at most", ""},
	{"threads_per_pod", OfGroup, "`N` consumers in one process", ""},
	{"outage", OfGroup, "`TIME` for which the group may be down", ""},
	{"drain", OfGroup, "`TIME` in which it must catch up after that", "drain_time"},
	{"group_type", OfGroup, "`TYPE` of group: consumer, streams, or share if it needs no order (default consumer)", ""},
	{
		"record_locks", OfGroup, "`N` records of a partition that a share group has in flight at most (default 2000)",
		"share.partition.max.record.locks",
	},

	{"target", OfCluster, "`BROKER` to plan for: partita, kafka or kafka-zookeeper (default partita)", ""},
	{"broker_count", OfCluster, "`N` brokers that you have; a heavy topic's count becomes a multiple of it", "brokers"},
	{"priced", OfCluster, "partitions have a price, so counts start at 2, 4 and 6", ""},
	{"network", OfCluster, "`RATE` of a broker's network each way, such as 10Gbit/s", "nic"},
	{"disk_size", OfCluster, "`SIZE` of a broker's disks", ""},
	{"disk_bandwidth", OfCluster, "`RATE` of a broker's disks", ""},
	{"replica_limit", OfCluster, "`N` replicas that a broker may hold (default: the target's)", ""},
	{"racks", OfCluster, "`N` racks or zones", "zones"},
	{"failed_brokers", OfCluster, "`N` brokers that may be down (default 1)", ""},
	{"failed_racks", OfCluster, "`N` racks that may be down", "failed_zones"},
	{
		"broker_utilization", OfCluster,
		"`SHARE` of network and disk bandwidth to use after that failure (default 80%)", "broker_utilisation",
	},
	{
		"disk_utilization", OfCluster, "`SHARE` of the disks to fill after that failure (default 80%)",
		"disk_utilisation",
	},
	{"lagging_readers", OfCluster, "`N` groups of each topic that read from disk and not from cache (default 1)", ""},
	{
		"bucket", OfCluster, "there is a bucket, to which Partita copies every topic (default: yes if one is tiered)",
		"remote.log.storage.system.enable",
	},
	{"bucket_outage", OfCluster, "`TIME` without the bucket for which the disks have room (default 6h)", ""},
	{"upload_interval", OfCluster, "`TIME` between a Partita broker's uploads (default 5min)", ""},
	{"pack_size", OfCluster, "`SIZE` of an object in Partita's bucket (default 64MiB)", ""},
}

// Fold drops from a name what people write in many ways: case, spaces and punctuation.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

var fieldsByName = func() map[string]Field {
	byName := map[string]Field{}
	for _, field := range Fields {
		for _, name := range field.Names() {
			byName[Fold(name)] = field
		}
	}
	return byName
}()

// Lookup finds a field by any spelling of its name. The error suggests the nearest.
func Lookup(name string) (Field, error) {
	folded := Fold(name)
	if field, known := fieldsByName[folded]; known {
		return field, nil
	}
	var near, related []string
	best := max(2, (len(folded)+2)/3)
	for _, field := range Fields {
		own := Fold(field.Name)
		if len(folded) > 2*len(own) {
			continue
		}
		if len(folded) > 3 && (strings.HasPrefix(own, folded) || strings.HasSuffix(own, folded)) ||
			strings.HasPrefix(folded, own) {
			related = append(related, field.Name)
		}
		switch distance := levenshtein.ComputeDistance(folded, own); {
		case distance < best:
			near, best = []string{field.Name}, distance
		case distance == best:
			near = append(near, field.Name)
		}
	}
	if len(related) > 0 && best > 1 {
		near = related
	}
	if len(near) == 0 {
		return Field{}, fmt.Errorf("%s is not a field; `partita plan --help` lists them all", quoted(name))
	}
	return Field{}, fmt.Errorf("%s is not a field; did you mean %s?", quoted(name), strings.Join(near, " or "))
}
