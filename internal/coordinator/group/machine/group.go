package machine

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/group/record"
	"github.com/partita-log/partita/internal/kafka"
)

// State is where a group is in its cycle, spelled as the protocol does.
type State string

// A group goes from Empty or Stable through the two rebalancing states to Stable.
const (
	Empty      State = "Empty"               // no members; it may have offsets
	Preparing  State = "PreparingRebalance"  // joins are parked until all members are back
	Completing State = "CompletingRebalance" // syncs are parked until the leader has assigned
	Stable     State = "Stable"
	Dead       State = "Dead" // how a group that does not exist is described
)

// NoGeneration is sent by a client that is not a member, and in a refused join.
const NoGeneration record.Generation = -1

type group struct {
	m  *Machine
	id string

	// What the log holds. A stored membership is never changed in place.
	stored    *record.Membership
	outdated  bool // stored is in a version that lag monitors cannot read
	positions map[kafka.TopicPartition]record.OffsetAndMetadata
	unsettled map[kafka.TopicPartition][]unsettled // in the log's order
	consumer  *consumerGroup                       // set while the group uses the consumer protocol

	state        State
	since        kafka.Timestamp // when state was entered
	generation   record.Generation
	protocolType string
	protocol     string
	leader       *member  // nil between its removal and the end of that rebalance
	subscribed   topicSet // as of the last generation; nil when unknown

	members     map[string]*member
	instances   map[string]*member // the static members
	pending     map[string]*timer  // ids handed out and not yet joined with
	support     map[string]int     // how many members offer each protocol
	joining     int                // members with a parked join
	memberBytes int
	gathering   *gathering // set while the first members of an empty group arrive

	phase  timer // ends Preparing, and then the wait for every member's sync
	expiry timer
	upkeep timer
	holds  holds
}

func newGroup(m *Machine, id string) *group {
	g := &group{
		m:         m,
		id:        id,
		positions: make(map[kafka.TopicPartition]record.OffsetAndMetadata),
		state:     Empty,
		since:     m.now(),
		members:   make(map[string]*member),
		instances: make(map[string]*member),
		pending:   make(map[string]*timer),
		support:   make(map[string]int),
	}
	g.phase.fire = g.phaseTimedOut
	g.expiry.fire = g.expire
	g.upkeep.fire = g.tidy
	g.holds.review.fire = g.reviewHolds
	return g
}

// release frees what an empty group still holds in its machine.
func (g *group) release() {
	for _, id := range slices.Sorted(maps.Keys(g.pending)) {
		g.removePending(id)
	}
	g.m.disarm(&g.expiry)
	g.m.disarm(&g.upkeep)
	g.m.disarm(&g.holds.review)
}

// enter changes state. Which offsets may expire depends on it, and whether the clocks of holds run.
func (g *group) enter(state State) {
	g.state, g.since = state, g.m.now()
	g.checkExpirySoon()
	g.reviewAnyHolds()
}

func (g *group) notify(event, detail string) {
	g.m.effects.Notices = append(g.m.effects.Notices, Notice{
		Group: g.id, Generation: g.generation, Event: event, Detail: detail,
	})
}

// roster returns the members in id order.
func (g *group) roster() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int { return strings.Compare(a.id, b.id) })
}

// rebalanceTimeout is the longest that any member asked for.
func (g *group) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, mb := range g.members {
		longest = max(longest, mb.rebalanceTimeout)
	}
	return longest
}

// Identity is how a request names a member.
type Identity struct {
	MemberID   string
	InstanceID *string // set by a static member
}

// identify finds a member, and fences one whose instance id has passed to another.
func (g *group) identify(who Identity) (*member, error) {
	mb := g.members[who.MemberID]
	if who.InstanceID != nil {
		mb = g.instances[*who.InstanceID]
	}
	switch {
	case mb == nil:
		return nil, kerr.UnknownMemberID
	case mb.id != who.MemberID:
		return nil, kerr.FencedInstanceID
	}
	return mb, nil
}

// Claim is a member's statement of where it belongs.
type Claim struct {
	Group      string
	Generation record.Generation
	Identity
}

// verify finds the member of the current generation that made the claim.
func (m *Machine) verify(claim Claim) (*group, *member, error) {
	g := m.groups[claim.Group]
	if g == nil {
		return nil, nil, kerr.UnknownMemberID
	}
	mb, err := g.identify(claim.Identity)
	if err != nil {
		return nil, nil, err
	}
	if claim.Generation != g.generation {
		return nil, nil, kerr.IllegalGeneration
	}
	return g, mb, nil
}
