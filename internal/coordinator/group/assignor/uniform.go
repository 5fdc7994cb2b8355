package assignor

import (
	"slices"
	"sort"

	"github.com/partita-log/partita/internal/kafka"
)

// maxLevelling bounds the members visited while pools are levelled against each
// other. Only a long chain of overlapping subscriptions comes near it, and is left less even.
const maxLevelling = 2_000_000

// Marks in place of an owner.
const (
	withheld = -1
	vacant   = -2
)

// Uniform evens out the members' partition counts: no member has two more than
// another that could take one of its partitions. Members keep what they had as
// far as that allows, and with equal subscriptions the fewest possible partitions move.
//
// It first settles how many partitions of each pool each member gets, and then which.
func Uniform(topics []Topic, members []Member) []Assignment {
	owners := previousOwners(topics, members)
	var shares []*share
	for _, p := range pools(topics, members) {
		shares = append(shares, newShare(p, topics, owners))
	}
	balance(shares, len(members))
	result := make([]Assignment, len(members))
	for _, s := range shares {
		s.release(topics, owners)
		s.fill(topics, owners)
		for _, t := range s.topics {
			deal(result, topics[t], owners[t])
		}
	}
	return result
}

// previousOwners returns, by topic and partition, the member that had it and still subscribes, or a mark.
func previousOwners(topics []Topic, members []Member) [][]int {
	owners, indexes := make([][]int, len(topics)), make(map[kafka.TopicID]int, len(topics))
	for t, topic := range topics {
		owners[t], indexes[topic.ID] = slices.Repeat([]int{withheld}, topic.Count), t
		for _, p := range topic.Assignable {
			owners[t][p] = vacant
		}
	}
	lastSubscriber := slices.Repeat([]int{vacant}, len(topics))
	for i, member := range members {
		for _, t := range member.Topics {
			lastSubscriber[t] = i
		}
		for id, partitions := range member.Previous {
			t, exists := indexes[id]
			if !exists || lastSubscriber[t] != i {
				continue
			}
			for _, p := range partitions {
				if int(p) < len(owners[t]) && owners[t][p] == vacant {
					owners[t][p] = i
				}
			}
		}
	}
	return owners
}

// A share is how a pool is divided. Its slices run parallel to the pool's members.
type share struct {
	*pool
	size  int   // assignable partitions
	had   []int // how many of them each member had
	quota []int // and is to have
}

func newShare(p *pool, topics []Topic, owners [][]int) *share {
	s := &share{pool: p, had: make([]int, len(p.members))}
	for _, t := range p.topics {
		s.size += len(topics[t].Assignable)
		for _, owner := range owners[t] {
			if owner >= 0 {
				s.had[s.place(owner)]++
			}
		}
	}
	s.quota = slices.Clone(s.had)
	return s
}

func (s *share) place(member int) int { return sort.SearchInts(s.members, member) }

// balance sets the quotas. Vacant partitions go out first, those with the fewest
// takers ahead, so that nothing moves to even out what they would have.
func balance(shares []*share, members int) {
	loads := make([]int, members)
	for _, s := range shares {
		for i, member := range s.members {
			loads[member] += s.had[i]
		}
	}
	slices.SortStableFunc(shares, func(a, b *share) int { return len(a.members) - len(b.members) })
	for _, s := range shares {
		s.level(loads, s.had)
	}
	// Every change lowers the sum of the squared loads, so this ends.
	none := make([]int, members)
	for changed, visited := true, 0; changed && visited < maxLevelling; {
		changed = false
		for _, s := range shares {
			changed = s.level(loads, none) || changed
			visited += len(s.members)
		}
	}
}

// level gives each member its minimum and pours the rest of the pool onto the
// lowest loads. It updates loads, and reports whether a quota changed.
func (s *share) level(loads, minimum []int) (changed bool) {
	floors, spare := make([]int, len(s.members)), s.size
	for i, member := range s.members {
		floors[i] = loads[member] - s.quota[i] + minimum[i]
		spare -= minimum[i]
	}
	needed := func(line int) (sum int) {
		for _, floor := range floors {
			sum += max(0, line-floor)
		}
		return sum
	}
	lowest := slices.Min(floors)
	line := lowest + sort.Search(spare, func(rise int) bool { return needed(lowest+rise+1) > spare })
	spare -= needed(line)

	// Those who are above the line already have the first claim on what is left over.
	next := make([]int, len(s.members))
	for _, above := range []bool{true, false} {
		for i, member := range s.members {
			if (loads[member] > line) != above {
				continue
			}
			next[i] = minimum[i] + max(0, line-floors[i])
			if spare > 0 && floors[i] <= line {
				next[i]++
				spare--
			}
		}
	}
	for i, member := range s.members {
		loads[member] += next[i] - s.quota[i]
	}
	changed, s.quota = !slices.Equal(next, s.quota), next
	return changed
}

// release vacates what members have beyond their quota, evenly from all their topics.
func (s *share) release(topics []Topic, owners [][]int) {
	credit := make([]int, len(s.members))
	for _, t := range s.topics {
		for _, p := range topics[t].Assignable {
			if owners[t][p] == vacant {
				continue
			}
			i := s.place(owners[t][p])
			credit[i] += s.quota[i]
			if credit[i] >= s.had[i] {
				credit[i] -= s.had[i]
			} else {
				owners[t][p] = vacant
			}
		}
	}
}

// fill hands the vacant partitions round the members below their quota, so that each topic is spread too.
func (s *share) fill(topics []Topic, owners [][]int) {
	var queue []int
	for i := range s.members {
		if s.had[i] < s.quota[i] {
			queue = append(queue, i)
		}
	}
	for _, t := range s.topics {
		for _, p := range topics[t].Assignable {
			if owners[t][p] != vacant {
				continue
			}
			i := queue[0]
			owners[t][p], queue = s.members[i], queue[1:]
			s.had[i]++
			if s.had[i] < s.quota[i] {
				queue = append(queue, i)
			}
		}
	}
}
