package admin

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
)

// Snapshot is what a cluster said about itself at one time.
type Snapshot struct {
	Taken     time.Time
	ClusterID string
	Software  Software
	Version   string // Partita's; Kafka does not tell
	// CapsMinISR is set if leaders cap min.insync.replicas at the replica count, as they do from Kafka 3.7.
	CapsMinISR bool
	// OffersShareGroups is set if share groups are served and switched on.
	OffersShareGroups bool
	// Reassigning is set if any partition is being reassigned, even one of a hidden topic.
	Reassigning bool

	Brokers []*Broker // those that are up, by id
	Topics  []*Topic  // by name
	Groups  []*Group  // by name

	Bucket *Bucket      // nil unless Partita has told of one
	Damage []ext.Damage // by topic, partition and node
	// Breached has the groups that were given newer records before the older, by topic and group.
	Breached []ext.Holding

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

// Source is a part of a snapshot that takes requests besides Metadata.
type Source string

// The sources. The last three are there only if the user asks for them.
const (
	TopicList      Source = "topic list"  // of those that are not excluded
	EveryTopic     Source = "every topic" // excluded ones too
	GroupList      Source = "group list"
	TopicSettings  Source = "topic settings"
	BrokerSettings Source = "broker settings"
	LogDirs        Source = "log directories"
	Reassignments  Source = "reassignments"
	Damage         Source = "damage"
	Uploads        Source = "uploads"
	ResizeSteps    Source = "resizes"
	Load           Source = "load"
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
	Partial bool  // some of it was read
	Err     error // behind the reason; nil if nothing failed, as when a budget ran out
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
	Name     string
	ID       kafka.TopicID
	Internal bool // as the broker says
	// Excluded topics count towards a broker's load, and are not looked at otherwise.
	Excluded   bool
	Partitions []*Partition // by number
	Settings   *Settings    // nil if unknown

	// Retired counts the last Partitions, which take no records. Goal is the count that a resize is bound for, or nil.
	// Only NoteResizes sets them.
	Retired int
	Goal    *int
	// Only Collect sets these, and only on Partita. Resizing is nil unless the topic has had a step or has a goal,
	// and Load unless the controller has rates for it.
	Resizing *ext.Topic
	Load     *ext.TopicLoad
	// HeadStart is the offset that partition 0 had reached when the last partition with records took its first.
	// Only Collect sets it, and only if that one has fewer, as after a growth.
	HeadStart *kafka.Offset
}

// Settings are the settings in effect for a topic.
type Settings struct {
	MinISR         int
	Unclean        bool
	UncleanOnTopic bool // the topic sets it, and does not inherit it
	Compacted      bool
	CompactionLag  time.Duration // min.compaction.lag.ms
	Retention      time.Duration // 0 if records do not expire
	SegmentBytes   int64
	SegmentAge     time.Duration
	Tiered         bool
	Throttled      bool
	OrderOff       bool // Partita's growth.order

	// These are as the broker gave them, so -1 is no limit.
	CleanupPolicy               string
	RetentionMs, RetentionBytes int64
	// Only a tiered topic has these, and -2 is the limit above.
	LocalRetentionMs, LocalRetentionBytes int64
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

	Bytes     int64 // that its largest replica has on disk; 0 if unknown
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
	// Local is the first offset on the leader's disk, if older ones are only in a bucket. Otherwise it may be 0.
	Local kafka.Offset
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

func (s *Snapshot) brokerIDs() (ids []int32) {
	for _, b := range s.Brokers {
		ids = append(ids, b.ID)
	}
	return ids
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

// PartitionCount counts those of all topics, excluded ones too.
func (s *Snapshot) PartitionCount() (n int) {
	for _, t := range s.Topics {
		n += len(t.Partitions)
	}
	return n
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
func (p *Partition) Ailing() bool { return p.Leader < 0 || len(p.Missing()) > 0 }

// Missing returns the replicas that should be in sync and are not.
func (p *Partition) Missing() []int32 {
	var missing []int32
	for _, id := range p.Replicas {
		if !slices.Contains(p.ISR, id) && !slices.Contains(p.Adding, id) && !slices.Contains(p.Removing, id) {
			missing = append(missing, id)
		}
	}
	return missing
}

// Moving reports whether a reassignment is under way.
func (p *Partition) Moving() bool { return len(p.Adding)+len(p.Removing) > 0 }

// ReplicationFactor returns the fewest replicas that any partition has, or will have after its reassignment.
func (t *Topic) ReplicationFactor() int {
	fewest := 0
	for i, p := range t.Partitions {
		if n := len(p.Replicas) - len(p.Removing); i == 0 || n < fewest {
			fewest = n
		}
	}
	return fewest
}

// Compacted is false if the settings are unknown.
func (t *Topic) Compacted() bool { return t.Settings != nil && t.Settings.Compacted }

// RecordBytes is the mean size of a record as stored, or 0 if unknown.
func (p *Partition) RecordBytes() float64 {
	if p.Log == nil || p.Log.OnDisk() == 0 {
		return 0
	}
	return float64(p.Bytes) / float64(p.Log.OnDisk())
}

// OnDisk counts the offsets that a partition's Bytes are those of.
func (l *Log) OnDisk() kafka.Offset { return max(l.End-max(l.Start, l.Local), 0) }

// OnlyInBucket reports whether the log has records, and none on a disk to tell their size.
func (l *Log) OnlyInBucket() bool { return l.End > l.Start && l.OnDisk() == 0 }

// BytesIn estimates what was written within one of the Log's ages, or is 0 if that is unknown.
func (p *Partition) BytesIn(age time.Duration) int64 {
	if p.Log == nil || p.Log.At == nil {
		return 0
	}
	return int64(float64(p.Log.End-p.Log.At[age]) * p.RecordBytes())
}

// Matches reports whether a name is one of the patterns, or fits one as a file name fits a shell's.
func Matches(name string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		fits, _ := path.Match(pattern, name) // a malformed pattern fits nothing
		return fits || pattern == name
	})
}

// SizeKnown tells a partition that is empty from one whose Bytes were not read.
func (s *Snapshot) SizeKnown(p *Partition) bool {
	_, gap := s.Gaps[LogDirs]
	return p.Bytes > 0 || !gap && p.Leader >= 0
}
