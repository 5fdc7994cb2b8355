package replica

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// Sleep. A replica sleeps only when all that its awakePartition knows can be told again from the metadata, the log and
// the subscriptions of its level followers. Nothing is appended to a sleeping log, so those followers stay level.

// acquire returns the replica, awake. On success its role stays, and it stays awake, until the caller calls releaseLog.
func (p *Partition) acquire() (*awakePartition, error) {
	for {
		a := p.awake.Load()
		if a == nil {
			woken, err := p.wake()
			if woken != nil || err != nil {
				return woken, err
			}
			continue
		}
		a.roleMu.RLock()
		if !a.retired {
			if !a.used.Load() {
				a.used.Store(true)
			}
			return a, nil
		}
		a.roleMu.RUnlock()
	}
}

// wake is the slow path of acquire. It returns neither result if another caller was faster.
func (p *Partition) wake() (*awakePartition, error) {
	m := p.topic.manager
	m.sleeper.makeRoom()
	if !p.lockAsleep() {
		return nil, nil
	}
	defer p.unlockAsleep()
	state, id, err := p.assignment(p.topic.meta.Load())
	if err != nil {
		return nil, err
	}
	a := &awakePartition{Partition: p, id: id, state: &state, reached: reachedOffsets{epoch: kafka.NoEpoch}}
	a.roleMu.RLock() // nobody else has it yet, so this is in order
	p.awake.Store(a)
	m.sleeper.add(a)
	return a, nil
}

// lockAsleep reports whether the replica sleeps. If so, it goes on sleeping, and has the role that the topic's metadata
// gives it, until unlockAsleep.
func (p *Partition) lockAsleep() bool {
	if p.awake.Load() != nil {
		return false
	}
	p.topic.mu.RLock()
	p.mu.Lock()
	if p.awake.Load() != nil {
		p.unlockAsleep()
		return false
	}
	return true
}

func (p *Partition) unlockAsleep() {
	p.mu.Unlock()
	p.topic.mu.RUnlock()
}

// settledSummary describes a log, and reports whether that can stand in for it: all of it is committed, and so synced.
// A new leader's high watermark may lag, and only waking moves it or says that it may not be shown yet (KIP-207).
func (m *Manager) settledSummary(id store.ReplicaID) (summary log.Summary, settled bool) {
	summary = m.Store.Summary(id)
	//rule:sleep-only-settled-logs-answer
	committed := summary.HighWatermark == summary.End
	return summary, committed
}

// sleepingLeader is what a sleeping leader can tell clients.
type sleepingLeader struct {
	log.Summary
	epoch kafka.Epoch
}

// peek describes a replica that sleeps, leads in that epoch and is settled, and otherwise reports false. It takes no
// lock: a role changes only after the topic's metadata, so that standing still shows that the role did.
func (p *Partition) peek(epoch kafka.Epoch) (sleepingLeader, bool) {
	m, meta := p.topic.manager, p.topic.meta.Load()
	if p.awake.Load() != nil {
		return sleepingLeader{}, false
	}
	state, id, err := p.assignment(meta)
	if err != nil || p.topic.checkLeader(&state, epoch, m.Controller.Leased()) != nil {
		return sleepingLeader{}, false
	}
	summary, settled := m.settledSummary(id)
	return sleepingLeader{summary, state.LeaderEpoch}, settled && p.topic.meta.Load() == meta
}

// trySleep puts the replica to sleep if it is at rest, and reports whether p is done with. It waits for no work.
func (p *awakePartition) trySleep() bool {
	if !p.roleMu.TryLock() {
		return false
	}
	defer p.roleMu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.scans > 0 || !p.retired && !p.comeToRest() {
		return false
	}
	if !p.retired {
		p.suspendSubscriptions()
		p.retire()
	}
	// Under p.mu, or this could follow the next waking, and take its listener away.
	if l := p.log.Swap(nil); l != nil {
		l.Release()
	}
	return true
}

// retire parts p from its Partition for good. The caller holds both locks.
func (p *awakePartition) retire() {
	p.retired = true
	p.asLeader = nil
	p.state = nil
	p.awake.Store(nil)
}

// comeToRest reports whether the replica may sleep. The caller holds both locks.
func (p *awakePartition) comeToRest() bool {
	if p.changing {
		return false
	}
	l := p.log.Load()
	if l == nil {
		return true
	}
	bounds, err := l.Records().Bounds()
	synced := l.SyncedEnd()
	// A log that has been released tells nobody of its sync.
	//rule:sleep-awaits-sync
	unsynced := synced < bounds.End
	if err != nil || unsynced {
		return false
	}
	if synced != p.syncedSeen { // the journal has yet to say so
		p.onSynced()
	}
	if p.asLeader == nil {
		return true
	}
	//rule:sleep-awaits-purgatory
	awaited := len(p.purgatory) > 0
	return !awaited && p.asLeader.atRest(bounds, p.isrEligible)
}
