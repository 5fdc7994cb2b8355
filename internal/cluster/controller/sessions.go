package controller

import (
	"fmt"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
)

// heartbeat is what a node says of itself.
type heartbeat struct {
	epoch   metadata.Index // of its run
	applied metadata.Index // of its image
	leased  bool
	full    bool // or failing writes for another reason
	stalled time.Duration
}

// session is what the active controller has heard from one run of a node.
type session struct {
	epoch   metadata.Index
	renewed time.Time
	last    *heartbeat // nil until there is one, and after a refusal
	refused bool
	// fencedAt is an index at which the node was known to be fenced. It stays fenced until it has applied as much.
	fencedAt metadata.Index
}

// sessions judges nodes for one term of the active controller. It reads no clock and does no I/O.
type sessions struct {
	byNode map[kafka.NodeID]*session
	awake  time.Time // when the controller was last seen to run
}

func newSessions(now time.Time) *sessions {
	return &sessions{byNode: map[kafka.NodeID]*session{}, awake: now}
}

// of returns the session of a node's latest run, which starts out full.
func (s *sessions) of(now time.Time, node metadata.Node) *session {
	if known := s.byNode[node.ID]; known == nil || known.epoch < node.Epoch {
		s.byNode[node.ID] = &session{epoch: node.Epoch, renewed: now}
	}
	return s.byNode[node.ID]
}

// heard renews a session. A node that has lost its lease turns its clients away, so it is as good as silent.
func (s *sessions) heard(now time.Time, node metadata.Node, beat heartbeat) {
	if session := s.of(now, node); beat.epoch == session.epoch && beat.leased {
		session.renewed = now
		session.last = &beat
		session.refused = false
	}
}

// refused takes the node as it was before the dial: a later run may have begun since.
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

// verdicts returns the nodes whose state in the image should change.
func (s *sessions) verdicts(now time.Time, image *metadata.Image, settings *config.Broker) (verdicts []verdict) {
	s.tick(now, settings)
	for _, node := range image.Nodes() {
		session := s.of(now, node)
		if !node.Fenced {
			session.fencedAt = 0
		} else if session.fencedAt == 0 {
			session.fencedAt = image.Index()
		}
		if v := session.judge(now, node, settings); session.epoch == node.Epoch &&
			(v.fenced != node.Fenced || v.impaired != node.Impaired) {
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}

func (s *session) judge(now time.Time, node metadata.Node, settings *config.Broker) verdict {
	v := verdict{node: node.ID, epoch: node.Epoch, fenced: node.Fenced, impaired: node.Impaired}
	switch silence := now.Sub(s.renewed); {
	case s.refused:
		v.fenced, v.reason = true, "it refuses connections"
	case silence >= settings.SessionTimeout:
		v.fenced, v.reason = true, fmt.Sprintf("no heartbeat for %s", silence.Round(time.Millisecond))
	case s.last == nil, s.last.applied < s.fencedAt:
	case s.last.full:
		v.fenced = false
		v.impaired = true
		v.reason = "its disk is full or fails writes"
	case s.last.stalled > settings.DiskStallLimit:
		v.fenced = false
		v.impaired = true
		v.reason = fmt.Sprintf("a write to its disk has taken %s", s.last.stalled.Round(time.Millisecond))
	default:
		v.fenced, v.impaired = false, false
	}
	return v
}
