package quorum

import (
	"context"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// linkQueueLength bounds the messages that wait for one member. Raft repeats what is dropped.
	linkQueueLength = 512
	// silentTimeouts is how many election timeouts a link waits for the echo of its pings.
	silentTimeouts = 5
)

// contact is the driver's knowledge of another member, or of a node that has
// written to it and may be a member that it has not heard of yet.
type contact struct {
	node     kafka.NodeID
	address  string // as it last announced it
	made     time.Time
	heard    time.Time // when its last message came
	caughtUp time.Time // when it last answered this node, as its leader, with all that was committed
	round    round     // of its catching up with this node, as its leader
	gone     bool      // since then it has refused a connection
	queue    chan message
	hangUp   context.CancelFunc
}

// contact returns nil if there are too many already.
func (d *driver) contact(raftID uint64, node kafka.NodeID) *contact {
	if d.contacts[raftID] == nil && len(d.contacts) < 2*MaxMembers {
		ctx, cancel := context.WithCancel(d.running)
		c := &contact{node: node, made: time.Now(), queue: make(chan message, linkQueueLength), hangUp: cancel}
		d.contacts[raftID] = c
		d.tasks.Go(func() { link{d.Quorum, raftID, node, c.queue}.run(ctx) })
	}
	return d.contacts[raftID]
}

// connectMembers keeps a link to every member, busy or not. It is how they learn
// each other's new addresses, and how one that is no longer a member finds out.
func (d *driver) connectMembers() {
	for raftID, c := range d.contacts {
		if _, ok := d.state.membership.byRaftID(raftID); !ok {
			c.hangUp()
			delete(d.contacts, raftID)
		}
	}
	for _, m := range d.state.membership.members {
		if m.raftID != d.options.RaftID {
			d.contact(m.raftID, m.Node)
		}
	}
}

func (d *driver) send(m *raftpb.Message) {
	c := d.contacts[m.GetTo()]
	switch {
	case c == nil:
	case m.GetType() == raftpb.MsgSnap:
		d.tasks.Go(func() { d.sendSnapshot(c.node, m) })
	case !c.offer(message{kind: kindRaft, raft: m}):
		d.raft.ReportUnreachable(m.GetTo())
	}
}

// tell sends a message that may be lost.
func (d *driver) tell(member uint64, m message) {
	if c := d.contacts[member]; c != nil {
		c.offer(m)
	}
}

func (c *contact) offer(m message) bool {
	select {
	case c.queue <- m:
		return true
	default:
		return false
	}
}

// sendSnapshot uses a connection of its own, so that heartbeats do not wait behind it.
func (q *Quorum) sendSnapshot(node kafka.NodeID, m *raftpb.Message) {
	status := raft.SnapshotFailure
	if conn, err := q.options.Transport.Dial(q.running, node, peer.Raft); err == nil {
		ctx, cancel := context.WithTimeout(q.running, 10*MaxWait)
		if _, err := conn.Exchange(ctx, message{kind: kindRaft, raft: m}.encode()); err == nil {
			status = raft.SnapshotFinish
		}
		cancel()
		_ = conn.Close()
	}
	// A stopped driver need not know.
	_ = q.post(q.running, func(d *driver) { d.raft.ReportSnapshot(m.GetTo(), status) })
}

// link carries messages one way, to one member.
type link struct {
	*Quorum
	raftID uint64
	node   kafka.NodeID
	queue  <-chan message
}

func (l link) run(ctx context.Context) {
	retry := l.options.newBackoff()
	wasUp := false
	lastError := ""
	for ctx.Err() == nil {
		conn, err := l.options.Transport.Dial(ctx, l.node, peer.Raft)
		if err == nil {
			began := time.Now()
			l.carry(ctx, conn)
			wasUp, lastError = true, ""
			if time.Since(began) > l.options.timeout() {
				retry = l.options.newBackoff()
			}
			if retry.first() {
				continue
			}
		} else {
			if wasUp && peer.IsRefused(err) {
				_ = l.post(ctx, func(d *driver) { d.noteGone(l.raftID) }) // a stopped driver need not know
			}
			if err.Error() != lastError && ctx.Err() == nil {
				l.options.Logger.Info("cannot reach a member; trying again", "member", l.node, "error", err)
			}
			wasUp, lastError = false, err.Error()
			for len(l.queue) > 0 {
				<-l.queue
			}
		}
		_ = retry.wait(ctx) // the loop checks ctx
	}
}

// carry sends until the connection ends. Pings find one that has died without a word.
func (l link) carry(ctx context.Context, conn *peer.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	l.tasks.Go(func() {
		defer cancel()
		for {
			if _, err := conn.ReceiveWithin(silentTimeouts * l.options.timeout()); err != nil {
				return
			}
		}
	})
	ping := time.NewTicker(l.options.timeout())
	for next := (message{kind: kindPing}); conn.Send(next.encode()) == nil; {
		select {
		case next = <-l.queue:
		case <-ping.C:
			next = message{kind: kindPing}
		case <-ctx.Done():
			return
		}
	}
}

// backoff spaces out the attempts at something that may take long to become possible.
type backoff struct {
	next, longest time.Duration
	used          bool
}

func (o Options) newBackoff() *backoff {
	return &backoff{next: o.timeout() / 100, longest: o.timeout() / 4}
}

// first reports whether this is the first retry, for a caller that makes that one at once.
func (b *backoff) first() bool {
	defer func() { b.used = true }()
	return !b.used
}

func (b *backoff) wait(ctx context.Context) error {
	clock.Sleep(ctx, b.next)
	b.next = min(b.next*3/2, b.longest)
	return ctx.Err()
}
