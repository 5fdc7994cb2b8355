package pages

import (
	"iter"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

// lagMeter gives the sums of admin's lags for many groups, at the cost of their commits and not of groups times
// partitions. It sums each topic once, as for a group without commits, and corrects that where a group has one.
type lagMeter struct {
	*admin.Snapshot
	unread map[*admin.Topic]kafka.Lag
}

func newLagMeter(s *admin.Snapshot) lagMeter { return lagMeter{s, map[*admin.Topic]kafka.Lag{}} }

func unreadIn(p *admin.Partition) kafka.Lag { return kafka.LagOf(kafka.NoOffset, p.Range()) }

// begun yields the partitions in which a group's lag may be other than unreadIn.
func begun(g *admin.Group, t *admin.Topic) iter.Seq[*admin.Partition] {
	return func(yield func(*admin.Partition) bool) {
		goOn := func(number int32) bool {
			return number < 0 || int(number) >= len(t.Partitions) || yield(t.Partitions[number])
		}
		commits := g.Commits[t.Name]
		for number := range commits {
			if !goOn(number) {
				return
			}
		}
		for number := range g.ShareLags[t.Name] {
			if _, yielded := commits[number]; !yielded && !goOn(number) {
				return
			}
		}
	}
}

func (m lagMeter) inTopic(g *admin.Group, t *admin.Topic) kafka.Lag {
	if g.Commits == nil {
		return kafka.UnknownLag
	}
	sum, summed := m.unread[t]
	if !summed {
		for _, p := range t.Partitions {
			sum = sum.Plus(unreadIn(p))
		}
		m.unread[t] = sum
	}
	for p := range begun(g, t) {
		unread := unreadIn(p)
		sum = sum.Plus(g.PartitionLag(t, p)).Plus(kafka.Lag{AtLeast: -unread.AtLeast, Unknown: -unread.Unknown})
	}
	return sum
}

// ofGroup covers the topics that the visitor may see. With none of those, it is known only to one who sees all.
func (m lagMeter) ofGroup(g *admin.Group, seesAllTopics bool) total {
	topics := m.TopicsOf(g)
	var sum kafka.Lag
	for _, t := range topics {
		sum = sum.Plus(m.inTopic(g, t))
	}
	if !m.TopicsKnown(g) || len(topics) == 0 && !seesAllTopics {
		sum = sum.Plus(kafka.UnknownLag)
	}
	return lagTotal(sum)
}

// highestLags has, by partition, the highest lag of some groups. It is unknown if that of any is, or if there is none.
func highestLags(t *admin.Topic, groups []*admin.Group) []int64 {
	highest, begunBy := make([]total, len(t.Partitions)), make([]int, len(t.Partitions))
	blind := len(groups) == 0
	for _, g := range groups {
		blind = blind || g.Commits == nil
		for p := range begun(g, t) {
			highest[p.Number].raise(lagTotal(g.PartitionLag(t, p)))
			begunBy[p.Number]++
		}
	}
	lags := make([]int64, len(t.Partitions))
	for i, p := range t.Partitions {
		if begunBy[i] < len(groups) {
			highest[i].raise(lagTotal(unreadIn(p)))
		}
		lags[i] = highest[i].atLeast
		if blind || highest[i].partial {
			lags[i] = unknown
		}
	}
	return lags
}

// raise makes t the higher of two.
func (t *total) raise(other total) {
	*t = total{max(t.atLeast, other.atLeast), t.partial || other.partial}
}

// lagBar is on the scale of the highest of a whole list, whichever page of it is shown.
func lagBar(lag, highest total) bar {
	const leastScale = 100 // so that a few records behind do not fill a bar
	return newBar(lag.String(), lag.atLeast, max(highest.atLeast, leastScale))
}
