package replica

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/log"
	"github.com/partita-log/partita/internal/store"
)

// role is what the metadata makes of a replica.
type role struct {
	epoch   kafka.Epoch
	leader  bool
	removed bool
}

// Partition is one replica. Its log opens on first use.
//
// Each call that serves a client names the leader epoch that the client knows,
// or kafka.NoEpoch. The role cannot change between that check and the work (KIP-320).
type Partition struct {
	topic *Topic
	id    store.ReplicaID

	// roleMu is held through appends, which may wait for the group commit. So Synced must not take it.
	roleMu sync.RWMutex
	role   role
	log    atomic.Pointer[store.Log]

	opening  sync.Mutex
	reported atomic.Bool // its damage has been logged

	mu        sync.Mutex
	watermark kafka.Offset // as last announced
	waiters   []waiter
	watchers  []Watcher
}

func now() kafka.Timestamp { return kafka.TimestampOf(time.Now()) }

func (p *Partition) become(r role) {
	p.roleMu.Lock()
	defer p.roleMu.Unlock()
	if r != p.role {
		p.role = r
		p.wakeAll()
	}
}

// lead returns the log if this node leads the partition in that epoch. On success the caller must call p.done.
func (p *Partition) lead(epoch kafka.Epoch) (*store.Log, error) {
	p.roleMu.RLock()
	err := p.role.check(epoch)
	l := p.log.Load()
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

func (r role) check(epoch kafka.Epoch) error {
	switch {
	case r.removed:
		return errUnknownPartition
	case epoch != kafka.NoEpoch && epoch < r.epoch:
		return kerr.FencedLeaderEpoch
	case epoch > r.epoch:
		return kerr.UnknownLeaderEpoch
	case !r.leader:
		return kerr.NotLeaderForPartition
	}
	return nil
}

func (p *Partition) open() (*store.Log, error) {
	p.opening.Lock()
	defer p.opening.Unlock()
	if l := p.log.Load(); l != nil {
		return l, nil
	}
	l, err := p.topic.manager.Store.Log(p.id, p, now())
	if err == nil {
		err = p.advance(l)
	}
	if err != nil {
		return nil, p.refusal(err)
	}
	p.log.Store(l)
	return l, nil
}

// Synced implements store.Listener.
func (p *Partition) Synced() {
	if err := p.advance(p.log.Load()); err != nil {
		p.wakeAll() // each finds the error for itself
	}
}

// advance moves the watermark to the lowest synced end in the in-sync set, of which the leader is the only member.
func (p *Partition) advance(l *store.Log) error {
	watermark, _, err := l.AdvanceWatermark(l.SyncedEnd(), now())
	if err == nil {
		p.announce(watermark)
	}
	return err
}

// refusal gives an error of the layers below its Kafka code.
func (p *Partition) refusal(err error) error {
	switch {
	case err == nil || errors.As(err, new(*kerr.Error)):
		return err
	case errors.Is(err, log.ErrOutOfRange):
		return kerr.OffsetOutOfRange
	case errors.Is(err, log.ErrClosed) || errors.Is(err, store.ErrClosed):
		return kerr.NotLeaderForPartition
	case !errors.Is(err, store.ErrFull) && !p.reported.Swap(true): // the store reports a full disk itself
		p.topic.manager.Logger.Error("cannot serve a partition", "topic", p.topic.Name, "partition", p.id.Partition, "error", err)
	}
	return kafka.Errorf(kerr.KafkaStorageError, "%v", err)
}
