package quorum

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

var seeds = flag.Uint64("seeds", 4, "how many seeds TestRandomFaults tries")

// history is what the callers of a cluster were told.
type history struct {
	mu      sync.Mutex
	created []string
	refused []string
	leaders map[uint64]kafka.NodeID // by term
}

// The seed picks the faults; the order of goroutines is left to the runtime.
func TestRandomFaults(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inBubble(t, func(c *cluster) {
				rng, all := rand.New(rand.NewPCG(seed, 0)), c.found(3+int(seed%4))
				l := &history{leaders: map[uint64]kafka.NodeID{}}
				var callers sync.WaitGroup
				for step := range 120 {
					if q := all[rng.IntN(len(all))].q(); q != nil {
						padding := rng.IntN(4) / 3 * minSnapshotGapBytes / 4
						callers.Go(func() { l.create(c, q, fmt.Sprint(step), padding) })
					}
					time.Sleep(time.Duration(rng.ExpFloat64() * float64(200*time.Millisecond)))
					c.misbehave(rng, all)
				}
				c.heal(all)
				callers.Wait()
				c.create(c.awaitLeader(all...), 0, "last")
				l.check(c, c.awaitLeader(all...).q().Image())
			})
		})
	}
}

func (c *cluster) misbehave(rng *rand.Rand, all []*machine) {
	a, b := all[rng.IntN(len(all))], all[rng.IntN(len(all))]
	switch rng.IntN(20) {
	case 0:
		c.net.Cut(a.host, b.host)
	case 1:
		c.isolate(a)
	case 2:
		c.net.Delay(a.host, b.host, time.Duration(rng.IntN(300))*time.Millisecond)
	case 3:
		c.net.Reset(a.host, b.host)
	case 4:
		c.stop(a)
		a.fs = a.fs.Crash(rng)
	case 5:
		a.fs.StopAfter(1 + rng.IntN(6))
	case 6:
		a.writeTime.Store(int64(rng.ExpFloat64() * float64(time.Second)))
	case 7:
		a.fs.SetFree(0)
	case 8:
		if q := a.q(); q != nil {
			_ = q.post(c.Context(), func(d *driver) { _ = d.leading() && d.transferLeadership() })
		}
	case 9:
		if rng.IntN(3) == 0 { // one disk at a time is what a quorum can lose
			c.heal(all)
			c.awaitLeader(all...)
			c.stop(a)
			a.wipe()
			c.start(a)
		}
	case 10, 11, 12:
		c.heal(all)
	}
}

func (c *cluster) heal(all []*machine) {
	c.net.Heal()
	for _, m := range all {
		m.writeTime.Store(0)
		m.fs.SetFree(-1)
		m.fs.StopAfter(0)
		if m.process == nil || m.exited() || m.fs.Stopped() {
			c.restart(m)
		}
	}
}

func (l *history) create(c *cluster, q *Quorum, name string, paddingBytes int) {
	ctx, cancel := context.WithTimeout(c.Context(), 3*time.Second)
	defer cancel()
	l.mu.Lock()
	earlier := l.created
	l.mu.Unlock()
	if q.ReadIndex(ctx) != nil {
		return
	}
	for _, name := range earlier {
		if q.Image().Topic(name) == nil {
			c.Errorf("a read on node %d missed the topic %s", q.options.NodeID, name)
		}
	}
	err := q.Commit(ctx, creation(q, name, paddingBytes))
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.created = append(l.created, name)
	} else if !errors.Is(err, kerr.RequestTimedOut) {
		l.refused = append(l.refused, name)
	}
	if leader, term, ok := q.Leader(); ok {
		if other, seen := l.leaders[term]; seen && other != leader {
			c.Errorf("nodes %d and %d both led term %d", leader, other, term)
		}
		l.leaders[term] = leader
	}
}

func (l *history) check(c *cluster, final *metadata.Image) {
	if len(l.created) == 0 {
		c.Error("nothing was committed between the faults")
	}
	for _, name := range l.created {
		if final.Topic(name) == nil {
			c.Errorf("the topic %s was acknowledged and lost", name)
		}
	}
	for _, name := range l.refused {
		if final.Topic(name) != nil {
			c.Errorf("the topic %s was refused and created", name)
		}
	}
}
