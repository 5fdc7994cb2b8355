package simulation

import (
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/store"
)

// partition is the history of one partition, against which its replicas are checked.
type partition struct {
	kafka.TopicPartition
	topicID   kafka.TopicID
	producers [2]producer

	leaders map[kafka.Epoch]kafka.NodeID
	written map[place]record
	// A record is committed once it has been acknowledged, or seen below any replica's watermark.
	committed     map[kafka.Offset]record
	offsets       map[record]kafka.Offset
	committedEnd  kafka.Offset
	deletedBefore kafka.Offset
	shown         kafka.Offset // the latest offset that a client has been told
	progressed    bool

	archived   map[kafka.Offset]record // all that the bucket has had
	archivedTo kafka.Offset
	milestones []milestone
	replays    [2]kafka.Offset // where its consumers of old records are
}

type place struct {
	epoch  kafka.Epoch
	offset kafka.Offset
}

func newPartition(topic *metadata.Topic, number kafka.Partition) *partition {
	return &partition{
		TopicPartition: kafka.TopicPartition{Topic: topic.Name, Partition: number}, topicID: topic.ID,
		producers: [2]producer{{id: 0}, {id: 1}},
		leaders:   map[kafka.Epoch]kafka.NodeID{}, written: map[place]record{}, committed: map[kafka.Offset]record{},
		offsets: map[record]kafka.Offset{}, archived: map[kafka.Offset]record{},
	}
}

// usesClientPort reports whether only the crowd, or a coordinator, writes to the partition.
func (p *partition) usesClientPort() bool { return p.Topic != plainTopic && p.Topic != compactedTopic }

func (p *partition) isCompacted() bool {
	return p.Topic == compactedTopic || p.Topic == compactedTransactionalTopic || p.Topic == kafka.TransactionsTopic
}

// mayDrop reports whether compaction may take a record out of a replica.
func (w *world) mayDrop(p *partition, v *view, offset kafka.Offset, r record) bool {
	switch p.Topic {
	case compactedTopic, kafka.TransactionsTopic:
		return v.newest[r.key] > offset
	case compactedTransactionalTopic:
		return !w.transactions.ledger.wasRead(r.value)
	default:
		return false
	}
}

// lasting returns the entries of a replica from an offset on, without those that compaction may drop.
func (w *world) lasting(p *partition, v *view, start kafka.Offset) []entry {
	return slices.DeleteFunc(slices.Clone(v.entries), func(e entry) bool {
		return e.offset < start || w.mayDrop(p, v, e.offset, e.record)
	})
}

// in returns the partition's state in an image. One from before its creation has it without leader or replicas.
func (p *partition) in(image *metadata.Image) metadata.Partition {
	if topic := image.TopicByID(p.topicID); topic != nil {
		return topic.Partitions.At(p.Partition)
	}
	return metadata.Partition{Leader: kafka.NoNode, LeaderEpoch: kafka.NoEpoch, PartitionEpoch: -1}
}

func (p *partition) replicaOn(node kafka.NodeID, image *metadata.Image) (store.ReplicaID, bool) {
	at, held := p.in(image).AssignedAt(node)
	return store.ReplicaID{Topic: p.topicID, Partition: p.Partition, AssignedAt: at}, held
}

// complete returns the replicas that may be elected without a look at their logs.
func complete(state metadata.Partition) []kafka.NodeID {
	return slices.Concat(state.ISR, state.ReplicaSets().ELR)
}

// learn takes in a node's image.
func (w *world) learn(image *metadata.Image) {
	for _, p := range w.partitions {
		state := p.in(image)
		if leader, known := p.leaders[state.LeaderEpoch]; known && leader != state.Leader {
			w.failf("epoch %d of %s has the leaders %d and %d", state.LeaderEpoch, p, leader, state.Leader)
		}
		p.leaders[state.LeaderEpoch] = state.Leader
		if state.PartitionEpoch > p.in(w.image).PartitionEpoch {
			w.trace.add("%s: %s; committed %d", p, describe(state), p.committedEnd)
		}
	}
	if image.Index() > w.image.Index() {
		w.image = image
	}
}

func (w *world) check() {
	if w.loss != nil && w.repaired(w.loss) {
		w.trace.add("the loss on n%d is repaired", w.loss.host.id)
		w.loss = nil
	}
	for _, h := range w.serving() {
		for _, p := range w.partitions {
			if id, held := p.replicaOn(h.id, h.run.parts.Quorum.Image()); held && !slices.Contains(h.flipped, id) {
				w.checkReplica(h, p, id)
			}
		}
	}
}

func (w *world) checkReplica(h *host, p *partition, id store.ReplicaID) {
	v, err := h.run.look(id)
	if err != nil {
		if !h.run.disk.Stopped() && !h.run.stopping {
			w.failf("cannot read %s on n%d: %v", p, h.id, err)
		}
		return
	}
	for ; v.placed < len(v.entries); v.placed++ {
		e := v.entries[v.placed]
		if other, known := p.written[place{e.epoch, e.offset}]; known && other != e.record {
			w.failf("epoch %d wrote offset %d of %s twice: %v, and %v on n%d",
				e.epoch, e.offset, p, other, e.record, h.id)
		}
		p.written[place{e.epoch, e.offset}] = e.record
	}
	for ; v.agreed < len(v.entries) && v.entries[v.agreed].offset < v.HighWatermark; v.agreed++ {
		w.commit(p, v.entries[v.agreed].offset, v.entries[v.agreed].record, hostName(h.id))
	}
	if current, _ := p.replicaOn(h.id, w.image); current == id && w.budget != anyLoss &&
		slices.Contains(complete(p.in(w.image)), h.id) {
		w.checkComplete(h, p, v)
	}
}

// commit checks that an offset only ever holds one committed record, and a record only one offset.
func (w *world) commit(p *partition, offset kafka.Offset, r record, witness string) {
	p.committedEnd = max(p.committedEnd, offset+1)
	if w.budget == anyLoss {
		return
	}
	if other, known := p.committed[offset]; known && other != r {
		w.failf("offset %d of %s was committed as %v, but %s has %v", offset, p, other, witness, r)
	}
	// A replica that began after a deletion cannot know the retry of a deleted batch.
	if other, known := p.offsets[r]; known && other != offset && min(other, offset) >= p.deletedBefore {
		w.failf("record %v of %s was committed at offset %d, but %s has it at %d", r, p, other, witness, offset)
	}
	p.committed[offset], p.offsets[r] = r, offset
}

// checkComplete holds the leader, and every replica that could be elected in its place, to all committed records.
func (w *world) checkComplete(h *host, p *partition, v *view) {
	if v.End < p.committedEnd || v.Start > p.deletedBefore {
		w.failf("%s is committed from %d to %d, but n%d, which is electable, has %+v",
			p, p.deletedBefore, p.committedEnd, h.id, v.Bounds)
	}
	for v.covered = max(v.covered, v.localStart); v.covered < p.committedEnd; v.covered++ {
		want, known := p.committed[v.covered]
		got, held := v.at(v.covered)
		if known && got.record != want && (held || !w.mayDrop(p, v, v.covered, want)) {
			w.failf("offset %d of %s was committed as %v, but n%d, which is electable, has %v",
				v.covered, p, want, h.id, got.record)
		}
	}
}

// quorumWhole requires every node to serve, and to count as many voters as there should be.
func (w *world) quorumWhole() error {
	for _, h := range w.hosts {
		if !h.serving() || h.run.stopping || !w.image.Node(h.id).Active() {
			return fmt.Errorf("n%d is not in service", h.id)
		}
		members, voters := h.run.parts.Quorum.Members()
		if index := h.run.parts.Quorum.Image().Index(); len(members) != w.nodes || len(voters) != (w.nodes-1)|1 ||
			index != w.image.Index() {
			return fmt.Errorf("n%d has the members %v and the voters %v, at index %d of %d",
				h.id, members, voters, index, w.image.Index())
		}
	}
	return nil
}

func (w *world) whole() error {
	for _, p := range w.partitions {
		if state := p.in(w.image); state.Leader == kafka.NoNode || len(state.ISR) < len(state.Replicas) ||
			state.ReplicaSets().Reassigning() {
			return fmt.Errorf("%s has %s", p, describe(state))
		}
	}
	return w.quorumWhole()
}

func (w *world) progress() error {
	for _, p := range w.partitions {
		if !p.progressed && !p.usesClientPort() {
			return fmt.Errorf("%s has acknowledged nothing; it has %s", p, describe(p.in(w.image)))
		}
	}
	return nil
}

// converged also reads the replicas that had a bit flipped: by now the damage must be gone.
func (w *world) converged() error {
	if err := w.whole(); err != nil {
		return err
	}
	for _, p := range w.partitions {
		if p.waiting() {
			return fmt.Errorf("a producer still waits for %s", p)
		}
		if err := w.compareReplicas(p); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) compareReplicas(p *partition) error {
	state := p.in(w.image)
	views := map[kafka.NodeID]*view{}
	for _, node := range state.Replicas {
		id, _ := p.replicaOn(node, w.image)
		r := w.hosts[node].run
		delete(r.views, id)
		v, err := r.look(id)
		if err != nil {
			return fmt.Errorf("%s on n%d cannot be read: %w", p, node, err)
		}
		views[node] = v
	}
	leader := views[state.Leader]
	for node, v := range views {
		start := max(v.localStart, leader.localStart)
		if v.HighWatermark != leader.End || v.End != leader.End || v.Start < leader.Start ||
			!slices.Equal(w.lasting(p, v, start), w.lasting(p, leader, start)) {
			return fmt.Errorf("%s on n%d, with %+v, differs from its leader n%d, with %+v",
				p, node, v.Bounds, state.Leader, leader.Bounds)
		}
	}
	return nil
}
