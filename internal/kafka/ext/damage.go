package ext

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
)

// DamageQuery asks a node which of its replicas are known to be damaged.
type DamageQuery struct{}

func (DamageQuery) Key() kmsg.Key       { return DescribeDamage }
func (DamageQuery) Reply() *DamageReply { return new(DamageReply) }

// DamageReply answers a DamageQuery.
type DamageReply struct {
	Outcome
	Replicas []Damage `json:"replicas"`
}

// Damage describes one damaged replica.
type Damage struct {
	Topic     string          `json:"topic"`
	Partition kafka.Partition `json:"partition"`
	Node      kafka.NodeID    `json:"node"`
	// Unreadable are the offsets that a fetch gets an error for. A repair leaves them out.
	Unreadable []Offsets `json:"unreadable,omitempty"`
	// Lost are those of which the last attempt to heal found no good copy, without the Unanswered replicas.
	Lost       []Offsets      `json:"lost"`
	Unanswered []kafka.NodeID `json:"unanswered"`
	// Dropped are those that a repair has given up.
	Dropped []Offsets `json:"dropped,omitempty"`
}

// Offsets is a range, with both of its ends.
type Offsets struct {
	First kafka.Offset `json:"first"`
	Last  kafka.Offset `json:"last"`
}

func (o Offsets) String() string {
	if o.First == o.Last {
		return fmt.Sprint(o.First)
	}
	return fmt.Sprintf("%d-%d", o.First, o.Last)
}

// RepairQuery asks a node to read its replicas of a topic for a while, and to heal them.
type RepairQuery struct {
	Topic string `json:"topic"`
	From  Place  `json:"from"`
	// AcceptLoss drops the records that no replica has, provided that all have answered, but for those Without.
	AcceptLoss bool           `json:"accept_loss"`
	Without    []kafka.NodeID `json:"without"`
}

func (RepairQuery) Key() kmsg.Key       { return RepairTopic }
func (RepairQuery) Reply() *RepairReply { return new(RepairReply) }

// Place is how far a repair has come.
type Place struct {
	Partition kafka.Partition `json:"partition"`
	Offset    kafka.Offset    `json:"offset"`
}

// RepairReply has the replicas that could not be healed.
type RepairReply struct {
	Outcome
	Replicas []Damage `json:"replicas"`
	Next     *Place   `json:"next"` // nil at the end
}
