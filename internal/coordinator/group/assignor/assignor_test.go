package assignor

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/kafka"
)

func newTopic(number, count int, withheld ...kafka.Partition) Topic {
	topic := Topic{Count: count}
	binary.BigEndian.PutUint32(topic.ID[:], uint32(number))
	for p := range kafka.Partition(count) {
		if !slices.Contains(withheld, p) {
			topic.Assignable = append(topic.Assignable, p)
		}
	}
	return topic
}

func everything(topics []Topic) []int {
	indexes := make([]int, len(topics))
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

func size(a Assignment) (n int) {
	for _, partitions := range a {
		n += len(partitions)
	}
	return n
}

// drawGroup makes topics with gaps, and members whose previous partitions overlap, are gone, or are
// no longer theirs to have.
func drawGroup(t *rapid.T, alike bool) (topics []Topic, members []Member) {
	somePartitions := rapid.SliceOfDistinct(rapid.Custom(func(t *rapid.T) kafka.Partition {
		return kafka.Partition(rapid.IntRange(0, 13).Draw(t, "partition"))
	}), rapid.ID)
	for i := range rapid.IntRange(0, 5).Draw(t, "topics") {
		topics = append(topics,
			newTopic(i, rapid.SampledFrom([]int{1, 5, 12, 12}).Draw(t, "count"), somePartitions.Draw(t, "withheld")...))
	}
	for range rapid.IntRange(1, 7).Draw(t, "members") {
		member := Member{Previous: Assignment{}}
		for i := range len(topics) + 1 {
			if i < len(topics) && (alike || rapid.Bool().Draw(t, "subscribes")) {
				member.Topics = append(member.Topics, i)
			}
			if had := somePartitions.Draw(t, "had"); len(had) > 0 {
				member.Previous[newTopic(i, 0).ID] = slices.Sorted(slices.Values(had))
			}
		}
		members = append(members, member)
	}
	return topics, members
}

type failer interface {
	Fatalf(format string, args ...any)
}

// checkComplete fails unless each assignable partition that has a subscriber is with exactly one, and
// nothing else is assigned.
func checkComplete(t failer, topics []Topic, members []Member, result []Assignment) {
	given := 0
	for i, topic := range topics {
		var all []kafka.Partition
		wanted := false
		for m, member := range members {
			partitions, has := result[m][topic.ID]
			_, subscribes := slices.BinarySearch(member.Topics, i)
			if has && (!subscribes || len(partitions) == 0 || !slices.IsSorted(partitions)) {
				t.Fatalf("member %d has %v of topic %d; subscribes: %t", m, partitions, i, subscribes)
			}
			all, wanted = append(all, partitions...), wanted || subscribes
		}
		slices.Sort(all)
		if wanted && !slices.Equal(all, topic.Assignable) {
			t.Fatalf("of topic %d, %v are assigned, want %v", i, all, topic.Assignable)
		}
		given += len(all)
	}
	for _, assignment := range result {
		given -= size(assignment)
	}
	if given != 0 {
		t.Fatalf("%d partitions of unknown topics are assigned", -given)
	}
}

func withPrevious(members []Member, previous []Assignment) []Member {
	members = slices.Clone(members)
	for i := range previous {
		members[i].Previous = previous[i]
	}
	return members
}

// moved counts the partitions that members lose.
func moved(members []Member, result []Assignment) (lost int) {
	for m, member := range members {
		for topic, partitions := range member.Previous {
			for _, p := range partitions {
				if !result[m].Has(topic, p) {
					lost++
				}
			}
		}
	}
	return lost
}

func TestUniformIsBalancedAndSettles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics, members := drawGroup(t, rapid.Bool().Draw(t, "alike"))
		result := Uniform(topics, members)
		checkComplete(t, topics, members, result)
		for m, member := range members {
			for _, i := range member.Topics {
				for other, theirs := range result {
					if len(theirs[topics[i].ID]) > 0 && size(theirs) > size(result[m])+1 {
						t.Fatalf("member %d has %d partitions, and could give one to member %d, which has %d",
							other, size(theirs), m, size(result[m]))
					}
				}
			}
		}
		if again := Uniform(topics, withPrevious(members, result)); !reflect.DeepEqual(again, result) {
			t.Fatalf("with nothing changed, %v became %v", result, again)
		}
	})
}

func TestUniformMovesTheFewest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics, members := drawGroup(t, true)
		members = withPrevious(members, Uniform(topics, members))
		members = members[rapid.IntRange(0, len(members)-1).Draw(t, "leavers"):]
		for range rapid.IntRange(0, 3).Draw(t, "joiners") {
			members = append(members, Member{Topics: everything(topics)})
		}
		total := 0
		for _, topic := range topics {
			total += len(topic.Assignable)
		}
		// Each member can keep an even share, and some of them one more.
		fewest, extra := 0, total%len(members)
		for _, member := range members {
			over := size(member.Previous) - total/len(members)
			if over > 0 && extra > 0 {
				over, extra = over-1, extra-1
			}
			fewest += max(over, 0)
		}
		if got := moved(members, Uniform(topics, members)); got != fewest {
			t.Fatalf("%d partitions moved, and %d had to", got, fewest)
		}
	})
}

func TestUniformSpreadsEachTopic(t *testing.T) {
	topics := []Topic{newTopic(0, 6), newTopic(1, 6)}
	members := slices.Repeat([]Member{{Topics: everything(topics)}}, 3)
	for before := range 3 {
		for m, assignment := range Uniform(topics, withPrevious(members, Uniform(topics, members[:before]))) {
			if len(assignment[topics[0].ID]) != 2 || len(assignment[topics[1].ID]) != 2 {
				t.Errorf("after a group of %d, member %d has %v, want two of each topic", before, m, assignment)
			}
		}
	}
}

func TestRangeKeepsTopicsAligned(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		alike := rapid.Bool().Draw(t, "alike")
		topics, members := drawGroup(t, alike)
		result := Range(topics, members)
		checkComplete(t, topics, members, result)
		for _, a := range topics {
			for _, b := range topics {
				for m, assignment := range result {
					for _, p := range assignment[a.ID] {
						if alike && a.Count == b.Count && slices.Contains(b.Assignable, p) && !assignment.Has(b.ID, p) {
							t.Fatalf("member %d has partition %d of one topic and not of its peer: %v", m, p, result)
						}
					}
				}
			}
		}
	})
}

func TestRangeCutsWhatIsAssignable(t *testing.T) {
	topics := []Topic{newTopic(0, 8, 5, 6, 7), newTopic(1, 8, 1, 5, 6, 7)}
	var got []string
	for _, assignment := range Range(topics, slices.Repeat([]Member{{Topics: everything(topics)}}, 3)) {
		got = append(got, fmt.Sprint(assignment[topics[0].ID], assignment[topics[1].ID]))
	}
	if want := []string{"[0 1] [0]", "[2 3] [2 3]", "[4] [4]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// largeGroup has 100,000 partitions. With overlapping, each member reads its own half of the topics.
func largeGroup(topicCount, memberCount int, overlapping bool) (topics []Topic, members []Member) {
	for i := range topicCount {
		topics = append(topics, newTopic(i, 100_000/topicCount))
	}
	all := everything(topics)
	for i := range memberCount {
		member := Member{Topics: all}
		if overlapping {
			member.Topics = all[i*topicCount/memberCount/2:][:topicCount/2]
		}
		members = append(members, member)
	}
	return topics, members
}

func TestOneMoreMemberAmongManyPartitions(t *testing.T) {
	topics, members := largeGroup(100, 1000, false)
	members = withPrevious(members, Uniform(topics, members[:999]))
	result := Uniform(topics, members)
	checkComplete(t, topics, members, result)
	if got := moved(members, result); got != 100 || size(result[999]) != 100 {
		t.Errorf("%d partitions moved and the newcomer has %d, want 100", got, size(result[999]))
	}
}

func BenchmarkOneMoreMember(b *testing.B) {
	for _, name := range []string{"uniform", "range"} {
		for _, topicCount := range []int{2, 1000} {
			for _, overlapping := range []bool{false, true} {
				b.Run(fmt.Sprintf("%s/topics=%d/overlapping=%t", name, topicCount, overlapping), func(b *testing.B) {
					topics, members := largeGroup(topicCount, 1000, overlapping)
					members = withPrevious(members, Named(name)(topics, members[:999]))
					for b.Loop() {
						Named(name)(topics, members)
					}
				})
			}
		}
	}
}
