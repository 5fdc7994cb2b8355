package amend_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/resize/amend"
)

const cooperative = "cooperative-sticky"

// share is partitions of the topics a and b.
type share struct{ a, b []int32 }

func member(owned, assigned share) amend.Member {
	subscription := kmsg.ConsumerMemberMetadata{
		Version: 3, Topics: []string{"a", "b"}, OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{
			{Topic: "a", Partitions: owned.a}, {Topic: "b", Partitions: owned.b},
		},
	}
	assignment := kmsg.ConsumerMemberAssignment{
		Version: 3, UserData: []byte("user data"), Topics: []kmsg.ConsumerMemberAssignmentTopic{
			{Topic: "a", Partitions: assigned.a}, {Topic: "b", Partitions: assigned.b},
		},
	}
	return amend.Member{Subscription: subscription.AppendTo(nil), Assignment: assignment.AppendTo(nil)}
}

func grown(from, to kafka.Partition, withheld ...kafka.Partition) amend.Topic {
	topic := amend.Topic{
		Partitions: int(to), Added: []amend.Span{{From: from, To: to}}, Withheld: map[kafka.Partition]bool{},
	}
	for _, p := range withheld {
		topic.Withheld[p] = true
	}
	return topic
}

type failer interface {
	Fatalf(format string, args ...any)
}

func run(t failer, assignor string, a, b amend.Topic, members ...amend.Member) []share {
	amended, err := amend.Assignments(assignor, members, func(name string) amend.Topic {
		return map[string]amend.Topic{"a": a, "b": b}[name]
	})
	if err != nil {
		t.Fatalf("%v", err)
	}
	shares := make([]share, len(amended))
	for i, data := range amended {
		var assignment kmsg.ConsumerMemberAssignment
		if err := assignment.ReadFrom(data); err != nil {
			t.Fatalf("member %d: %v", i, err)
		}
		if len(members[i].Assignment) > 0 && (assignment.Version != 3 || string(assignment.UserData) != "user data") {
			t.Fatalf("member %d: version %d and user data %q were not kept", i, assignment.Version, assignment.UserData)
		}
		for _, topic := range assignment.Topics {
			if topic.Topic == "a" {
				shares[i].a = topic.Partitions
			} else {
				shares[i].b = topic.Partitions
			}
		}
	}
	return shares
}

func list(partitions ...int32) []int32 { return partitions }

func TestAmend(t *testing.T) {
	var nothing share
	leftOut := amend.Member{Subscription: member(nothing, nothing).Subscription}
	for _, c := range []struct {
		name, assignor string
		a, b           amend.Topic
		members        []amend.Member
		want           string
	}{
		{
			"range's parents are spread", "range", grown(4, 8, 4, 5, 6, 7), amend.Topic{},
			[]amend.Member{member(nothing, share{a: list(0, 1, 2, 3)}), member(nothing, share{a: list(4, 5, 6, 7)})},
			"{[0 2] []} {[1 3] []}",
		},
		{
			"a joined topic stays aligned, whatever its own holds", "range", grown(2, 4, 3), amend.Topic{Partitions: 4},
			[]amend.Member{
				member(nothing, share{list(0, 1), list(0, 1)}), member(nothing, share{list(2, 3), list(2, 3)}),
			},
			"{[0 2] [0 2]} {[1] [1 3]}",
		},
		{
			"a topic of another count is left alone", "range", grown(2, 4, 2, 3), amend.Topic{Partitions: 3},
			[]amend.Member{member(nothing, share{list(0, 1), list(0, 1)}), member(nothing, share{list(2, 3), list(2)})},
			"{[0] [0 1]} {[1] [2]}",
		},
		{
			"dealing begins where the leader did", "roundrobin", grown(1, 2, 1), grown(1, 2, 1),
			[]amend.Member{
				member(nothing, share{list(0), list(1)}), member(nothing, share{a: list(1)}),
				member(nothing, share{b: list(0)}),
			},
			"{[0] []} {[] []} {[] [0]}",
		},
		{
			"a leader with old metadata overlooks the children", "range", grown(1, 3), amend.Topic{},
			[]amend.Member{member(nothing, share{a: list(0)}), leftOut},
			"{[0 2] []} {[1] []}",
		},
		{
			"a leader that cannot see the topic assigns none of it", "range", grown(1, 2), amend.Topic{},
			[]amend.Member{member(nothing, nothing)},
			"{[] []}",
		},
		{
			"cooperative members keep their parents", cooperative, grown(2, 4, 2, 3), amend.Topic{},
			[]amend.Member{member(share{a: list(0, 1)}, share{a: list(0, 1)}), member(nothing, share{a: list(2, 3)})},
			"{[0 1] []} {[] []}",
		},
		{
			"overlooked children stay with their readers", cooperative, grown(2, 4), amend.Topic{},
			[]amend.Member{
				member(share{a: list(0, 3)}, share{a: list(0)}), member(share{a: list(1)}, share{a: list(1)}),
			},
			"{[0 3] []} {[1 2] []}",
		},
		{
			"an overlooked child that must move is first given up", cooperative, grown(1, 2), amend.Topic{},
			[]amend.Member{member(share{a: list(0, 1)}, share{a: list(0)}), member(nothing, nothing)},
			"{[0] []} {[] []}",
		},
		{
			"a child that the leader is moving is left to it", cooperative, grown(2, 4), amend.Topic{},
			[]amend.Member{member(share{a: list(0, 1, 2, 3)}, share{a: list(0, 2)}), member(nothing, nothing)},
			"{[0 2] []} {[] []}",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := strings.Trim(fmt.Sprint(run(t, c.assignor, c.a, c.b, c.members...)), "[]"); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestRightAssignmentKeepsItsBytes(t *testing.T) {
	members := []amend.Member{member(share{}, share{a: list(3, 0)}), member(share{}, share{a: list(2, 1)})}
	amended, err := amend.Assignments("sticky", members, func(string) amend.Topic { return grown(2, 4) })
	if err != nil || !bytes.Equal(amended[0], members[0].Assignment) ||
		!bytes.Equal(amended[1], members[1].Assignment) {
		t.Errorf("got %x, %v", amended, err)
	}
}

// Whatever the leader knows, rebalances end with every open partition read by one member, and none ever by two.
func TestRebalancesConverge(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		assignor := rapid.SampledFrom([]string{"range", cooperative}).Draw(t, "assignor")
		from := rapid.Int32Range(1, 6).Draw(t, "from")
		to := from * rapid.Int32Range(2, 4).Draw(t, "factor")
		known := rapid.SampledFrom([]int32{from, to}).Draw(t, "count that the leader knows")
		topic, size := grown(kafka.Partition(from), kafka.Partition(to)), rapid.IntRange(1, 5).Draw(t, "members")
		owner := map[int32]int{}
		for p := range to {
			if p >= from && rapid.Bool().Draw(t, "withheld") {
				topic.Withheld[kafka.Partition(p)] = true
			}
			if m := rapid.IntRange(-1, size-1).Draw(t, "owner"); m >= 0 && assignor == cooperative {
				owner[p] = m
			}
		}
		for round, revoked := 0, true; revoked; round++ {
			if round > 4 {
				t.Fatalf("members still give up partitions after %d rebalances", round)
			}
			owned := make([]share, size)
			assigned := make([]share, size)
			members := make([]amend.Member, size)
			for p := range to {
				m, has := owner[p]
				if has {
					owned[m].a = append(owned[m].a, p)
				}
				if target := int(p) % size; p < known && (!has || m == target) {
					assigned[target].a = append(assigned[target].a, p)
				}
			}
			for m := range members {
				members[m] = member(owned[m], assigned[m])
			}
			next := map[int32]int{}
			for m, s := range run(t, assignor, topic, amend.Topic{}, members...) {
				for _, p := range s.a {
					_, twice := next[p]
					if was, has := owner[p]; twice || has && was != m || topic.Withheld[kafka.Partition(p)] {
						t.Fatalf("member %d got partition %d, which is withheld or another's", m, p)
					}
					next[p] = m
				}
			}
			revoked = slices.ContainsFunc(owned, func(s share) bool {
				return slices.ContainsFunc(s.a, func(p int32) bool { _, kept := next[p]; return !kept })
			})
			owner = next
		}
		if open := int(to) - len(topic.Withheld); len(owner) != open {
			t.Fatalf("%d of %d open partitions are read: %v", len(owner), open, owner)
		}
	})
}

func FuzzAssignments(f *testing.F) {
	seed := member(share{a: list(0, 2)}, share{list(0, 1, 2), list(-1)})
	f.Add(seed.Subscription, seed.Assignment, true)
	f.Add(seed.Subscription, []byte{}, false)
	f.Add(seed.Subscription[:9], seed.Assignment[:15], false)
	f.Fuzz(func(t *testing.T, subscription, assignment []byte, isCooperative bool) {
		assignor := map[bool]string{false: "range", true: cooperative}[isCooperative]
		amended, err := amend.Assignments(assignor,
			[]amend.Member{{Subscription: subscription, Assignment: assignment}, seed}, func(string) amend.Topic {
				return grown(2, 4, 2)
			})
		if err != nil {
			return
		}
		for _, data := range amended {
			assigned, err := amend.Member{Assignment: data}.Assigned()
			if err != nil {
				t.Fatalf("the result %x cannot be read: %v", data, err)
			}
			for topic, partitions := range assigned {
				if slices.Contains(partitions, 2) {
					t.Fatalf("withheld partition 2 of %q is assigned", topic)
				}
			}
		}
	})
}
