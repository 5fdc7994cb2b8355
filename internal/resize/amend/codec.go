package amend

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/kafka"
)

// Partitions lists partitions by topic name.
type Partitions map[string][]kafka.Partition

func readPartitions(in *kbin.Reader) Partitions {
	partitions := make(Partitions)
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		topic := in.String()
		for k := in.ArrayLen(); k > 0 && in.Ok(); k-- {
			partitions[topic] = append(partitions[topic], kafka.Partition(in.Int32()))
		}
	}
	return partitions
}

// assignment is what a group's leader sends one member.
type assignment struct {
	version    int16
	partitions Partitions
	rest       []byte // the assignor's user data, and whatever later versions add
}

// readAssignment takes no bytes at all, which a member gets that its leader left out, for no partitions.
func readAssignment(data []byte) (assignment, error) {
	if len(data) == 0 {
		return assignment{partitions: make(Partitions), rest: kbin.AppendNullableBytes(nil, nil)}, nil
	}
	in := kbin.Reader{Src: data}
	a := assignment{version: in.Int16()}
	a.partitions = readPartitions(&in)
	a.rest = in.Src
	return a, in.Complete()
}

func (a assignment) encode() []byte {
	topics := slices.DeleteFunc(slices.Sorted(maps.Keys(a.partitions)), func(topic string) bool {
		return len(a.partitions[topic]) == 0
	})
	data := kbin.AppendArrayLen(kbin.AppendInt16(nil, a.version), len(topics))
	for _, topic := range topics {
		data = kbin.AppendArrayLen(kbin.AppendString(data, topic), len(a.partitions[topic]))
		for _, p := range slices.Sorted(slices.Values(a.partitions[topic])) {
			data = kbin.AppendInt32(data, int32(p))
		}
	}
	return append(data, a.rest...)
}

// subscription is what a member says when it joins.
type subscription struct {
	topics []string
	owned  Partitions // what it goes on reading during the rebalance
}

// readSubscription looks for owned partitions only in a cooperative group:
// elsewhere a member owns none, and some clients claim version 1 without the field.
func readSubscription(data []byte, cooperative bool) (subscription, error) {
	in := kbin.Reader{Src: data}
	version := in.Int16()
	var s subscription
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		s.topics = append(s.topics, in.String())
	}
	if cooperative && version >= 1 {
		in.NullableBytes()
		s.owned = readPartitions(&in)
	}
	return s, in.Complete()
}
