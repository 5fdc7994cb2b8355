package simulation

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/store"
)

const (
	longestFault = 12 * time.Second // outlasts a lease
)

// A fault has random numbers of its own, so that what it does cannot shift the faults that follow.
type fault func(*world, *rand.Rand)

var faults = []fault{
	(*world).delayLink, (*world).resetLink, (*world).cutLink, (*world).cutLink, (*world).isolate, (*world).isolate,
	(*world).stallLanes, (*world).stallLanes, (*world).stallLanes,
	(*world).crash, (*world).crash, (*world).crashAll, (*world).restart, (*world).wipe, (*world).flipBit,
	(*world).reassign, (*world).reassign, (*world).electPreferred, (*world).changeMinimum, (*world).deleteRecords,
}

// planFaults leaves some kinds out of each run, so that the others get to pile up.
func (w *world) planFaults() {
	rng := rand.New(rand.NewPCG(w.seed, 2))
	kinds := slices.Clone(faults)
	rng.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	kinds = kinds[:len(kinds)/3+rng.IntN(2*len(kinds)/3+1)]
	for at := time.Second; at < faultTime-time.Second; at += time.Duration(rng.ExpFloat64() * float64(w.meanGap)) {
		kind, own := oneOf(rng, kinds...), rand.New(rand.NewPCG(w.seed, rng.Uint64()))
		w.after(at, func() { kind(w, own) })
	}
}

// victim favours leaders.
func (w *world) victim(rng *rand.Rand) *host {
	h, leader := oneOf(rng, w.hosts...), oneOf(rng, w.partitions...).in(w.image).Leader
	if rng.IntN(2) == 0 && leader != kafka.NoNode {
		return w.hosts[leader]
	}
	return h
}

func (w *world) link(rng *rand.Rand) (from, to kafka.NodeID) {
	from = w.victim(rng).id
	to = (from + 1 + kafka.NodeID(rng.IntN(w.nodes-1))) % kafka.NodeID(w.nodes)
	if rng.IntN(2) == 0 {
		return to, from
	}
	return from, to
}

func (w *world) delayLink(rng *rand.Rand) {
	from, to := w.link(rng)
	delay, span := upTo(rng, 2*time.Second), upTo(rng, longestFault)
	w.trace.add("DELAY n%d>n%d by %.2f for %.2f", from, to, delay.Seconds(), span.Seconds())
	w.network.Delay(hostName(from), hostName(to), delay)
	w.after(span, func() { w.network.Delay(hostName(from), hostName(to), w.usualDelay(from, to)) })
}

func (w *world) stallLanes(rng *rand.Rand) {
	h, span := w.victim(rng), upTo(rng, longestFault/2)
	stalled := rng.Perm(len(h.lanes.stalledUntil))[:1+rng.IntN(3)]
	w.trace.add("STALL what n%d reads in lanes %v for %.2f", h.id, stalled, span.Seconds())
	for _, lane := range stalled {
		h.lanes.stalledUntil[lane].Store(time.Now().Add(span).UnixNano())
	}
}

// resetLink first holds bytes back, so that the reset has some to drop.
func (w *world) resetLink(rng *rand.Rand) {
	from, to := w.link(rng)
	span, mend := upTo(rng, time.Second), w.cut(from, to)
	w.trace.add("DROP n%d>n%d for %.2f, then reset", from, to, span.Seconds())
	w.after(span, func() {
		w.network.Reset(hostName(from), hostName(to))
		mend()
	})
}

func (w *world) cutLink(rng *rand.Rand) {
	from, to := w.link(rng)
	span, both := upTo(rng, longestFault), rng.IntN(2) == 0
	w.trace.add("CUT n%d>n%d for %.2f, both ways %t", from, to, span.Seconds(), both)
	w.after(span, w.cut(from, to))
	if both {
		w.after(span, w.cut(to, from))
	}
}

func (w *world) isolate(rng *rand.Rand) {
	h := w.victim(rng)
	span := upTo(rng, longestFault)
	ways := rng.IntN(4)
	deaf, mute := ways != 0, ways != 1
	w.trace.add("ISOLATE n%d for %.2f, deaf %t, mute %t", h.id, span.Seconds(), deaf, mute)
	w.after(span, w.cutOff(h.id, deaf, mute))
}

func (w *world) crash(rng *rand.Rand) { w.crashHost(w.victim(rng), rng) }

func (w *world) crashAll(rng *rand.Rand) {
	for _, h := range w.hosts {
		w.crashHost(h, rng)
	}
}

// crashHost stops a host now or at one of its next writes, which may be in its next start-up.
func (w *world) crashHost(h *host, rng *rand.Rand) {
	d, name := &doom{downtime: upTo(rng, longestFault/2), after: (*disktest.FS).Kill}, "KILL"
	power := rng.IntN(4) > 0
	silent := rng.IntN(2) == 0
	writes := rng.IntN(40) >> rng.IntN(4)
	if h.doom != nil {
		return
	}
	if power && (w.sync || w.afford(h, nil)) {
		d.after = powerLoss(rng)
		d.silent = silent
		name = "POWER LOSS"
	}
	w.trace.add("%s n%d at write %d, for %.2f", name, h.id, writes, d.downtime.Seconds())
	h.doom = d
	if writes == 0 {
		w.strike(h, d)
	} else {
		h.disk.StopAfter(writes)
	}
}

func (w *world) restart(rng *rand.Rand) {
	if h, span := w.victim(rng), upTo(rng, longestFault/2); h.serving() {
		w.trace.add("STOP n%d for %.2f", h.id, span.Seconds())
		h.run.stopping, h.downUntil = true, time.Now().Add(span)
		h.run.stop()
	}
}

// wipe waits for a whole cluster under any budget, because the quorum survives the loss of only one disk.
func (w *world) wipe(rng *rand.Rand) {
	h, span := w.victim(rng), upTo(rng, longestFault/2)
	if w.loss != nil || w.quorumWhole() != nil || !w.afford(h, nil) {
		return
	}
	w.trace.add("WIPE n%d for %.2f", h.id, span.Seconds())
	w.loss, h.flipped = &loss{host: h, epoch: w.image.Node(h.id).Epoch}, nil
	w.strike(h, &doom{downtime: span, after: func(disk *disktest.FS) *disktest.FS {
		disk.Kill()
		return disktest.New()
	}})
	w.resetAll(h) // late words of the old node would make the new one look like a second with its id
}

// loss is data that one node has lost, or is about to.
type loss struct {
	host    *host
	epoch   metadata.Index   // the node's at the time
	replica *store.ReplicaID // the damaged one, or nil for all
}

// afford reports whether the budget allows a loss, and if so accounts for it.
func (w *world) afford(h *host, replica *store.ReplicaID) bool {
	if w.budget == oneLoss && w.loss == nil {
		w.loss = &loss{h, w.image.Node(h.id).Epoch, replica}
		return true
	}
	return w.budget == anyLoss
}

// repaired holds once the cluster knows of the loss, and has two complete copies of everything again.
func (w *world) repaired(l *loss) bool {
	noticed := l.host.doom == nil && l.host.serving() && w.image.Node(l.host.id).Epoch > l.epoch &&
		w.quorumWhole() == nil
	if l.replica != nil {
		at, held := w.image.TopicByID(l.replica.Topic).Partitions.At(l.replica.Partition).AssignedAt(l.host.id)
		noticed = !held || at != l.replica.AssignedAt
	}
	return noticed && !slices.ContainsFunc(w.partitions, func(p *partition) bool {
		return len(complete(p.in(w.image))) < w.fewestCopies()
	})
}
