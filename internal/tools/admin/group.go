package admin

import (
	"maps"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
)

// GroupType is the protocol that a group's members speak, as ListGroups names it.
type GroupType string

// The types of group.
const (
	ClassicGroup  GroupType = "classic"
	ConsumerGroup GroupType = "consumer" // KIP-848
	ShareGroup    GroupType = "share"    // KIP-932
	StreamsGroup  GroupType = "streams"  // KIP-1071
)

// Group is a group of any type.
type Group struct {
	Name         string
	Type         GroupType
	State        string
	ProtocolType string
	Coordinator  int32
	// Consumer is set if the members are consumers whose assignments could be read.
	Consumer bool
	Streams  bool
	Assignor string
	Members  []Member
	// OpaqueMembers stand in for Members unless Consumer is set. Nothing is known of what they read.
	OpaqueMembers []Member
	// MembersUnknown is set if the group may have members, and was not described.
	MembersUnknown bool
	// Commits are by topic and partition. The map is nil if they could not be read.
	// Those of a share group are its start offsets, below which it is done with every record.
	Commits map[string]map[int32]kafka.Offset
	// ShareLags has a share group's lag where the broker told it. Only that knows what is done past a start offset.
	ShareLags map[string]map[int32]int64
	// Withheld lists, by topic, the partitions that a growth keeps from this group until it has read
	// their keys' older records.
	Withheld map[string][]int32
	// Grown lists the topics whose new partitions Partita hands to this group by itself.
	Grown []string
	// Subtopologies are those of a streams group, if the coordinator told them.
	Subtopologies []Subtopology
}

// Subtopology names the topics of a part of a Streams application, whose task n has partition n of each.
type Subtopology struct {
	Sources, Changelogs []string
	Sinks               []string // the repartition topics that it writes
	// Repartitions are those that it reads, each with the count that the group has for it, or 0.
	Repartitions map[string]int
}

// Member is a consumer in a group.
type Member struct {
	ID, ClientID string
	InstanceID   *string // of a static member
	Host         string
	Subscribed   []string
	Assigned     map[string][]int32 // in a streams group, what its active tasks read
	Tasks        *Tasks             // nil unless it is in a streams group
}

// Tasks are those of a member of a streams group.
type Tasks struct {
	Process string  `json:"process_id"`
	Active  TaskSet `json:"active"`
	Standby TaskSet `json:"standby"`
	Warmup  TaskSet `json:"warmup"`
}

// TaskSet holds partition numbers by subtopology, which has no entry without them.
type TaskSet map[string][]int32

// String writes a subtopology's tasks as Streams names one: "0_0-3 1_2".
func (set TaskSet) String() string {
	var parts []string
	for _, subtopology := range slices.Sorted(maps.Keys(set)) {
		parts = append(parts, subtopology+"_"+words.Ranges(set[subtopology]))
	}
	return strings.Join(parts, " ")
}

// Shares reports whether several members may read one partition, and acknowledge records instead of committing.
func (g *Group) Shares() bool { return g.Type == ShareGroup }

// IsIdle reports whether a member has been given nothing. In a rebalance none need have anything.
func (g *Group) IsIdle(m Member) bool {
	keepsState := m.Tasks != nil && len(m.Tasks.Standby)+len(m.Tasks.Warmup) > 0
	return g.Stable() && m.PartitionCount() == 0 && !keepsState
}

// Stable reports whether the group's assignment is settled and says who reads what.
func (g *Group) Stable() bool { return g.Consumer && g.State == "Stable" && len(g.Members) > 0 }

// PartitionCount is how many are assigned to the member.
func (m Member) PartitionCount() (partitions int) {
	for _, assigned := range m.Assigned {
		partitions += len(assigned)
	}
	return partitions
}

// IsStreams reports whether a group is a Kafka Streams application. One that is
// stopped is known by its internal topics, whose names start with its own.
func (s *Snapshot) IsStreams(g *Group) bool {
	if g.Streams || g.Shares() || len(g.Members) > 0 {
		return g.Streams
	}
	return slices.ContainsFunc(s.Topics, func(t *Topic) bool {
		owns := func(g *Group) bool { return strings.HasPrefix(t.Name, g.Name+"-") }
		return (strings.HasSuffix(t.Name, "-changelog") || strings.HasSuffix(t.Name, "-repartition")) && owns(g) &&
			!slices.ContainsFunc(s.Groups, func(other *Group) bool {
				return len(other.Name) > len(g.Name) && owns(other)
			})
	})
}

// Reads reports whether the member subscribes to a topic. A regular expression shows only in what it is assigned.
func (m Member) Reads(topic string) bool {
	return slices.Contains(m.Subscribed, topic) || len(m.Assigned[topic]) > 0
}

// Topics returns, by name, those on which the group has commits or that a member reads.
func (g *Group) Topics() []string {
	names := slices.Collect(maps.Keys(g.Commits))
	for _, m := range g.Members {
		names = append(names, m.Subscribed...)
		names = slices.AppendSeq(names, maps.Keys(m.Assigned))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Consumes reports whether the group has commits on a topic, or a member reads it.
func (g *Group) Consumes(topic string) bool {
	_, committed := g.Commits[topic]
	return committed || slices.ContainsFunc(g.Members, func(m Member) bool { return m.Reads(topic) })
}

// TopicsOf returns, by name, the Topics of some groups that exist and that the user may see.
func (s *Snapshot) TopicsOf(groups ...*Group) (topics []*Topic) {
	var names []string
	for _, g := range groups {
		names = append(names, g.Topics()...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if t := s.Topic(name); t != nil {
			topics = append(topics, t)
		}
	}
	return topics
}
