package controller

import (
	"context"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/kafka"
)

// firstRedial is short because a dying process may close its connections a moment before its listener.
const firstRedial = 5 * time.Millisecond

// term is one spell as the active controller.
type term struct {
	*Controller
	number uint64
	tasks  sync.WaitGroup
	cancel context.CancelFunc
	due    chan struct{} // holds a token while a node's state may need changing

	mu       sync.Mutex // never held across I/O
	sessions *sessions
}

// govern runs a term whenever this node leads the quorum.
func (c *Controller) govern(ctx context.Context) {
	var current *term
	for ctx.Err() == nil {
		changed := c.options.Quorum.LeaderChanged()
		if current != nil && !current.lasts() {
			current.end()
			current = nil
		}
		if leader, number, ok := c.options.Quorum.Leader(); current == nil && ok && leader == c.self {
			current = c.beginTerm(ctx, number)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	if current != nil {
		current.end()
	}
}

func (c *Controller) beginTerm(ctx context.Context, number uint64) *term {
	t := &term{Controller: c, number: number, due: make(chan struct{}, 1), sessions: newSessions(time.Now())}
	ctx, t.cancel = context.WithCancel(ctx)
	for _, task := range []func(context.Context){t.watchNodes, t.judgeNodes, t.recoverPartitions, t.reviewPartitions} {
		t.tasks.Go(func() { task(ctx) })
	}
	return t
}

func (t *term) lasts() bool {
	leader, number, ok := t.options.Quorum.Leader()
	return ok && leader == t.self && number == t.number
}

func (t *term) end() {
	t.cancel()
	t.tasks.Wait()
}

// decide commits a decision unless the term is over. Any node may commit, so a
// controller that was deposed while it stood still would otherwise fence everyone.
func (t *term) decide(ctx context.Context, decide func(*decision)) bool {
	err := t.commitOwn(ctx, func(d *decision) error {
		if t.lasts() {
			decide(d)
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		t.warn("the controller cannot commit, and will try again", err)
	}
	return err == nil
}

// observe feeds the sessions an event, if there is one, and returns their verdicts.
func (t *term) observe(image *metadata.Image, event func(*sessions, time.Time)) []verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if event != nil {
		event(t.sessions, now)
	}
	return t.sessions.verdicts(now, image, t.options.Settings())
}

func (t *term) notice(event func(*sessions, time.Time)) {
	image := t.images.Get()
	if len(t.observe(image, event)) > 0 || len(t.departed(image)) > 0 {
		select {
		case t.due <- struct{}{}:
		default:
		}
	}
}

// departed returns the nodes whose unregistering lacks only its last step.
func (t *term) departed(image *metadata.Image) (departed []kafka.NodeID) {
	for _, node := range image.Nodes() {
		if node.Stopping && !t.isMember(node.ID) && checkRemovable(image, node.ID) == nil {
			departed = append(departed, node.ID)
		}
	}
	return departed
}

func (t *term) judgeNodes(ctx context.Context) {
	for {
		select {
		case <-t.due:
		case <-ctx.Done():
			return
		}
		release := t.options.Quorum.Claim(quorum.AtOnce) // partitions are without a leader until this commits
		t.decide(ctx, func(d *decision) {
			d.judgeNodes(t.observe(d.image, nil))
			for _, id := range t.departed(d.image) {
				d.dropNode(id)
			}
		})
		release()
	}
}

// watchNodes is the sessions' clock.
// It waits for nothing but time, so that a gap in it means that the process stood still.
func (t *term) watchNodes(ctx context.Context) {
	monitors := map[kafka.NodeID]chan struct{}{} // each is closed when its monitor has ended
	needed := func(image *metadata.Image) bool {
		return t.inCompany(image) || image.Node(t.self) != nil && image.Node(t.self).Impaired
	}
	for image := t.awaitImage(ctx, needed); image != nil; image = t.awaitImage(ctx, needed) {
		for _, node := range image.Nodes() {
			if node.ID == t.self {
				beat := t.heartbeat()
				t.notice(func(s *sessions, now time.Time) { s.heard(now, node, beat) })
			} else if t.options.Peers != nil && !running(monitors[node.ID]) {
				ended := make(chan struct{})
				monitors[node.ID] = ended
				t.tasks.Go(func() {
					defer close(ended)
					t.monitor(ctx, node.ID)
				})
			}
		}
		clock.Sleep(ctx, t.options.Settings().HeartbeatInterval)
	}
}

func running(ended chan struct{}) bool {
	select {
	case <-ended:
		return false
	default:
		return ended != nil
	}
}

// monitor keeps a connection to a node for as long as it is registered. The
// controller is the one to dial, so that it learns at once of a refusal.
func (t *term) monitor(ctx context.Context, id kafka.NodeID) {
	for pause := firstRedial; ; pause = min(2*pause, t.options.Settings().HeartbeatInterval) {
		node := t.images.Get().Node(id)
		if node == nil {
			return
		}
		dialing, cancel := context.WithTimeout(ctx, t.options.Settings().SessionTimeout/2)
		conn, err := t.options.Peers.Dial(dialing, id, peer.Heartbeat)
		cancel()
		if peer.IsRefused(err) {
			t.notice(func(s *sessions, now time.Time) { s.refused(now, *node) })
		} else if err == nil && t.listen(ctx, conn) {
			pause = firstRedial
		}
		if !clock.Sleep(ctx, pause) {
			return
		}
	}
}

// listen takes heartbeats until the connection fails, and reports whether there were any.
func (t *term) listen(ctx context.Context, conn *peer.Conn) (heard bool) {
	hangUp := func() { _ = conn.Close() } // never fails
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	for {
		message, err := conn.ReceiveWithin(t.options.Settings().SessionTimeout)
		if err != nil {
			return heard
		}
		beat, err := decodeHeartbeat(message)
		node := t.images.Get().Node(conn.Remote())
		if err != nil || node == nil {
			return heard
		}
		heard = true
		t.notice(func(s *sessions, now time.Time) { s.heard(now, *node, beat) })
	}
}

// recoverPartitions finds leaders for the partitions that settle has left without
// one. It pauses after each look, so that a stream of changes costs it little.
func (t *term) recoverPartitions(ctx context.Context) {
	var cleared metadata.Index
	for image := t.awaitChange(ctx, cleared); image != nil; image = t.awaitChange(ctx, cleared) {
		if stranded := t.newDecision(image).stranded(); len(stranded) > 0 {
			logs := t.survey(ctx, image, stranded)
			t.decide(ctx, func(d *decision) { d.recoverStranded(logs) })
		} else {
			cleared = image.Index()
		}
		clock.Sleep(ctx, t.options.Settings().HeartbeatInterval)
	}
}

func (t *term) reviewPartitions(ctx context.Context) {
	var reviewed metadata.Index
	for t.awaitChange(ctx, reviewed) != nil && clock.Sleep(ctx, t.options.Settings().LeaderCheckInterval) {
		index := t.images.Get().Index()
		if t.decide(ctx, (*decision).review) {
			reviewed = index
		}
	}
}

// awaitChange waits for an image past an index. A node by itself has only sole replicas, which need no attention.
func (t *term) awaitChange(ctx context.Context, seen metadata.Index) *metadata.Image {
	return t.awaitImage(ctx, func(image *metadata.Image) bool { return len(image.Nodes()) > 1 && image.Index() > seen })
}
