// Package driver carries a resize through: it takes the steps towards a topic's goal, discards retired records, and
// narrows what clients are shown.
//
// Every node answers its questions and can say what a resize waits for, but only the active controller's driver acts.
// All that it must remember is in the metadata, and each change holds only if the topic's Resize is still the one that
// it was decided from. So a successor, or two drivers at once, do no harm.
//
// The decisions are in groups.go and narrow.go, and are pure. A topic without a Resize has no state here.
package driver

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/coordinator/group/machine"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/resize"
)

// A topic is looked at often just after it has changed, and seldom while it waits for days.
const (
	minLookInterval = 200 * time.Millisecond
	maxLookInterval = 10 * time.Second
)

// Options are what a Driver needs from its node.
type Options struct {
	NodeID     kafka.NodeID
	Settings   func() *config.Broker
	Logger     *slog.Logger
	Quorum     *quorum.Quorum
	Controller *controller.Controller
	Peers      *peer.Transport // nil without a cluster port
	Replicas   *replica.Manager
	// Positions returns those of the groups that this node coordinates and that use a topic.
	Positions func(context.Context, kafka.TopicID) ([]resize.Position, error)
	ReadersOf func(context.Context, kafka.TopicID) ([]machine.Readers, error)
	Census    func(context.Context, kafka.TopicID) (resize.Usage, error)
}

// Driver is safe for concurrent use.
type Driver struct {
	Options
	calls    *peer.Endpoint[question, answer]
	warnings rate.Sometimes
	wake     chan struct{}
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu        sync.Mutex // guards all below, and the topics' times; never held across I/O
	topics    map[kafka.TopicID]*tended
	hiding    map[kafka.TopicID]bool // the topics with partitions that tools are not shown
	unchecked *metadata.Image        // the latest image, if it has yet to be searched for strays
}

// tended is a topic that has a Resize.
type tended struct {
	id           kafka.TopicID
	changed, due time.Time
	atRest       bool       // as of the last delta, which the quorum's image may not show yet
	ends         recentEnds // for the driver's goroutine alone
}

// Start returns a driver that follows the metadata from an image on.
func Start(options Options, image *metadata.Image) *Driver {
	d := &Driver{
		Options: options, warnings: rate.Sometimes{Interval: time.Minute},
		wake: make(chan struct{}, 1), topics: map[kafka.TopicID]*tended{}, hiding: map[kafka.TopicID]bool{},
	}
	d.calls = resizingCall.Bind(d.NodeID, d.Peers, d.answer)
	d.calls.Handle()
	d.Apply(metadata.Diff(metadata.Empty(), image))
	ctx, stop := context.WithCancel(context.Background())
	d.stop = stop
	d.running.Go(func() { d.run(ctx) })
	return d
}

// Close ends the driver's work.
func (d *Driver) Close() {
	d.stop()
	d.running.Wait()
}

// Apply follows a change of the metadata. It never waits.
func (d *Driver) Apply(delta metadata.Delta) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	for _, id := range slices.Concat(delta.Topics, delta.Steps) {
		topic := delta.After.TopicByID(id)
		delete(d.hiding, id)
		if topic == nil || topic.Resize == nil {
			delete(d.topics, id)
			continue
		}
		if topic.Shown() < topic.Partitions.Len() {
			d.hiding[id] = true
		}
		if d.topics[id] == nil {
			d.topics[id] = &tended{id: id}
		}
		d.topics[id].atRest = isAtRest(topic)
		d.topics[id].changed = now
		d.topics[id].due = now
	}
	if len(d.hiding) > 0 && len(delta.Topics)+len(delta.Steps) > 0 {
		d.unchecked = delta.After
	}
	if d.unchecked != nil || len(d.topics) > 0 {
		select {
		case d.wake <- struct{}{}:
		default:
		}
	}
}

func (d *Driver) run(ctx context.Context) {
	for ctx.Err() == nil {
		leaderChanged := d.Quorum.LeaderChanged()
		var alarm <-chan time.Time
		if leader, _, known := d.Quorum.Leader(); known && leader == d.NodeID {
			alarm = d.round(ctx)
		}
		select {
		case <-alarm:
		case <-d.wake:
		case <-leaderChanged:
		case <-ctx.Done():
		}
	}
}

// round tends the topics that are due. It returns the alarm for the next round, or nil if no topic needs one.
func (d *Driver) round(ctx context.Context) <-chan time.Time {
	due, remaining := d.takeDue(time.Now())
	for _, t := range due {
		d.warn(ctx, d.tend(ctx, t))
	}
	err := d.gatherStrays(ctx)
	d.warn(ctx, err)
	if !remaining && err == nil {
		return nil
	}
	return time.After(minLookInterval)
}

func (d *Driver) warn(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		d.warnings.Do(func() { d.Logger.Warn("a resize cannot go on, and will be tried again", "error", err) })
	}
}

// gatherStrays sends hidden partitions after the others, if an operator has moved those.
func (d *Driver) gatherStrays(ctx context.Context) error {
	d.mu.Lock()
	image := d.unchecked
	if image == nil {
		d.mu.Unlock()
		return nil
	}
	hiding := slices.Collect(maps.Keys(d.hiding))
	d.mu.Unlock()

	vacated := resize.Vacated(image)
	for _, id := range hiding {
		if topic := image.TopicByID(id); topic == nil || !resize.HasStrays(topic, vacated) {
			continue
		}
		if err := d.Controller.GatherHidden(ctx, id); err != nil {
			return err
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unchecked == image {
		d.unchecked = nil
	}
	return nil
}

// takeDue returns the topics to look at now, and whether any will need another look.
func (d *Driver) takeDue(now time.Time) (due []*tended, remaining bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range slices.Collect(maps.Values(d.topics)) {
		if now.Before(t.due) {
			continue
		}
		due = append(due, t)
		t.due = now.Add(min(max(now.Sub(t.changed)/10, minLookInterval), maxLookInterval))
		if t.atRest {
			delete(d.topics, t.id) // until it changes
		}
	}
	return due, len(d.topics) > 0
}

// isAtRest reports whether all that is left of a topic's resizes, if anything, is dormant partitions.
func isAtRest(topic *metadata.Topic) bool {
	return topic.Goal() == nil && topic.Count() == topic.Width()
}

// tend makes a topic's next move, if it has one. What that changes brings the topic back here.
func (d *Driver) tend(ctx context.Context, t *tended) error {
	image := d.Quorum.Image()
	topic := image.TopicByID(t.id)
	if topic == nil || topic.Resize == nil {
		return nil
	}
	if next := d.assess(ctx, image, topic, &t.ends); next.move != nil {
		return next.move(ctx)
	}
	return nil
}
