//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
)

const (
	steadyLedger = "steady-ledger"
	movingLedger = "moving-ledger" // is reassigned along with the moving topic
	transactors  = 4
)

// ledger is the transactional part of a run's load.
type ledger struct {
	load *load

	mu      sync.Mutex
	history txnHistory
	trouble map[int]error  // each producer's latest
	tally   map[string]int // what the proxies have done

	stopWriters, stopReader func()
}

func startLedger(l *load) *ledger {
	g := &ledger{
		load: l, history: txnHistory{live: newReading(), final: newReading()}, trouble: map[int]error{},
		tally: map[string]int{},
	}
	var writers []func(context.Context)
	for number := range transactors {
		w := &transactor{
			ledger: g, number: number, bumping: number%2 == 0, partitions: partitionsOf(steadyLedger),
			proxy: meddler{passed: map[kmsg.Key]int{}},
		}
		if number >= transactors/2 { // the others go on while a partition with two replicas lacks one
			w.partitions = append(w.partitions, partitionsOf(movingLedger)...)
		}
		writers = append(writers, w.run)
	}
	g.stopWriters, g.stopReader = background(l.t, writers...), background(l.t, func(ctx context.Context) {
		g.read(ctx, g.history.live)
	})
	return g
}

// begin returns the transaction's index.
func (g *ledger) begin(t transaction) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.history.transactions = append(g.history.transactions, t)
	return len(g.history.transactions) - 1
}

func (g *ledger) conclude(index int, o outcome) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.history.transactions[index].outcome = o
}

func (g *ledger) count(what string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tally[what]++
}

func (g *ledger) noteTrouble(producer int, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.trouble[producer] = err
}

// read is a read_committed reader from the start.
// It is given the markers, or it could not tell that it has reached an end.
func (g *ledger) read(ctx context.Context, into reading) {
	client := g.load.connect(kgo.ConsumeTopics(steadyLedger, movingLedger),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(250*time.Millisecond), kgo.KeepControlRecords())
	defer client.Close()
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		fetches.EachError(g.load.noteFetchError)
		fetches.EachRecord(func(r *kgo.Record) { g.load.fail(g.enter(r, into)) })
	}
}

func (g *ledger) enter(r *kgo.Record, into reading) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := partition{r.Topic, r.Partition}
	into.reached[p] = r.Offset + 1
	if r.Attrs.IsControl() {
		return nil
	}
	index, err := strconv.Atoi(string(r.Value))
	if err != nil || index < 0 || index >= len(g.history.transactions) {
		return fmt.Errorf("no transaction has written %q, at offset %d of %v", r.Value, r.Offset, p)
	}
	into.entries[p] = append(into.entries[p], entry{index, r.Offset})
	return nil
}

// commitsAgain returns a check that passes once the live reader has all of a transaction that each
// producer begins from now on.
func (g *ledger) commitsAgain() func() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	first := len(g.history.transactions)
	return func() error {
		g.mu.Lock()
		defer g.mu.Unlock()
		var shown [transactors]bool
		for i, t := range g.history.transactions[first:] {
			shown[t.producer] = shown[t.producer] || !slices.ContainsFunc(t.partitions, func(p partition) bool {
				return !slices.ContainsFunc(g.history.live.entries[p], func(e entry) bool {
					return e.transaction == first+i
				})
			})
		}
		var stuck []error
		for producer, ok := range shown {
			stuck = append(stuck, unless(ok, fmt.Sprintf(
				"no new transaction of producer %d shows; it last stopped because: %v", producer, g.trouble[producer])))
		}
		return errors.Join(stuck...)
	}
}

// finishLedger waits for the transactions that the stopped producers have left open to time out,
// and checks the history.
func (r *run) finishLedger() {
	g, h := r.ledger, &r.ledger.history
	client := g.load.connect()
	defer client.Close()
	r.await("no transaction is open", func() error {
		open, err := r.admin.ListTransactions(r.ctx, nil, []string{"Ongoing", "PrepareCommit", "PrepareAbort"})
		if err != nil || len(open) > 0 {
			return errors.Join(err, fmt.Errorf("the coordinators list %v", open.TransactionalIDs()))
		}
		stable, stableErr := byPartition(r.admin.ListCommittedOffsets(r.ctx, steadyLedger, movingLedger))
		ends, endsErr := byPartition(r.admin.ListEndOffsets(r.ctx, steadyLedger, movingLedger))
		h.stable, h.ends = stable, ends
		return errors.Join(stableErr, endsErr, h.checkStable())
	})
	h.offsets = map[int]int64{}
	for producer := range transactors {
		r.await("the groups' offsets are stable", func() (err error) {
			h.offsets[producer], err = stableOffset(r.ctx, client, producer)
			return err
		})
	}
	stopFinal := background(r.t, func(ctx context.Context) { g.read(ctx, h.final) })
	r.await("both read_committed readers reach the end", func() error {
		g.mu.Lock()
		defer g.mu.Unlock()
		for p, end := range h.ends {
			if reached := min(h.live.reached[p], h.final.reached[p]); reached < end {
				return fmt.Errorf("one is at offset %d of %v, short of %d", reached, p, end)
			}
		}
		return nil
	})
	stopFinal()
	g.stopReader()
	testutil.Must(r.t, h.check())
	tally := maps.Clone(g.tally)
	for _, t := range h.transactions {
		tally[string(t.outcome)]++
	}
	r.t.Logf("checked %d transactions: %v", len(h.transactions), tally)
}

func byPartition(listed kadm.ListedOffsets, err error) (map[partition]int64, error) {
	offsets := map[partition]int64{}
	listed.Each(func(o kadm.ListedOffset) { offsets[partition{o.Topic, o.Partition}] = o.Offset })
	return offsets, errors.Join(err, listed.Error())
}
