// Package heal replaces a node's damaged batches with good copies from other replicas.
//
// Roles play no part in it: any replica gives to any other, and package log decides whether what it gives belongs.
// Nothing is dropped unless an operator says so, through Repair.
package heal

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

const (
	// The pause between attempts doubles. It stays shorter while a replica has yet to answer.
	firstPause, longestSilentPause, longestPause = 100 * time.Millisecond, 5 * time.Second, time.Minute
	// patience is how long a replica that does not answer, or a fault, keeps a coordinator from going on without it.
	patience = 30 * time.Second
)

// Options are the parts of a node that healing needs.
type Options struct {
	NodeID kafka.NodeID
	Store  *store.Store
	Image  func() *metadata.Image
	Peers  *peer.Transport // nil without a cluster port
	Logger *slog.Logger
	// CountLoss records in the metadata that records are about to be dropped.
	CountLoss func(context.Context) error
}

// Healer is safe for concurrent use.
type Healer struct {
	Options
	endpoint *peer.Endpoint[question, answer]
	wake     chan struct{}
	turn     chan struct{} // held for an attempt
	running  context.Context
	stop     context.CancelFunc
	worker   sync.WaitGroup

	mu      sync.Mutex
	wounded map[store.ReplicaID]wound
}

// wound is what is known of one damaged replica.
type wound struct {
	found, due time.Time
	pause      time.Duration
	lost       []log.Range    // what the last attempt found no copy of
	silent     []kafka.NodeID // the replicas that did not answer it
	fault      error          // what ended it
}

// Start returns a healer, which from then on also answers other nodes.
func Start(options Options) *Healer {
	h := &Healer{
		Options: options, wake: make(chan struct{}, 1), turn: make(chan struct{}, 1),
		wounded: map[store.ReplicaID]wound{},
	}
	h.running, h.stop = context.WithCancel(context.Background())
	h.endpoint = healingCall.Bind(h.NodeID, h.Peers, h.serve)
	h.endpoint.Handle()
	h.worker.Go(h.run)
	return h
}

// Close ends healing.
func (h *Healer) Close() {
	h.stop()
	h.worker.Wait()
}

// Attend has a replica healed soon, if it is damaged.
func (h *Healer) Attend(id store.ReplicaID) {
	if !h.Store.Summary(id).Damaged {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	w := h.wounded[id]
	w.found, w.due, w.pause = cmp.Or(w.found, time.Now()), time.Now(), 0
	h.wounded[id] = w
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

// MaySkip reports whether waiting any longer for a damaged range is of no use.
func (h *Healer) MaySkip(id store.ReplicaID, damage *log.Damage) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	w, known := h.wounded[id]
	lost := slices.ContainsFunc(w.lost, func(r log.Range) bool { return r.From < damage.To && damage.From < r.To })
	return lost && len(w.silent) == 0 || known && time.Since(w.found) > patience && (lost || w.fault != nil)
}

func (h *Healer) run() {
	for {
		due, wait := h.schedule()
		down := map[kafka.NodeID]bool{}
		for _, id := range due {
			h.attempt(h.running, id, down, nil)
		}
		var timeout <-chan time.Time
		if len(due) > 0 { // they have new times
			timeout = time.After(firstPause)
		} else if wait > 0 {
			timeout = time.After(wait)
		}
		select {
		case <-h.running.Done():
			return
		case <-h.wake:
		case <-timeout:
		}
	}
}

// schedule returns the replicas whose attempt is due, and the time until the next is, or 0 if there are no others.
func (h *Healer) schedule() (due []store.ReplicaID, wait time.Duration) {
	for _, id := range h.replicas() {
		if left := time.Until(h.woundOf(id).due); left <= 0 {
			due = append(due, id)
		} else {
			wait = min(cmp.Or(wait, left), left)
		}
	}
	return due, wait
}

func (h *Healer) replicas() []store.ReplicaID {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Keys(h.wounded), func(a, b store.ReplicaID) int {
		return cmp.Or(slices.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Partition, b.Partition))
	})
}

func (h *Healer) woundOf(id store.ReplicaID) wound {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.wounded[id]
}

// attempt heals what it can of a replica. It asks no node that is down, and adds those that it finds to be.
// GiveUp, unless nil, decides about records that none of those who answered has.
func (h *Healer) attempt(
	ctx context.Context, id store.ReplicaID, down map[kafka.NodeID]bool, giveUp func(silent []kafka.NodeID) bool,
) (store.Healing, wound) {
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-ctx.Done():
		return store.Healing{}, wound{fault: ctx.Err()}
	}
	var outcome wound
	healing := store.Healing{Donors: h.donors(ctx, id, down, &outcome.silent)}
	if giveUp != nil {
		healing.GiveUp = func() bool { return giveUp(outcome.silent) }
	}
	outcome.fault = h.Store.Heal(id, &healing)
	outcome.lost = healing.Lost
	h.tell(id, &healing, &outcome)
	h.remember(id, outcome)
	return healing, outcome
}

func (h *Healer) remember(id store.ReplicaID, outcome wound) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.Store.Summary(id).Damaged { // asked under the lock, so that no Attend is forgotten
		delete(h.wounded, id)
		return
	}
	before, longest := h.wounded[id], longestPause
	if len(outcome.silent) > 0 || outcome.fault != nil {
		longest = longestSilentPause
	}
	outcome.found = cmp.Or(before.found, time.Now())
	outcome.pause = min(max(2*before.pause, firstPause), longest)
	outcome.due = time.Now().Add(outcome.pause)
	h.wounded[id] = outcome
}

// tell logs what is new in an attempt's outcome.
func (h *Healer) tell(id store.ReplicaID, healing *store.Healing, outcome *wound) {
	topic := h.Image().TopicByID(id.Topic)
	if topic == nil || h.running.Err() != nil {
		return
	}
	logger, before := h.Logger.With("topic", topic.Name, "partition", id.Partition), h.woundOf(id)
	for _, r := range healing.Healed {
		logger.Info("healed damaged records", "from", r.From, "to", r.To-1)
	}
	for _, r := range healing.Dropped {
		logger.Warn("dropped damaged records, whose loss an operator has accepted", "from", r.From, "to", r.To-1)
	}
	for _, r := range outcome.lost {
		if !slices.Contains(before.lost, r) {
			logger.Error("no replica that answers has a good copy of some damaged records; run `partita repair TOPIC`",
				"from", r.From, "to", r.To-1, "unanswered", outcome.silent)
		}
	}
	if outcome.fault != nil && before.fault == nil {
		logger.Warn("healing failed and will be tried again", "error", outcome.fault)
	}
}
