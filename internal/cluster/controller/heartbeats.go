package controller

import (
	"context"
	"fmt"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
)

// heartbeat is Kafka's BrokerHeartbeat: what a node says of itself. It has no response, since the image is that.
type heartbeat struct {
	epoch   metadata.Index // its broker epoch
	applied metadata.Index // of its image
	leased  bool
	full    bool // or failing writes for another reason
	stalled time.Duration
}

// session is what the active controller has heard from a broker in one broker epoch.
type session struct {
	epoch   metadata.Index
	renewed time.Time
	last    *heartbeat // nil until there is one, and after a refusal
	refused bool
	// fencedAt is an index at which the node was known to be fenced. It stays fenced until it has applied as much.
	fencedAt metadata.Index
}

// sessions decides whom to fence, like Kafka's BrokerHeartbeatManager. Each active controller begins with its own,
// and so gives every broker a whole session timeout. It reads no clock and does no I/O.
type sessions struct {
	byNode map[kafka.NodeID]*session
	awake  time.Time // when the controller was last seen to run
}

func newSessions(now time.Time) *sessions {
	return &sessions{byNode: map[kafka.NodeID]*session{}, awake: now}
}

// of returns the session of a node's latest broker epoch, which starts out full.
func (s *sessions) of(now time.Time, node metadata.Node) *session {
	if known := s.byNode[node.ID]; known == nil || known.epoch < node.Epoch {
		s.byNode[node.ID] = &session{epoch: node.Epoch, renewed: now}
	}
	return s.byNode[node.ID]
}

// heard renews a session. A node that has lost its lease turns its clients away, so it is as good as silent.
func (s *sessions) heard(now time.Time, node metadata.Node, received heartbeat) {
	if session := s.of(now, node); received.epoch == session.epoch && received.leased {
		session.renewed = now
		session.last = &received
		session.refused = false
	}
}

// refused takes the node as it was before the dial: it may have registered again since.
func (s *sessions) refused(now time.Time, node metadata.Node) {
	if session := s.of(now, node); node.Epoch == session.epoch {
		session.last, session.refused = nil, true
	}
}

// tick must be called at every heartbeat interval. After a longer gap it was the
// controller that stood still, and silence during that says nothing of the others.
func (s *sessions) tick(now time.Time, settings *config.Broker) {
	if now.Sub(s.awake) > (settings.SessionTimeout+settings.HeartbeatInterval)/2 {
		for _, session := range s.byNode {
			session.renewed, session.last = now, nil
		}
	}
	s.awake = now
}

// fencingChanges returns the nodes whose state in the image should change.
func (s *sessions) fencingChanges(
	now time.Time, image *metadata.Image, settings *config.Broker,
) (changes []fencingChange) {
	s.tick(now, settings)
	for _, node := range image.Nodes() {
		session := s.of(now, node)
		if !node.Fenced {
			session.fencedAt = 0
		} else if session.fencedAt == 0 {
			session.fencedAt = image.Index()
		}
		wanted := session.wantedState(now, node, settings)
		differs := wanted.fenced != node.Fenced || wanted.impaired != node.Impaired
		if differs && session.epoch == node.Epoch {
			changes = append(changes, wanted)
		}
	}
	return changes
}

// wantedState leaves a broker as it is until it has been heard from, and has caught up with its own fencing.
func (s *session) wantedState(now time.Time, node metadata.Node, settings *config.Broker) fencingChange {
	wanted := fencingChange{node: node.ID, epoch: node.Epoch, fenced: node.Fenced, impaired: node.Impaired}
	switch silence := now.Sub(s.renewed); {
	case s.refused:
		wanted.fenced, wanted.reason = true, "it refuses connections"
	case silence >= settings.SessionTimeout:
		wanted.fenced, wanted.reason = true, fmt.Sprintf("no heartbeat for %s", silence.Round(time.Millisecond))
	case s.last == nil, s.last.applied < s.fencedAt:
	case s.last.full:
		wanted.fenced = false
		wanted.impaired = true
		wanted.reason = "its disk is full or fails writes"
	case s.last.stalled > settings.DiskStallLimit:
		wanted.fenced = false
		wanted.impaired = true
		wanted.reason = fmt.Sprintf("a write to its disk has taken %s", s.last.stalled.Round(time.Millisecond))
	default:
		wanted.fenced, wanted.impaired = false, false
	}
	return wanted
}

// heartbeat takes no lock, and so cannot wait for the disk.
func (c *Controller) heartbeat() heartbeat {
	full, stalled := c.options.Health()
	return heartbeat{
		epoch: c.BrokerEpoch(), applied: c.options.Quorum.Image().Index(), leased: c.Leased(), full: full,
		stalled: stalled,
	}
}

// sendHeartbeats serves whichever node has dialled as the active controller.
func (c *Controller) sendHeartbeats(ctx context.Context, conn *peer.Conn) {
	for ctx.Err() == nil && conn.Send(c.heartbeat().encode()) == nil {
		clock.Sleep(ctx, c.options.Settings().HeartbeatInterval)
	}
}
