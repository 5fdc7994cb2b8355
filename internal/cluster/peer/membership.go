package peer

import (
	"slices"

	"github.com/partita-log/partita/internal/kafka"
)

// Membership is what a Transport must know of its node's cluster. Its maps must not change.
type Membership struct {
	Cluster    kafka.UUID
	Generation uint64
	Addresses  map[kafka.NodeID]string
	Former     map[uint64]Reason // Removed or Replaced, by Raft id
}

// SetMembership also hangs up on those who are no longer members.
func (t *Transport) SetMembership(m Membership) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for node, before := range t.membership.Addresses {
		if m.Addresses[node] != before {
			delete(t.working, node)
		}
	}
	t.membership = m
	t.self.Cluster = m.Cluster
	t.self.Generation = m.Generation
	for conn := range t.conns {
		if _, former := m.Former[conn.remote.RaftID]; former {
			conn.cancel()
		}
	}
}

// Renew makes this the transport of a node that has taken a new Raft id, and belongs to no cluster.
func (t *Transport) Renew(raftID uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.membership = Membership{}
	t.self.Cluster = kafka.UUID{}
	t.self.Generation = 0
	t.self.RaftID = raftID
	t.expelled = make(chan *Refusal, 1)
}

// Expelled delivers the news, from any handshake, that the cluster has gone on without this node.
func (t *Transport) Expelled() <-chan *Refusal {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.expelled
}

// noteRefusal passes on a refusal that is final, unless it was meant for an earlier Raft id.
func (t *Transport) noteRefusal(r *Refusal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.Expels() && r.Of.RaftID == t.self.RaftID {
		select {
		case t.expelled <- r:
		default:
		}
	}
}

// checkHello decides whether to accept a connection. The caller holds t.mu.
func (t *Transport) checkHello(h hello) Reason {
	self, remote := t.self, h.from
	affiliated := !self.Cluster.IsZero() && !remote.Cluster.IsZero()
	former, isFormer := t.membership.Former[remote.RaftID]
	switch {
	case remote.Level < self.oldestLevel || self.Level < remote.oldestLevel:
		return LevelsApart
	case affiliated && remote.Cluster != self.Cluster:
		return OtherCluster
	case affiliated && remote.Generation < self.Generation:
		return Superseded
	case affiliated && remote.Generation > self.Generation:
		return NotReady
	case isFormer:
		return former
	case h.to != kafka.NoNode && h.to != self.Node:
		return WrongNode
	case h.service.maxMessageBytes() == 0:
		return UnknownService
	case !affiliated && h.service != Join, t.handlers[h.service] == nil:
		return NotReady
	default:
		return accepted
	}
}

// addresses returns where to look for a node: where it was last found, or
// failing that where the operator and then the cluster say it is.
func (t *Transport) addresses(node kafka.NodeID) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if address := t.working[node]; address != "" {
		return []string{address}
	}
	known := slices.Compact([]string{t.options.Peers[node], t.membership.Addresses[node]})
	return slices.DeleteFunc(known, func(address string) bool { return address == "" })
}

// found notes the address of a fellow member. The caller holds t.mu.
func (t *Transport) found(remote Identity, address string) {
	if remote.Cluster.IsZero() || remote.Cluster != t.self.Cluster {
		return
	}
	if len(t.working) >= MaxConnections {
		clear(t.working)
	}
	t.working[remote.Node] = address
}

func (t *Transport) lost(node kafka.NodeID, address string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.working[node] == address {
		delete(t.working, node)
	}
}
