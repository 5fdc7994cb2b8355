package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

var (
	firstSeed         = flag.Uint64("seed", 0, "the first seed; without -seeds, the only one")
	seedCount         = flag.Uint64("seeds", 0, "how many seeds to run")
	onlyTransactional = flag.Bool("transactional", false, "pass over the seeds that have no transactions")
	onlyResizing      = flag.Bool("resizing", false, "pass over the seeds that resize no topic")
	onlyTiering       = flag.Bool("tiering", false, "pass over the seeds that have no bucket")
)

const (
	defaultSeeds = 18

	stepTime  = 20 * time.Millisecond
	faultTime = 40 * time.Second
	scrubTime = 4 * time.Second
	// recoveryLimit is how long a cluster may take to form, and to be whole again after the last fault.
	recoveryLimit = 30 * time.Second
)

func TestSimulation(t *testing.T) {
	first, count := max(*firstSeed, 1), max(*seedCount, 1)
	if *firstSeed == 0 && *seedCount == 0 {
		count = defaultSeeds
		if testing.Short() {
			count /= 4
		}
	}
	for seed := first; seed < first+count; seed++ {
		s := newScenario(seed)
		if *onlyTransactional && !s.transactional || *onlyResizing && !s.resizing || *onlyTiering && !s.tiering {
			continue
		}
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			cryptotest.SetGlobalRandom(t, seed) // for ids, and Raft's election timeouts
			synctest.Test(t, func(t *testing.T) { newWorld(t, seed).simulate() })
		})
	}
}

// world is one run. Only the test's goroutine uses it, apart from the trace.
type world struct {
	t *testing.T
	scenario
	seed    uint64
	trace   *trace
	network *peertest.Network
	cuts    map[[2]kafka.NodeID]int // how many faults hold each direction
	hosts   []*host

	image      *metadata.Image // the latest that any node has shown
	partitions []*partition
	loss       *loss // the one that the cluster has yet to repair
	agenda     []appointment
	requests   sync.WaitGroup

	traffic   *rand.Rand
	producing bool
	lastValue uint64

	crowd        *crowd
	transactions *transactions // nil unless the scenario has them
	streamers    []*streamer
	archive      *observer // nil unless the scenario has a bucket
}

type appointment struct {
	at time.Time
	do func()
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, scenario: newScenario(seed), seed: seed, trace: &trace{began: time.Now()}, network: peertest.New(),
		cuts: map[[2]kafka.NodeID]int{}, image: metadata.Empty(), traffic: rand.New(rand.NewPCG(seed, 1)),
		lastValue: firstValue,
	}
	for id := range kafka.NodeID(w.nodes) {
		w.hosts = append(w.hosts, &host{id: id, disk: disktest.New()})
	}
	w.crowd = w.newCrowd()
	if w.tiering {
		w.connectBucket()
	}
	return w
}

func (w *world) simulate() {
	defer w.shutDown()
	w.found()
	w.planFaults()
	w.producing = true
	if w.transactional {
		w.startTransactions()
	}
	if w.resizing {
		w.planResizes()
		w.startStreamers()
	}
	if w.tiering {
		w.planBucketFaults()
	}
	w.pass(faultTime)
	w.heal()

	w.await("the cluster is whole", w.whole)
	for _, p := range w.partitions {
		p.progressed = false
	}
	w.await("every partition takes writes", w.progress)
	w.producing = false
	if w.transactional {
		w.concludeTransactions()
	}
	if w.resizing {
		w.concludeResizing()
	}
	if slices.ContainsFunc(w.hosts, func(h *host) bool { return len(h.flipped) > 0 }) {
		w.pass(findTime)
		w.must(w.healed())
	}
	w.await("the replicas are identical", w.converged)
	if w.tiering {
		w.concludeTiering()
	}
}

func (w *world) found() {
	for _, h := range w.hosts {
		w.connectAll(h)
	}
	w.await("the cluster has formed", w.whole)
	topics := w.topics()
	created, err := w.hosts[0].run.parts.Controller.CreateTopics(w.t.Context(), topics, false)
	w.must(err)

	for _, c := range created {
		w.must(c.Err)
		for number := range c.Topic.Partitions.Numbers() {
			w.partitions = append(w.partitions, newPartition(c.Topic, number))
		}
	}
	w.await("the topics have reached every node", w.whole)
}

// settle lets one step of time pass, and checks the nodes while they stand still.
func (w *world) settle() {
	time.Sleep(stepTime)
	synctest.Wait()
	for _, h := range w.hosts {
		w.observe(h)
	}
	w.check()
	if w.tiering {
		w.observeBucket()
	}
	w.crowd.inform(w.serving())
	if w.transactions != nil {
		w.must(w.transactions.ledger.check())
	}
	if w.resizing {
		w.checkResizing()
	}
}

// stir gives the nodes more to do, and to suffer.
func (w *world) stir() {
	for _, h := range w.hosts {
		w.tend(h)
	}
	for _, p := range w.partitions {
		w.drive(p)
	}
	for len(w.agenda) > 0 && !w.agenda[0].at.After(time.Now()) {
		due := w.agenda[0]
		w.agenda = w.agenda[1:]
		due.do()
	}
}

func (w *world) pass(span time.Duration) {
	for end := time.Now().Add(span); time.Now().Before(end); {
		w.settle()
		w.stir()
	}
}

// after schedules work, behind all that is due no later.
func (w *world) after(delay time.Duration, do func()) {
	at := time.Now().Add(delay)
	i := slices.IndexFunc(w.agenda, func(a appointment) bool { return a.at.After(at) })
	if i < 0 {
		i = len(w.agenda)
	}
	w.agenda = slices.Insert(w.agenda, i, appointment{at, do})
}

// await steps until nothing stands in the way of a goal.
func (w *world) await(goal string, obstacle func() error) {
	for limit := time.Now().Add(recoveryLimit); ; {
		w.settle()
		err := obstacle()
		if err == nil {
			w.trace.add("%s", goal)
			return
		}
		if time.Now().After(limit) {
			w.failf("waited %v until %s, but %v", recoveryLimit, goal, err)
		}
		w.stir()
	}
}

// heal ends every fault.
func (w *world) heal() {
	w.trace.add("healing")
	for _, a := range w.agenda {
		a.do()
	}
	w.agenda = nil
	w.network.Heal()
	for _, h := range w.hosts {
		h.disk.StopAfter(0)
		h.downUntil = time.Time{}
	}
}

func (w *world) shutDown() {
	if w.t.Failed() || testing.Verbose() && *firstSeed != 0 && *seedCount == 0 {
		w.t.Logf("%s\n%s", w.summary(), w.trace)
	}
	w.crowd.disperse()
	for _, h := range w.hosts {
		h.disk.Kill()
		if h.run != nil {
			h.run.kill()
		}
	}
	for _, h := range w.hosts {
		if h.run != nil {
			<-h.run.ended
		}
	}
	w.requests.Wait()
}

func (w *world) failf(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("seed %d, at %.2f s: %s\nto try it again: go test ./internal/node/simulation -seed %[1]d -cpu 1 "+
		"-count 20 -failfast",
		w.seed, time.Since(w.trace.began).Seconds(), fmt.Sprintf(format, args...))
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.failf("%v", err)
	}
}
