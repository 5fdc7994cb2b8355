package barrier

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/resize"
)

// roundInterval is the least time between two rounds. All that a round finds goes into one entry.
const roundInterval = 100 * time.Millisecond

// schedule has the next round look at a topic.
func (k *Manager) schedule(t *topic) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.due[t] = struct{}{}
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// seal runs rounds for as long as some barrier of this node is unsealed, or has news.
func (k *Manager) seal(ctx context.Context) {
	for {
		select {
		case <-k.wake:
		case <-ctx.Done():
			return
		}
		k.mu.Lock()
		due := k.due
		k.due = map[*topic]struct{}{}
		k.mu.Unlock()

		var changes []resize.Change
		for t := range due {
			found, pending := t.round()
			changes = append(changes, found...)
			if pending {
				k.schedule(t)
			}
		}
		if len(changes) > 0 {
			// What has not reached the image by the next round is found again.
			if err := k.Controller.ChangeGrowths(ctx, changes...); err != nil {
				k.Logger.Debug("cannot publish fences yet", "error", err)
			}
		}
		clock.Sleep(ctx, roundInterval)
	}
}

// errand is a barrier whose parent is to be surveyed.
type errand struct {
	place
	barrier *resize.Barrier
	epoch   kafka.Epoch
	offset  kafka.Offset
	survey  resize.ParentLog
	err     error
}

// round returns what the node has to publish for the topic, and whether it needs another round.
func (t *topic) round() (changes []resize.Change, pending bool) {
	errands, pending := t.errands(time.Now())
	for i := range errands {
		e := &errands[i]
		var p *replica.Partition
		p, e.err = t.keeper.replica(t.id, e.parent)
		if e.err == nil {
			e.survey, e.err = p.Survey(e.epoch, e.offset)
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.meta == nil {
		return nil, false
	}
	found := map[metadata.Index]resize.Change{}
	changeOf := func(g *metadata.Growth) resize.Change {
		change := found[g.Index]
		change.Topic = t.id
		change.Growth = g.Index
		change.Reopened = g.Reopened
		return change
	}
	for _, e := range errands {
		if e.err != nil || t.barriers[e.place] != e.barrier {
			continue
		}
		g := t.meta.GrowthAt(e.growth)
		if pass, publish := e.barrier.Step(g.Barriers[e.parent], e.survey, t.settings.Quiet, time.Now()); publish {
			change := changeOf(g)
			change.Seals = append(change.Seals, resize.Seal{Parent: e.parent, Epoch: e.epoch, Pass: pass})
			found[g.Index] = change
		}
	}
	for child := range t.graces {
		if g := t.meta.GrowthOf(child); !g.HasLapsed(child) {
			change := changeOf(g)
			change.Lapsed = append(change.Lapsed, child)
			found[g.Index], pending = change, true
		}
	}
	return slices.Collect(maps.Values(found)), pending
}

func (t *topic) errands(now time.Time) (errands []errand, pending bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for at, f := range t.barriers {
		if t.trimmed[at.parent] {
			f.Trimmed()
		}
		due, more := f.Due(t.meta.GrowthAt(at.growth).Barriers[at.parent], t.settings.Quiet, now)
		pending = pending || more
		if due {
			errands = append(errands, errand{place: at, barrier: f, epoch: f.Epoch, offset: f.Offset})
		}
	}
	clear(t.trimmed)
	return errands, pending
}

func (k *Manager) replica(id kafka.TopicID, index kafka.Partition) (*replica.Partition, error) {
	t, err := k.replicas.TopicByID(id)
	if err != nil {
		return nil, err
	}
	return t.Partition(index)
}
