package restore

import (
	"slices"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/archive"
)

// fitSteps returns a topic's steps, with no barrier, gate or carry beyond what the bucket has.
func (a *amender) fitSteps(topic *metadata.Topic) ([]metadata.Step, error) {
	steps := slices.Clone(topic.Steps)
	for i := range steps {
		s := &steps[i]
		if !s.Ordered {
			continue
		}
		s.Barriers, s.Gates, s.Carried = slices.Clone(s.Barriers), slices.Clone(s.Gates), slices.Clone(s.Carried)
		for p := range kafka.Partition(max(s.From, s.To)) {
			head, err := a.Head(archive.Partition{Topic: topic.ID, Number: p})
			if err != nil {
				return nil, err
			}
			if s.Sources().Has(p) {
				fitSource(s, p, &head, i == len(steps)-1)
			} else {
				gate := &s.Gates[p-s.Targets().First]
				gate.Offset = min(gate.Offset, head.End)
			}
		}
	}
	return steps, nil
}

func fitSource(s *metadata.Step, source kafka.Partition, head *archive.Head, isLast bool) {
	at := source - s.Sources().First
	barrier := &s.Barriers[at]
	barrier.Pass, barrier.End = min(barrier.Pass, head.End), min(barrier.End, head.End)
	if s.Carried == nil {
		return
	}
	mark := &s.Carried[at]
	mark.Copied, mark.Goal = min(mark.Copied, head.End), min(mark.Goal, head.End)
	// A copy from before the cleaning still has the moved keys, and their targets' copies may lack them.
	if isLast && head.End > 0 && head.Carried < s.Index {
		*mark = metadata.CarryMark{Serial: mark.Serial + 1}
		*barrier = metadata.Barrier{}
	}
}
