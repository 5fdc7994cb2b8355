package replica

import (
	"context"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// isrCheckInterval is the tick in which a follower's lag is counted.
	isrCheckInterval = 250 * time.Millisecond
	// controllerTimeout bounds one request to the controller. What it carried is sent again on a later tick.
	controllerTimeout = 5 * time.Second
)

// isrManager shrinks and expands ISRs, as Kafka's isr-expiration task and AlterPartitionManager do. It checks only the
// partitions that are not at rest: those with a follower behind, or a change pending. It asks the
// controller for all their changes at once. While there are none it has no timer.
type isrManager struct {
	manager *Manager

	mu        sync.Mutex
	scheduled []*awakePartition // for the next tick, each once
	proposed  []*awakePartition // have a new pending ISR, which should not wait for a tick; they are scheduled too
	wake      chan struct{}
}

// scheduleISRCheck has the next tick call checkISR. The caller holds p.mu.
func (p *awakePartition) scheduleISRCheck() {
	if !p.isrCheckScheduled {
		p.isrCheckScheduled = true
		im := &p.topic.manager.isr
		im.add(&im.scheduled, p)
	}
}

// maybeExpandISR follows an acknowledgement from outside the ISR. Waiting for a tick would miss the moment at
// which the follower is level. A shrink that is due goes along. The caller holds p.mu.
func (p *awakePartition) maybeExpandISR() {
	m := p.topic.manager
	p.scheduleISRCheck()
	if p.proposeISR() {
		m.isr.add(&m.isr.proposed, p)
	}
}

// isrEligible spares the controller proposals that it would refuse: of a node that is fenced or shutting down
// (KIP-841), or that has restarted since it caught up, perhaps with an empty disk (KIP-903). It also keeps out a node
// whose disk is full or stalled, for as long as the ISR can spare it: while idle it looks caught up, and the next
// produce would wait for it.
func (m *Manager) isrEligible(id kafka.NodeID, epoch metadata.Index, state *metadata.Partition) bool {
	node := m.image.Load().Node(id)
	return node != nil && node.Active() && node.Epoch == epoch && (!node.Impaired || len(state.ISR) < state.MinISR)
}

// isrEligible is the partition's eligibility. The caller holds p.mu.
func (p *awakePartition) isrEligible(id kafka.NodeID, epoch metadata.Index) bool {
	return p.topic.manager.isrEligible(id, epoch, p.state)
}

func (im *isrManager) add(list *[]*awakePartition, partitions ...*awakePartition) {
	im.mu.Lock()
	defer im.mu.Unlock()
	if len(*list) == 0 && len(partitions) > 0 {
		raise(im.wake)
	}
	*list = append(*list, partitions...)
}

func (im *isrManager) take(list *[]*awakePartition) []*awakePartition {
	im.mu.Lock()
	defer im.mu.Unlock()
	taken := *list
	*list = nil
	return taken
}

// controllerRequests is what one round asks of the controller.
type controllerRequests struct {
	changes []controller.ISRChange
}

func (im *isrManager) run(ctx context.Context) {
	var tick <-chan time.Time
	for {
		var r controllerRequests
		select {
		case <-ctx.Done():
			return
		case <-im.wake:
			for _, p := range im.take(&im.proposed) {
				p.mu.Lock()
				p.addPendingISR(&r)
				p.mu.Unlock()
			}
		case <-tick:
			tick = nil
			im.take(&im.proposed) // they are scheduled too
			var again []*awakePartition
			for _, p := range im.take(&im.scheduled) {
				if p.checkISR(&r) {
					again = append(again, p)
				}
			}
			im.add(&im.scheduled, again...)
		}
		im.send(ctx, &r)
		im.mu.Lock()
		if tick == nil && len(im.scheduled) > 0 {
			tick = time.After(isrCheckInterval)
		}
		im.mu.Unlock()
	}
}

// send ignores the outcome. A change is sent again at each tick until the metadata has a new partition epoch.
func (im *isrManager) send(ctx context.Context, r *controllerRequests) {
	ctx, cancel := context.WithTimeout(ctx, controllerTimeout)
	defer cancel()
	m := im.manager
	if len(r.changes) > 0 {
		if err := m.Controller.AlterISR(ctx, r.changes); err != nil {
			m.Logger.Debug("cannot change in-sync sets yet", "partitions", len(r.changes), "error", err)
		}
	}
}

// checkISR is one tick of one partition: it shrinks or expands the ISR if that is due.
// It returns whether another tick is needed, in which case the caller must schedule that.
func (p *awakePartition) checkISR(r *controllerRequests) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	again := false
	if p.state != nil && p.asLeader != nil {
		bounds, _ := p.log.Load().Records().Bounds()
		again = p.asLeader.tick(isrCheckInterval, bounds.End, p.isrEligible)
		p.advanceHighWatermark() // it may have stopped waiting for a follower
		if p.proposeISR() {
			again = true
		}
		p.addPendingISR(r)
	}
	p.isrCheckScheduled = again
	return again
}

// proposeISR reports whether it has made a change pending. The caller leads and holds p.mu.
func (p *awakePartition) proposeISR() bool {
	maxLag := p.topic.manager.Settings().ReplicaLagMax
	return p.asLeader.proposeISR(p.reached.offsets[Replicated], maxLag, p.isrEligible)
}

// addPendingISR adds the pending change, if any. Its epochs let the controller refuse a stale one. The caller
// holds p.mu.
func (p *awakePartition) addPendingISR(r *controllerRequests) {
	if l := p.asLeader; l != nil && l.pending != nil {
		r.changes = append(r.changes, controller.ISRChange{
			Topic: p.id.Topic, Partition: p.id.Partition, LeaderEpoch: l.state.LeaderEpoch,
			PartitionEpoch: l.state.PartitionEpoch,
			ISR:            l.pending.isr, Joining: l.pending.joining,
		})
	}
}
