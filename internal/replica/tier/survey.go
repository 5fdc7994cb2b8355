package tier

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/log"
)

// minRenewalBytes is how much of a compacted partition's copy may be dead in any case.
const minRenewalBytes = 1 << 20

// knownHead is as much of a head as tells whether its partition needs a look. It holds for one leader epoch, within
// which no other node changes the head.
type knownHead struct {
	start, end kafka.Offset
	bytes      int64
	begun      kafka.Timestamp
	carried    metadata.Index
	epoch      kafka.Epoch
	valid      bool
}

func knownOf(h *archive.Head, epoch kafka.Epoch) knownHead {
	return knownHead{h.Start, h.End, h.Bytes, h.Begun, h.Carried, epoch, true}
}

// knownHeads spares a round from reading a row for each idle partition.
type knownHeads map[kafka.TopicID][]knownHead

func (k knownHeads) get(p archive.Partition) knownHead {
	if heads := k[p.Topic]; int(p.Number) < len(heads) {
		return heads[p.Number]
	}
	return knownHead{}
}

func (k knownHeads) set(image *metadata.Image, p archive.Partition, head knownHead) {
	heads := k[p.Topic]
	if missing := image.TopicByID(p.Topic).Partitions.Len() - len(heads); missing > 0 {
		heads = append(heads, make([]knownHead, missing)...)
		k[p.Topic] = heads
	}
	heads[p.Number] = head
}

// duePartition is one that a round must wake.
type duePartition struct {
	topic  *metadata.Topic
	policy *log.Config
	number kafka.Partition
	epoch  kafka.Epoch
}

func (p *duePartition) name() archive.Partition {
	return archive.Partition{Topic: p.topic.ID, Number: p.number}
}

func wantsTiering(policy *log.Config) bool { return policy.RemoteEnable && !policy.Compact }

// survey lists the partitions that differ from their heads, in the order of a pack. It wakes none.
func (r *round) survey() (due []duePartition, _ error) {
	known := knownHeads{}
	for topic := range r.image.Topics() {
		replicas, err := r.replicas.TopicByID(topic.ID)
		if err != nil { // it has been deleted since
			continue
		}
		policy := replicas.Policy()
		if wantsTiering(policy) && !topic.Tiered {
			r.tiered = append(r.tiered, topic.ID)
		}
		if heads := r.uploads.known[topic.ID]; heads != nil {
			known[topic.ID] = heads
		}
		for number, placement := range topic.Partitions.Placements() {
			if placement.Leader != r.NodeID {
				continue
			}
			p := duePartition{topic, policy, number, topic.Partitions.At(number).LeaderEpoch}
			isDue, err := r.isDue(&p, known)
			if err != nil {
				return nil, err
			}
			if isDue {
				due = append(due, p)
			}
		}
	}
	r.uploads.known = known
	maps.DeleteFunc(r.uploads.carries, func(id kafka.TopicID, _ endedCarry) bool {
		return r.image.TopicByID(id) == nil
	})
	slices.SortStableFunc(due, func(a, b duePartition) int {
		return cmp.Or(cmp.Compare(a.policy.Class(), b.policy.Class()), bytes.Compare(a.topic.ID[:], b.topic.ID[:]))
	})
	return due, nil
}

func (r *round) isDue(p *duePartition, known knownHeads) (bool, error) {
	summary, held := r.replicas.Summary(p.topic, p.number)
	if !held || summary.End == 0 {
		return false, nil
	}
	head := known.get(p.name())
	if !head.valid || head.epoch != p.epoch {
		stored, err := r.catalogue.Head(p.name())
		if err != nil {
			return false, err
		}
		head = knownOf(&stored, p.epoch)
		known.set(r.image, p.name(), head)
	}
	if p.policy.RemoteCopyDisable { // what is deleted is still erased
		return summary.Start > head.start && head.start < head.end, nil
	}
	return summary.End != head.end || summary.Start > head.start || r.hasShrunk(p, &head, summary.Size), nil
}

// hasShrunk reports whether a compacted partition should be uploaded anew, because its copy has too much that the log
// has not, or has had it for too long.
func (r *round) hasShrunk(p *duePartition, head *knownHead, size int64) bool {
	if !p.policy.Compact || p.topic.Tiered || head.end == 0 || r.guardsMovedKeys(p, head) {
		return false
	}
	overdue := now()-head.begun >= kafka.Timestamp(r.Settings().EraseMax.Milliseconds()/2)
	return p.lastCarry() > head.carried || head.bytes > 2*size+minRenewalBytes || head.bytes > size && overdue
}

// endedCarry is when this node first saw that a topic's carry was over.
type endedCarry struct {
	step metadata.Index
	seen time.Time
}

// guardsMovedKeys reports whether a copy may have the only records in the bucket of keys that have moved out of the
// partition. Their targets are uploaded at other moments, and a restore in between must find them in one or the other.
func (r *round) guardsMovedKeys(p *duePartition, head *knownHead) bool {
	if s := p.topic.Carrying(); s != nil && s.Sources().Has(p.number) {
		return true
	}
	step := p.lastCarry()
	if step <= head.carried {
		return false
	}
	if r.uploads.carries[p.topic.ID].step < step {
		r.uploads.carries[p.topic.ID] = endedCarry{step, time.Now()}
	}
	return !r.covered.After(r.uploads.carries[p.topic.ID].seen)
}

// lastCarry returns the last step that has taken keys out of the partition, which leaves no tombstone.
func (p *duePartition) lastCarry() (index metadata.Index) {
	for i := range p.topic.Steps {
		s := &p.topic.Steps[i]
		if s.Carry.Wanted && s.Sources().Has(p.number) && s.CarryMark(p.number).Stage == metadata.CarryCleaned {
			index = s.Index
		}
	}
	return index
}
