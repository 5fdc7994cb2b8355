package replica

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// Partition is a node's place for one partition, and stays valid for as long as anyone holds it. It is all that a
// sleeping replica costs here. A call that the store's summary cannot answer wakes the replica, and opens its log.
//
// Each call that serves a client names the leader epoch that the client knows,
// or kafka.NoEpoch. The role cannot change between that check and the work (KIP-320).
type Partition struct {
	topic *Topic
	index kafka.Partition

	// mu guards the fields below, and most of the awakePartition and of the subscriptions. The journal takes it,
	// so holding it delays every log's acknowledgements.
	mu    sync.Mutex
	awake atomic.Pointer[awakePartition] // nil while it sleeps; it may be read without the lock
	// asFollower is nil unless another node leads, and is new for each leader epoch. While the replica is awake, it is
	// written under roleMu too.
	asFollower *followerState
	suspended  *subscription // the first of a leader's level followers, until it has a leaderState again
}

// awakePartition is a replica from one waking until it falls asleep or is removed.
type awakePartition struct {
	*Partition
	id     store.ReplicaID
	behind *awakePartition // in the sleeper's line, whose lock guards it

	// roleMu is shared by all work on the log, which may wait for the journal. So Synced must not take it.
	roleMu sync.RWMutex
	// state is the partition as the metadata has it, or nil once p is retired. Both are written under both
	// roleMu and mu, so either is enough to read them. What state points to never changes.
	state   *metadata.Partition
	retired bool
	used    atomic.Bool // since the sleeper last looked
	opened  atomic.Bool // the log is open, and the role has been taken up with it

	openMu sync.Mutex                // lets one caller open the log while the others wait
	log    atomic.Pointer[store.Log] // written under mu; pinned from its opening until the sleeper is done with p
	warned atomic.Bool               // a storage error has been logged

	// The partition's mu guards the fields below.

	// isrCheckScheduled means that the ISR manager will call checkISR. It keeps the partition from being listed twice.
	isrCheckScheduled bool
	changing          bool         // a change of the metadata is on its way to applyAwake
	scans             int32        // the long reads that use the log without roleMu
	syncedSeen        kafka.Offset // the synced end that the role has last acted on
	// asLeader is nil unless this node leads and the log is open. So it is not nil after acquireLeaderLog.
	asLeader *leaderState
	// leaderHighWatermark is what a follower last heard in its epoch. It may be above this log's end.
	leaderHighWatermark kafka.Offset
	// reached outlives the leadership, so that a request which was satisfied in time still learns of its success.
	reached reachedOffsets
	// purgatory has the delayed operations that reached does not satisfy yet. It is empty unless asLeader is set.
	purgatory []delayedOffset
}

// assignment returns the partition's state and this node's replica of it, as of a topic that is nil once deleted.
func (p *Partition) assignment(meta *metadata.Topic) (metadata.Partition, store.ReplicaID, error) {
	if meta == nil || !meta.Partitions.Has(p.index) {
		return metadata.Partition{}, store.ReplicaID{}, errUnknownPartition
	}
	state := meta.Partitions.At(p.index)
	at, held := state.AssignedAt(p.topic.manager.NodeID)
	if !held {
		return metadata.Partition{}, store.ReplicaID{}, kerr.NotLeaderForPartition
	}
	return state, store.ReplicaID{Topic: meta.ID, Partition: p.index, AssignedAt: at}, nil
}

// acquireLeaderLog returns the replica and its log if this node leads the partition in that epoch.
// On success the role stays as it is until the caller calls releaseLog.
func (p *Partition) acquireLeaderLog(epoch kafka.Epoch) (*awakePartition, *store.Log, error) {
	return p.acquireLeaderLogIf(epoch, p.topic.manager.Controller.Leased())
}

// acquireLeaderLogIf is acquireLeaderLog for a caller that has asked about the node's lease.
func (p *Partition) acquireLeaderLogIf(epoch kafka.Epoch, leased bool) (*awakePartition, *store.Log, error) {
	if p.awake.Load() == nil { // a refusal wakes nothing
		state, _, err := p.assignment(p.topic.meta.Load())
		if err == nil {
			err = p.topic.checkLeader(&state, epoch, leased)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	a, err := p.acquire()
	if err != nil {
		return nil, nil, err
	}
	return a.finishAcquire(p.topic.checkLeader(a.state, epoch, leased))
}

// finishAcquire follows a check of the role that was made under the shared roleMu, and opens the log if need be.
// If either fails, it unlocks.
func (p *awakePartition) finishAcquire(refusal error) (*awakePartition, *store.Log, error) {
	if refusal == nil && !p.opened.Load() {
		refusal = p.open()
	}
	if refusal != nil {
		p.releaseLog()
		return nil, nil, refusal
	}
	return p, p.log.Load(), nil
}

// releaseLog lets the role change again, and the replica fall asleep. The log must not be used after it.
func (p *awakePartition) releaseLog() { p.roleMu.RUnlock() }

// releaseRole is releaseLog for long work, which may go on reading the log until it calls endScan.
func (p *awakePartition) releaseRole() {
	p.mu.Lock()
	p.scans++
	p.mu.Unlock()
	p.releaseLog()
}

func (p *awakePartition) endScan() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scans--
}

// acquireLog is acquireLeaderLog for work that does not depend on the role.
func (p *Partition) acquireLog() (*awakePartition, *store.Log, error) {
	a, err := p.acquire()
	if err != nil {
		return nil, nil, err
	}
	return a.finishAcquire(nil)
}

// wakeAndOpen wakes a replica that nobody may ask for, so that its high watermark moves.
func (p *Partition) wakeAndOpen() {
	if a, _, err := p.acquireLog(); err == nil {
		a.releaseLog()
	}
}

// open pins the log, unless another caller just has. The caller shares roleMu.
func (p *awakePartition) open() error {
	p.openMu.Lock()
	defer p.openMu.Unlock()
	if p.opened.Load() {
		return nil
	}
	m := p.topic.manager
	l, err := m.Store.Log(p.id, p.Partition, m.clock.read())
	if err != nil {
		return p.kafkaError(err)
	}
	//rule:kip101-keep-above-watermark
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log.Store(l)
	p.syncedSeen = l.SyncedEnd()
	p.maybeBecomeLeader()
	p.opened.Store(true) // last, so that no append comes before the leader has seen where its log ends
	return nil
}

// kafkaError gives an error of the layers below its Kafka code.
//
// Damage gets KAFKA_STORAGE_ERROR, on which every client tries the same offset again. So healing is a mere delay,
// and no client skips the records or resets its position.
func (p *awakePartition) kafkaError(err error) error {
	switch {
	case err == nil || errors.As(err, new(*kerr.Error)):
		return err
	case errors.Is(err, log.ErrOutOfRange):
		return kerr.OffsetOutOfRange
	case errors.Is(err, log.ErrClosed) || errors.Is(err, store.ErrClosed):
		return kerr.NotLeaderForPartition
	case errors.Is(err, log.ErrArchive): // whoever reads the bucket reports that
	case !errors.Is(err, store.ErrFull) && !errors.As(err, new(*log.Damage)): // the store reports those itself
		p.noteFailure(err)
	}
	return kafka.Errorf(kerr.KafkaStorageError, "%v", err)
}

// noteFailure logs a replica's first storage error.
func (p *awakePartition) noteFailure(err error) {
	if !p.warned.Swap(true) {
		p.topic.manager.Logger.Error("a replica cannot use its log",
			"topic", p.topic.Name, "partition", p.id.Partition, "error", err)
	}
}
