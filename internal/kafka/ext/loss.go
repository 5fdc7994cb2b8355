package ext

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
)

// LossQuery asks any node to give up the data directory of a node that is down.
type LossQuery struct {
	Node         kafka.NodeID `json:"node"`
	ValidateOnly bool         `json:"validate_only"`
}

func (LossQuery) Key() kmsg.Key     { return AcceptLoss }
func (LossQuery) Reply() *LossReply { return new(LossReply) }

// LossReply has the topics of which that directory has the only complete copy of some partition, by name.
type LossReply struct {
	Outcome
	Topics []LostTopic `json:"topics"`
}

// LostTopic is what one topic loses.
type LostTopic struct {
	Name string `json:"name"`
	// Emptied partitions have no other replica, and begin again at offset 0.
	Emptied []int32 `json:"emptied"`
	// Truncated partitions go on from a replica that was out of sync.
	Truncated []int32 `json:"truncated"`
}
