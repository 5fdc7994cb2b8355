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
	tendInterval = 250 * time.Millisecond
	// askTimeout bounds one request to the controller. What it carried is sent again on a later tick.
	askTimeout = 5 * time.Second
)

// tender watches the partitions that are not at rest: those with a follower
// behind, a change pending or damage. It asks the controller for all their
// changes at once. While there are none it does nothing.
type tender struct {
	manager *Manager

	mu       sync.Mutex // taken after a partition's
	listed   []*Partition
	proposed []*Partition // have a new proposal, which should not wait for a tick
	wake     chan struct{}
}

// needsTending puts the partition on the tender's list. The caller holds p.mu.
func (p *Partition) needsTending() {
	if !p.tended {
		p.tended = true
		t := &p.topic.manager.tender
		t.add(&t.listed, p)
	}
}

// proposeChange asks for a change of the in-sync set, if one is due. The caller holds p.mu.
func (p *Partition) proposeChange() {
	m := p.topic.manager
	p.needsTending()
	if p.leading.propose(p.progress.reached[Replicated], m.Settings().ReplicaLagMax, p.mayCount) {
		m.tender.add(&m.tender.proposed, p)
	}
}

// eligible spares the controller proposals that it would refuse (KIP-841, KIP-903).
func (m *Manager) eligible(id kafka.NodeID, epoch metadata.Index) bool {
	node := m.image.Load().Node(id)
	return node != nil && node.Active() && node.Epoch == epoch
}

// mayCount also keeps out a node whose disk is full or stalled, for as long as the set can spare it:
// while idle it looks caught up, and the next produce would wait for it. The caller holds p.mu.
func (p *Partition) mayCount(id kafka.NodeID, epoch metadata.Index) bool {
	m := p.topic.manager
	node := m.image.Load().Node(id)
	return node != nil && m.eligible(id, epoch) && (!node.Impaired || p.leading.belowMinimum())
}

func (t *tender) add(list *[]*Partition, partitions ...*Partition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(*list) == 0 && len(partitions) > 0 {
		raise(t.wake)
	}
	*list = append(*list, partitions...)
}

func (t *tender) take(list *[]*Partition) []*Partition {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken := *list
	*list = nil
	return taken
}

// requests is what one visit asks of the controller.
type requests struct {
	changes []controller.ISRChange
	damaged []controller.Replica
}

func (t *tender) run(ctx context.Context) {
	var tick <-chan time.Time
	for {
		var r requests
		select {
		case <-ctx.Done():
			return
		case <-t.wake:
			for _, p := range t.take(&t.proposed) {
				p.mu.Lock()
				p.addProposal(&r)
				p.mu.Unlock()
			}
		case <-tick:
			tick = nil
			t.take(&t.proposed) // they are listed too
			var again []*Partition
			for _, p := range t.take(&t.listed) {
				if p.tend(&r) {
					again = append(again, p)
				}
			}
			t.add(&t.listed, again...)
		}
		t.ask(ctx, &r)
		t.mu.Lock()
		if tick == nil && len(t.listed) > 0 {
			tick = time.After(tendInterval)
		}
		t.mu.Unlock()
	}
}

func (t *tender) ask(ctx context.Context, r *requests) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	m := t.manager
	if len(r.damaged) > 0 {
		if err := m.Controller.ReportDamage(ctx, r.damaged); err != nil {
			m.Logger.Debug("cannot report damage yet", "replicas", len(r.damaged), "error", err)
		}
	}
	if len(r.changes) > 0 {
		if err := m.Controller.AlterISR(ctx, r.changes); err != nil {
			m.Logger.Debug("cannot change in-sync sets yet", "partitions", len(r.changes), "error", err)
		}
	}
}

// tend is one tick of one partition. It reports whether another is needed.
func (p *Partition) tend(r *requests) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := p.topic.manager
	p.tended = false
	switch {
	case p.state == nil:
	case p.damage.Load() != nil:
		p.tended = len(p.state.Replicas) > 1
		if p.tended {
			r.damaged = append(r.damaged, controller.Replica{
				Topic: p.id.Topic, Partition: p.id.Partition, AssignedAt: p.id.AssignedAt,
			})
		}
	case p.leading != nil:
		bounds, _ := p.log.Load().Records().Bounds()
		again := p.leading.tick(tendInterval, bounds.End, p.mayCount)
		p.advance() // it may have stopped waiting for a follower
		p.tended = p.leading.propose(p.progress.reached[Replicated], m.Settings().ReplicaLagMax, p.mayCount) || again
		p.addProposal(r)
	}
	return p.tended
}

func (p *Partition) addProposal(r *requests) {
	if l := p.leading; l != nil && l.proposal != nil {
		r.changes = append(r.changes, controller.ISRChange{
			Topic: p.id.Topic, Partition: p.id.Partition, LeaderEpoch: l.state.LeaderEpoch,
			PartitionEpoch: l.state.PartitionEpoch,
			ISR:            l.proposal.isr, Joining: l.proposal.joining,
		})
	}
}
