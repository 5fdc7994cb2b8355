package doctor

import (
	"slices"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/kafka"
)

// Snapshot is what a cluster said about itself at one time.
type Snapshot struct {
	Taken     time.Time
	ClusterID string
	Software  Software
	Version   string // Partita's; Kafka does not tell
	// CapsMinISR is set if leaders cap min.insync.replicas at the replica count, as they do from Kafka 3.7.
	CapsMinISR bool
	// Reassigning is set if any partition is being reassigned, even one of a hidden topic.
	Reassigning bool

	Brokers []*Broker // those that are up, by id
	Topics  []*Topic  // by name
	Groups  []*Group  // by name

	// Gaps says which sources were not read in full, and why.
	Gaps map[Source]Gap
	// Earlier holds the looks before this one, oldest first. Of those, only leaders, offsets and groups are used.
	Earlier []*Snapshot
}

// Software is the kind of broker.
type Software string

// The kinds of broker.
const (
	Partita        Software = "partita"
	Kafka          Software = "kafka"
	KafkaZooKeeper Software = "kafka-zookeeper"
)

// Source is something that rules read besides Metadata.
type Source string

// The sources. The last three are there only if the user asks for them.
const (
	TopicSettings  Source = "topic settings"
	BrokerSettings Source = "broker settings"
	LogDirs        Source = "log directories"
	Reassignments  Source = "reassignments"
	Offsets        Source = "offsets"
	Members        Source = "group members"
	Commits        Source = "commits"
	Producers      Source = "producers"
	Samples        Source = "samples"
	EarlierLooks   Source = "earlier looks"
	PlanFile       Source = "plan"
)

// Gap is the reason why a source is missing.
type Gap struct {
	Reason  string
	Partial bool // some of it was read
}

// Broker is a broker that is up.
type Broker struct {
	ID   int32
	Rack string
	Dirs []LogDir

	Throttled             bool          // a replication rate is stored for it
	MaxTransactionTimeout time.Duration // 0 if unknown
	MaxPartitions         int           // Partita's limit for the cluster, or 0
}

// LogDir is a directory of a broker's data.
type LogDir struct {
	Path                    string
	Offline                 bool
	TotalBytes, UsableBytes int64 // -1 if unknown
}

// Topic is a topic that the user may see.
type Topic struct {
	Name string
	ID   kafka.TopicID
	// Excluded topics count towards a broker's load, and are not looked at otherwise.
	Excluded   bool
	Partitions []*Partition // by number
	Settings   *Settings    // nil if unknown
}

// Settings are the settings in effect for a topic.
type Settings struct {
	MinISR         int
	Unclean        bool
	UncleanOnTopic bool // the topic sets it, and does not inherit it
	Compacted      bool
	Retention      time.Duration // 0 if records do not expire
	SegmentBytes   int64
	SegmentAge     time.Duration
	Tiered         bool
	Throttled      bool
	OrderOff       bool // Partita's growth.order
}

// Partition is one partition of a topic.
type Partition struct {
	Number   int32
	Leader   int32 // -1 if it has none
	Replicas []int32
	ISR      []int32
	// OfflineReplicas are on a broker that is down or in a directory that has failed.
	OfflineReplicas []int32
	// Adding and Removing are the replicas that a reassignment changes.
	Adding, Removing []int32

	Bytes     int64 // of its largest replica; 0 if unknown
	Log       *Log  // nil if unknown
	Producers []Producer
	Sample    *Sample // nil if it was not sampled
}

// The ages for which a Log has offsets, besides an hour.
const (
	Behind = 5 * time.Minute // a record that waits this long is late
	Day    = 24 * time.Hour
	Week   = 7 * Day
)

// Expiring is the age at which a record is close to deletion, or 0 if it never is.
func (s *Settings) Expiring() time.Duration {
	if s == nil || s.Compacted {
		return 0
	}
	return s.Retention / 5 * 4
}

// Log holds a partition's offsets.
type Log struct {
	Start, Stable, End kafka.Offset
	// First is the timestamp of the oldest record, and zero if there is none.
	First time.Time
	// At holds, by age, the first offset whose record is younger than that, or else End.
	// It has Behind, an hour, Day, Week and the topic's Expiring, and for a topic in the plan each
	// hour of the last day.
	At map[time.Duration]kafka.Offset
}

// Producer is a transactional producer that a partition remembers.
type Producer struct {
	ID        kafka.ProducerID
	LastWrite time.Time
	OpenSince kafka.Offset // where its open transaction starts, or kafka.NoOffset
}

// Group is a group of any kind.
type Group struct {
	Name  string
	State string
	// Consumer is set if the members are consumers whose assignments could be read.
	Consumer bool
	Streams  bool
	Assignor string
	Members  []Member
	Commits  map[string]map[int32]kafka.Offset // by topic and partition
	// Withheld lists, by topic, the partitions that a growth keeps from this group until it has read
	// their keys' older records.
	Withheld map[string][]int32
	// Grown lists the topics whose new partitions Partita hands to this group by itself.
	Grown []string
}

// Member is a consumer in a group.
type Member struct {
	ID, ClientID string
	Subscribed   []string
	Assigned     map[string][]int32
}

// Topic returns the topic of that name, or nil.
func (s *Snapshot) Topic(name string) *Topic {
	return named(s.Topics, name, func(t *Topic) string { return t.Name })
}

// Group returns the group of that name, or nil.
func (s *Snapshot) Group(name string) *Group {
	return named(s.Groups, name, func(g *Group) string { return g.Name })
}

// Partition returns a topic's partition, or nil.
func (s *Snapshot) Partition(topic string, number int32) *Partition {
	if t := s.Topic(topic); t != nil && number >= 0 && int(number) < len(t.Partitions) {
		return t.Partitions[number]
	}
	return nil
}

func named[T any](sorted []*T, name string, nameOf func(*T) string) *T {
	if i, ok := slices.BinarySearchFunc(sorted, name, func(item *T, name string) int {
		return strings.Compare(nameOf(item), name)
	}); ok {
		return sorted[i]
	}
	return nil
}

// Ailing reports whether the partition lacks a leader or an in-sync replica.
func (p *Partition) Ailing() bool { return p.Leader < 0 || len(p.missing()) > 0 }

// missing returns the replicas that should be in sync and are not.
func (p *Partition) missing() []int32 { return without(p.Replicas, p.Adding, p.Removing, p.ISR) }

func (p *Partition) moving() bool { return len(p.Adding)+len(p.Removing) > 0 }

func without(ids []int32, others ...[]int32) (rest []int32) {
	for _, id := range ids {
		if !slices.ContainsFunc(others, func(other []int32) bool { return slices.Contains(other, id) }) {
			rest = append(rest, id)
		}
	}
	return rest
}

// replicas returns the fewest replicas that any partition has, or will have after its reassignment.
func (t *Topic) replicas() int {
	fewest := 0
	for i, p := range t.Partitions {
		if n := len(p.Replicas) - len(p.Removing); i == 0 || n < fewest {
			fewest = n
		}
	}
	return fewest
}

func (t *Topic) compacted() bool { return t.Settings != nil && t.Settings.Compacted }

// managed reports whether a broker or a framework chooses the topic's partition count.
func (t *Topic) managed() bool {
	endsWith := func(suffix string) bool { return strings.HasSuffix(t.Name, suffix) }
	return strings.HasPrefix(t.Name, "_") ||
		slices.ContainsFunc([]string{
			"-changelog", "-repartition", "-subscription-registration-topic", "-subscription-response-topic",
			".internal",
		}, endsWith) ||
		strings.Contains(t.Name, "connect") &&
			slices.ContainsFunc([]string{"configs", "config", "offsets", "status"}, endsWith)
}
