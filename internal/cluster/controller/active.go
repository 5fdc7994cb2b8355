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

// activeController is the controller of the Raft leader, for one Raft term. It runs four tasks: watchSessions takes
// the heartbeats, runFencing commits what they call for, runUncleanRecovery and runLeaderRebalance find leaders.
// Its state is all in memory, and its successor starts without it.
type activeController struct {
	*Controller
	term   uint64
	tasks  sync.WaitGroup
	cancel context.CancelFunc
	due    chan struct{} // holds a token while a node's state may need changing

	mu       sync.Mutex // guards sessions; never held across I/O
	sessions *sessions
}

// activateWhileLeader has an activeController for each term in which this node leads the quorum.
func (c *Controller) activateWhileLeader(ctx context.Context) {
	var current *activeController
	for ctx.Err() == nil {
		changed := c.options.Quorum.LeaderChanged()
		if current != nil && !current.stillActive() {
			current.resign()
			current = nil
		}
		if leader, term, ok := c.options.Quorum.Leader(); current == nil && ok && leader == c.self {
			current = c.activate(ctx, term)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	if current != nil {
		current.resign()
	}
}

func (c *Controller) activate(ctx context.Context, term uint64) *activeController {
	a := &activeController{Controller: c, term: term, due: make(chan struct{}, 1), sessions: newSessions(time.Now())}
	ctx, a.cancel = context.WithCancel(ctx)
	for _, task := range []func(context.Context){
		a.watchSessions, a.runFencing, a.runUncleanRecovery, a.runLeaderRebalance,
	} {
		a.tasks.Go(func() { task(ctx) })
	}
	return a
}

func (a *activeController) stillActive() bool {
	leader, term, ok := a.options.Quorum.Leader()
	return ok && leader == a.self && term == a.term
}

func (a *activeController) resign() {
	a.cancel()
	a.tasks.Wait()
}

// decide commits a decision unless the term is over. Any node may commit, so a
// controller that was deposed while it stood still would otherwise fence everyone.
func (a *activeController) decide(ctx context.Context, decide func(*decision)) bool {
	err := a.commitOwn(ctx, func(d *decision) error {
		if a.stillActive() {
			decide(d)
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		a.warn("the controller cannot commit, and will try again", err)
	}
	return err == nil
}

// observe feeds the sessions an event, if there is one, and returns the changes that they call for.
func (a *activeController) observe(image *metadata.Image, event func(*sessions, time.Time)) []fencingChange {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	if event != nil {
		event(a.sessions, now)
	}
	return a.sessions.fencingChanges(now, image, a.options.Settings())
}

// notice is observe for the tasks that must not wait for a commit. It leaves that to runFencing.
func (a *activeController) notice(event func(*sessions, time.Time)) {
	image := a.images.Get()
	if len(a.observe(image, event)) > 0 || len(a.halfUnregistered(image)) > 0 {
		select {
		case a.due <- struct{}{}:
		default:
		}
	}
}

// halfUnregistered returns the nodes whose unregistering lacks only its last step.
func (a *activeController) halfUnregistered(image *metadata.Image) (ids []kafka.NodeID) {
	for _, node := range image.Nodes() {
		if node.InControlledShutdown && !a.isMember(node.ID) && checkRemovable(image, node.ID) == nil {
			ids = append(ids, node.ID)
		}
	}
	return ids
}

// runFencing looks at the sessions again within its decision: a heartbeat may have come while it waited for its turn.
func (a *activeController) runFencing(ctx context.Context) {
	for {
		select {
		case <-a.due:
		case <-ctx.Done():
			return
		}
		release := a.options.Quorum.Claim(quorum.AtOnce) // partitions are without a leader until this commits
		a.decide(ctx, func(d *decision) {
			d.updateFencing(a.observe(d.image, nil))
			for _, id := range a.halfUnregistered(d.image) {
				d.dropNode(id)
			}
		})
		release()
	}
}

// watchSessions is the sessions' clock.
// It waits for nothing but time, so that a gap in it means that the process stood still.
func (a *activeController) watchSessions(ctx context.Context) {
	monitors := map[kafka.NodeID]chan struct{}{} // each is closed when its monitor has ended
	needed := func(image *metadata.Image) bool {
		return a.inCompany(image) || image.Node(a.self) != nil && image.Node(a.self).Impaired
	}
	for image := a.awaitImage(ctx, needed); image != nil; image = a.awaitImage(ctx, needed) {
		for _, node := range image.Nodes() {
			if node.ID == a.self {
				own := a.heartbeat()
				a.notice(func(s *sessions, now time.Time) { s.heard(now, node, own) })
			} else if a.options.Peers != nil && !running(monitors[node.ID]) {
				ended := make(chan struct{})
				monitors[node.ID] = ended
				a.tasks.Go(func() {
					defer close(ended)
					a.monitor(ctx, node.ID)
				})
			}
		}
		clock.Sleep(ctx, a.options.Settings().HeartbeatInterval)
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
func (a *activeController) monitor(ctx context.Context, id kafka.NodeID) {
	for pause := firstRedial; ; pause = min(2*pause, a.options.Settings().HeartbeatInterval) {
		node := a.images.Get().Node(id)
		if node == nil {
			return
		}
		dialing, cancel := context.WithTimeout(ctx, a.options.Settings().SessionTimeout/2)
		conn, err := a.options.Peers.Dial(dialing, id, peer.Heartbeat)
		cancel()
		if peer.IsRefused(err) {
			a.notice(func(s *sessions, now time.Time) { s.refused(now, *node) })
		} else if err == nil {
			if heard := a.listen(ctx, conn); heard {
				pause = firstRedial
			}
		}
		if !clock.Sleep(ctx, pause) {
			return
		}
	}
}

// listen takes heartbeats until the connection fails, and reports whether there were any.
func (a *activeController) listen(ctx context.Context, conn *peer.Conn) (heard bool) {
	hangUp := func() { _ = conn.Close() } // never fails
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	for {
		message, err := conn.ReceiveWithin(a.options.Settings().SessionTimeout)
		if err != nil {
			return heard
		}
		received, err := decodeHeartbeat(message)
		node := a.images.Get().Node(conn.Remote())
		if err != nil || node == nil {
			return heard
		}
		heard = true
		a.notice(func(s *sessions, now time.Time) { s.heard(now, *node, received) })
	}
}

// runUncleanRecovery finds leaders for the partitions that clean elections have left without
// one. It pauses after each look, so that a stream of changes costs it little.
func (a *activeController) runUncleanRecovery(ctx context.Context) {
	var cleared metadata.Index
	for image := a.awaitChange(ctx, cleared); image != nil; image = a.awaitChange(ctx, cleared) {
		if leaderless := a.newDecision(image).awaitingUncleanRecovery(); len(leaderless) > 0 {
			logs := a.collectLogEnds(ctx, image, leaderless)
			a.decide(ctx, func(d *decision) { d.recoverUnclean(logs) })
		} else {
			cleared = image.Index()
		}
		clock.Sleep(ctx, a.options.Settings().HeartbeatInterval)
	}
}

// runLeaderRebalance looks at every topic first, and again after a failure. Otherwise it takes those that changed.
func (a *activeController) runLeaderRebalance(ctx context.Context) {
	var reviewed metadata.Index
	complete := false
	for a.awaitChange(ctx, reviewed) != nil && clock.Sleep(ctx, a.options.Settings().LeaderCheckInterval) {
		index := a.images.Get().Index() // first, so that every change up to it is among the topics
		topics := a.unreviewed.take()
		topics.all = topics.all || !complete
		complete = a.decide(ctx, func(d *decision) { d.rebalanceLeaders(topics) })
		if complete {
			reviewed = index
		}
	}
}

// awaitChange waits for an image past an index. A node by itself has only sole replicas, which need no attention.
func (a *activeController) awaitChange(ctx context.Context, seen metadata.Index) *metadata.Image {
	return a.awaitImage(ctx, func(image *metadata.Image) bool { return len(image.Nodes()) > 1 && image.Index() > seen })
}
