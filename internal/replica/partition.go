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

// Partition is one replica. Its log opens on first use.
//
// Each call that serves a client names the leader epoch that the client knows,
// or kafka.NoEpoch. The role cannot change between that check and the work (KIP-320).
type Partition struct {
	topic *Topic
	id    store.ReplicaID

	// roleMu is shared by all work on the log, which may wait for the group commit. So Synced must not take it.
	roleMu sync.RWMutex
	state  *metadata.Partition // nil once the replica is removed; written under both locks

	opening sync.Mutex
	log     atomic.Pointer[store.Log]
	damage  atomic.Pointer[log.Damage]
	warned  atomic.Bool

	mu        sync.Mutex
	leading   *leadership // nil unless it leads and its log is open
	following *following  // nil unless another node leads
	tended    bool        // it is on the tender's list
	progress  progress
	waiters   []waiter
	watchers  []Watcher
}

func now() kafka.Timestamp { return kafka.TimestampOf(time.Now()) }

// become takes the role that the metadata gives it. It touches no file.
func (p *Partition) become(state *metadata.Partition) {
	// Only become writes p.state, and its calls do not overlap.
	if p.state != nil && state != nil && state.PartitionEpoch == p.state.PartitionEpoch {
		return
	}
	p.roleMu.Lock()
	defer p.roleMu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	m, before := p.topic.manager, p.state
	if state != nil {
		state = new(*state) // so as not to keep an old image's partitions alive
	}
	p.state = state
	if before == nil || state == nil || state.LeaderEpoch != before.LeaderEpoch || state.Leader != before.Leader {
		p.resign()
		if state != nil && state.Leader != m.NodeID && state.Leader != kafka.NoNode {
			p.following = m.fetcher(state.Leader).follow(p, state.LeaderEpoch)
		}
	}
	p.takeLead()
	if p.damage.Load() != nil {
		p.needsTending()
	}
}

func (p *Partition) resign() {
	if p.following != nil {
		p.following.end()
	}
	p.leading, p.following = nil, nil
	p.wake(everyone)
}

// takeLead starts or updates the leadership, if the node leads and the log is open. The caller holds both locks.
func (p *Partition) takeLead() {
	m, l := p.topic.manager, p.log.Load()
	if l == nil || p.state == nil || p.state.Leader != m.NodeID {
		return
	}
	bounds, _ := l.Records().Bounds() // every use of a damaged log reports that
	if p.leading == nil {
		p.leading = newLeadership(m.NodeID, p.state, bounds.End)
		p.progress = progress{epoch: p.state.LeaderEpoch, reached: [stages]kafka.Offset{Replicated: bounds.Watermark}}
	} else {
		p.leading.update(p.state)
	}
	p.advance()
	p.advanceDeleted()
	if p.leading.belowMinimum() {
		p.wake(func(w waiter) bool { return w.stage == Replicated })
	}
	if len(p.leading.followers) > 0 {
		p.needsTending()
		p.feedFollowers(true) // one that has just joined or left the in-sync set changes its queue
	}
}

// lead returns the log if this node leads the partition in that epoch. On success the caller must call p.done.
func (p *Partition) lead(epoch kafka.Epoch) (*store.Log, error) {
	p.roleMu.RLock()
	//rule:kip320-reads-check-epoch
	callersEpoch := epoch
	return p.use(p.checkLeader(callersEpoch))
}

// use follows a check that was made under the shared lock. If that failed, or the log does not open, it lets go.
func (p *Partition) use(refusal error) (l *store.Log, err error) {
	l, err = p.log.Load(), refusal
	if err == nil && l == nil {
		l, err = p.open()
	}
	if err != nil {
		p.done()
		return nil, err
	}
	return l, nil
}

func (p *Partition) done() { p.roleMu.RUnlock() }

func (p *Partition) checkLeader(epoch kafka.Epoch) error {
	switch m := p.topic.manager; {
	case p.state == nil && p.topic.deleted.Load():
		return errUnknownPartition
	case p.state == nil:
		return kerr.NotLeaderForPartition
	case epoch != kafka.NoEpoch && epoch < p.state.LeaderEpoch:
		return kerr.FencedLeaderEpoch
	case epoch > p.state.LeaderEpoch:
		return kerr.UnknownLeaderEpoch
	case p.state.Leader != m.NodeID || !m.Controller.Leased(): // without a lease it may have been deposed unawares
		return kerr.NotLeaderForPartition
	}
	return nil
}

// useAnyRole is lead for work that does not depend on the role.
func (p *Partition) useAnyRole() (*store.Log, error) {
	p.roleMu.RLock()
	if p.state == nil {
		return p.use(kerr.NotLeaderForPartition)
	}
	return p.use(nil)
}

func (p *Partition) open() (*store.Log, error) {
	p.opening.Lock()
	defer p.opening.Unlock()
	if l := p.log.Load(); l != nil {
		return l, nil
	}
	l, err := p.topic.manager.Store.Log(p.id, p, now())
	if err != nil {
		return nil, p.refusal(err)
	}
	// Whoever sees the log and then takes the lock finds the leadership too.
	//rule:kip101-keep-above-watermark
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log.Store(l)
	p.takeLead()
	return l, nil
}

// Synced implements store.Listener.
func (p *Partition) Synced() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.following != nil {
		p.following.synced()
	}
	p.advance()
}

// advance moves a leader's watermark as far as its followers allow, and wakes those who wait for that.
// The caller holds p.mu.
func (p *Partition) advance() {
	if p.leading == nil {
		return
	}
	l := p.log.Load()
	synced := l.SyncedEnd()
	watermark, moved, err := l.AdvanceWatermark(p.leading.watermark(synced), now())
	if err != nil {
		p.noteFailure(err)
		p.wake(everyone)
		return
	}
	reached := &p.progress.reached
	if !moved && reached[Synced] == synced {
		return
	}
	reached[Synced], reached[Replicated] = synced, watermark
	p.release(p.progress.covers)
	if moved {
		p.notify()
		p.feedFollowers(false)
	}
}

// refusal gives an error of the layers below its Kafka code. The caller must not hold p.mu.
func (p *Partition) refusal(err error) error {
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
		p.needsTending()
		p.wake(everyone)
	}
	if !p.warned.Swap(true) || fresh {
		p.topic.manager.Logger.Error("a replica cannot use its log",
			"topic", p.topic.Name, "partition", p.id.Partition, "error", err)
	}
}
