package replica

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// Partition is one replica. Its log opens on first use, so a leader that nobody asks for touches no file.
//
// Each call that serves a client names the leader epoch that the client knows,
// or kafka.NoEpoch. The role cannot change between that check and the work (KIP-320).
type Partition struct {
	topic *Topic
	id    store.ReplicaID

	// roleMu is shared by all work on the log, which may wait for the group commit. So Synced must not take it.
	roleMu sync.RWMutex
	// state is the partition as the metadata has it, or nil once the replica is removed. It is written under both
	// roleMu and mu, so either is enough to read it. What it points to never changes.
	state *metadata.Partition

	openMu sync.Mutex                 // lets one caller open the log while the others wait
	log    atomic.Pointer[store.Log]  // set once, under mu
	damage atomic.Pointer[log.Damage] // set once, under mu; the replica is offline from then on
	warned atomic.Bool                // a storage error has been logged

	// mu guards the fields below. The group commit takes it, so holding it delays every log's acknowledgements.
	mu sync.Mutex
	// asLeader is nil unless this node leads and the log is open. So it is not nil after acquireLeaderLog.
	asLeader *leaderState
	// asFollower is nil unless another node leads. It is written under roleMu too, and is new for each leader epoch.
	asFollower *followerState
	// isrCheckScheduled means that the ISR manager will call checkISR. It keeps the partition from being listed twice.
	isrCheckScheduled bool
	// reached outlives the leadership, so that a request which was satisfied in time still learns of its success.
	reached reachedOffsets
	// purgatory has the delayed operations that reached does not satisfy yet. It is empty unless asLeader is set.
	purgatory []delayedOffset
	watchers  []Watcher // the delayed fetches and the fetch sessions
}

func now() kafka.Timestamp { return kafka.TimestampOf(time.Now()) }

// acquireLeaderLog returns the log if this node leads the partition in that epoch.
// On success the role stays as it is until the caller calls releaseLog.
func (p *Partition) acquireLeaderLog(epoch kafka.Epoch) (*store.Log, error) {
	p.roleMu.RLock()
	//rule:kip320-reads-check-epoch
	callersEpoch := epoch
	return p.finishAcquire(p.checkLeader(callersEpoch))
}

// finishAcquire follows a check of the role that was made under the shared roleMu, and opens the log if need be.
// If either fails, it unlocks.
func (p *Partition) finishAcquire(refusal error) (*store.Log, error) {
	if refusal != nil {
		p.releaseLog()
		return nil, refusal
	}
	if l := p.log.Load(); l != nil {
		return l, nil
	}
	l, err := p.open()
	if err != nil {
		p.releaseLog()
	}
	return l, err
}

// releaseLog lets the role change again. The log may still be read, but not changed.
func (p *Partition) releaseLog() { p.roleMu.RUnlock() }

// acquireLog is acquireLeaderLog for work that does not depend on the role.
func (p *Partition) acquireLog() (*store.Log, error) {
	p.roleMu.RLock()
	if p.state == nil {
		return p.finishAcquire(kerr.NotLeaderForPartition)
	}
	return p.finishAcquire(nil)
}

// open recovers the log, unless another caller just has. The caller shares roleMu.
func (p *Partition) open() (*store.Log, error) {
	p.openMu.Lock()
	defer p.openMu.Unlock()
	if l := p.log.Load(); l != nil {
		return l, nil
	}
	l, err := p.topic.manager.Store.Log(p.id, p, now())
	if err != nil {
		return nil, p.kafkaError(err)
	}
	// Whoever sees the log and then takes the lock finds asLeader too.
	//rule:kip101-keep-above-watermark
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log.Store(l)
	p.maybeBecomeLeader()
	return l, nil
}

// kafkaError gives an error of the layers below its Kafka code. It is also how damage comes to be noted, so every
// such error must pass through it or noteFailure. The caller must not hold p.mu.
func (p *Partition) kafkaError(err error) error {
	switch {
	case err == nil || errors.As(err, new(*kerr.Error)):
		return err
	case errors.Is(err, log.ErrOutOfRange):
		return kerr.OffsetOutOfRange
	case errors.Is(err, log.ErrClosed) || errors.Is(err, store.ErrClosed):
		return kerr.NotLeaderForPartition
	case !errors.Is(err, store.ErrFull): // which the store reports itself
		p.mu.Lock()
		defer p.mu.Unlock()
		p.noteFailure(err)
	}
	return kafka.Errorf(kerr.KafkaStorageError, "%v", err)
}

// noteFailure logs a replica's first storage error, and has damage reported. The caller holds p.mu.
func (p *Partition) noteFailure(err error) {
	damage, _ := errors.AsType[*log.Damage](err)
	fresh := damage != nil && p.damage.CompareAndSwap(nil, damage)
	if fresh {
		p.scheduleISRCheck()
		p.completeAndNotify(everyone)
	}
	if !p.warned.Swap(true) || fresh {
		p.topic.manager.Logger.Error("a replica cannot use its log",
			"topic", p.topic.Name, "partition", p.id.Partition, "error", err)
	}
}
