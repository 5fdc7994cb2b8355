package plan

import (
	"cmp"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// Resize previews a change of a topic's partition count.
type Resize struct {
	From int `json:"from"`
	To   int `json:"to"`
	// KeysMoved is the share of keys that hash to another partition afterwards.
	KeysMoved float64 `json:"keys_moved"`
	// Multiple is true if each new partition takes keys from one old partition alone.
	// Only such a growth can keep order.
	Multiple bool `json:"multiple"`
	// OrderKept is true if the plan's target keeps each key's order through this growth.
	OrderKept bool `json:"order_kept"`
	// NearestMultiples are the multiples of From around To, or To alone if it is one.
	NearestMultiples []int `json:"nearest_multiples"`
	// JoinPartners must end with the same count, or their join misses records.
	JoinPartners []string `json:"join_partners"`
	// StreamsGroups have internal topics whose count follows this topic's.
	StreamsGroups []string `json:"streams_groups"`
}

// PreviewResize returns what growing from one count to a larger one does to keys that are placed by
// hash modulo the count.
func PreviewResize(from, to int) Resize {
	r := Resize{
		From: from, To: to, KeysMoved: 1 - float64(gcd(from, to))/float64(to), Multiple: to%from == 0,
		NearestMultiples: []int{}, JoinPartners: []string{}, StreamsGroups: []string{},
	}
	below := to / from * from
	if below > from {
		r.NearestMultiples = append(r.NearestMultiples, below)
	}
	if !r.Multiple {
		r.NearestMultiples = append(r.NearestMultiples, below+from)
	}
	return r
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func (p *planner) previewResize(t *sizing, set []*sizing) {
	resize := PreviewResize(t.current, t.out.Partitions)
	t.out.Resize = &resize
	for _, other := range set {
		if other != t {
			resize.JoinPartners = append(resize.JoinPartners, other.name)
		}
	}
	for _, g := range t.groups {
		if g.kind == StreamsGroup {
			resize.StreamsGroups = append(resize.StreamsGroups, cmp.Or(g.name, "(unnamed)"))
		}
	}
	resize.OrderKept = p.cluster.target == Partita && resize.Multiple && !t.compacts() && len(resize.StreamsGroups) == 0
	resize.KeysMoved = neat(resize.KeysMoved)
	if t.keys == NoKeys {
		resize.KeysMoved = 0
	} else {
		p.warnOfResize(t, resize)
	}
}

func (p *planner) warnOfResize(t *sizing, resize Resize) {
	consequence := "Their order does not matter here."
	switch {
	case !resize.Multiple && t.keys == Ordered:
		var counts []string
		for _, count := range resize.NearestMultiples {
			counts = append(counts, words.Number(count))
		}
		consequence = "That is not a multiple, so their order cannot be kept. Prefer " + strings.Join(counts, " or ") +
			"."
	case t.keys == Ordered && resize.OrderKept:
		consequence = "`partita topic grow` keeps their order for consumer groups."
	case t.keys == Ordered:
		consequence = "Their order is not kept: stop the producers and let every group catch up first."
	}
	t.out.warn("keys-move", "Growing from %s to %s partitions moves %s of the keys. %s",
		words.Number(resize.From), words.Number(resize.To), units.Percent(resize.KeysMoved), consequence)
	if t.compacts() {
		t.out.warn("compacted-grows",
			"It is compacted, so the old value of a moved key stays in its old partition, "+
				"where no later record replaces it.")
	}
	if len(resize.JoinPartners) > 0 {
		t.out.warn("join-breaks",
			"Its join with %s is broken until all have %s, and for keys whose older records have stayed behind.",
			listed(resize.JoinPartners), words.Count(resize.To, "partition"))
	}
	if len(resize.StreamsGroups) > 0 {
		t.out.warn("streams-reset",
			"The changelog and repartition topics of Streams application %s keep the old count, so it must be reset.",
			listed(resize.StreamsGroups))
	}
}
