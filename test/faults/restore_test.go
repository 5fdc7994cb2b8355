//go:build linux

package faults

import (
	"context"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/harness"
)

var restoredTo = regexp.MustCompile(`every record acknowledged before (\S+Z)`)

// restore follows finish. It loses every disk in the middle of further writes, and checks what the bucket gives back.
func (r *run) restore() {
	r.restart()
	r.awaitWhole()
	finished := len(r.load.history.acked)
	ackedAt := r.loseEverything()
	testutil.Must(r.t, r.cluster.Restore(r.ctx))
	named := r.namedTime()
	// The cluster has a new id, so its clients start afresh.
	r.client = harness.Client(r.t, r.cluster.Nodes[0].Addr, impatient(r.cluster.Addrs())...)
	r.admin = kadm.NewClient(r.client)
	r.awaitWhole()

	h := &r.load.history
	last := h.acked[finished:]
	h.acked = slices.Clone(h.acked[:finished])
	for i, s := range last {
		if ackedAt[i].Before(named) {
			h.acked = append(h.acked, s)
		}
	}
	if len(h.acked) == finished {
		r.t.Fatalf("the restore names %v, although the bucket had reached %v", named, ackedAt[0])
	}
	ends := r.ends(r.load.topics()...)
	for _, p := range r.load.partitions {
		h.logs[p] = testutil.Get(recordsOf(r.serve(p, nil, ends[p])))
	}
	var found violations
	h.checkRecords(&found)
	testutil.Must(r.t, found.first())
	r.wantServedAgain(r.ends(tieredTopics...))
	r.await("every acknowledged commit is back", func() error { return r.load.checkMarkers(r.ctx, r.admin) })
	r.ledger.history.final = newReading()
	r.finishLedger()
	r.t.Logf("the restore names %s, %.1f s before the loss, and holds the %d records acknowledged by then, of %d",
		named.Local().Format("15:04:05.000"), ackedAt[len(ackedAt)-1].Sub(named).Seconds(),
		len(h.acked), finished+len(last))
}

// loseEverything kills the nodes under a producer, once the bucket has some of its records.
// It returns when each of those that it adds to the history was acknowledged.
func (r *run) loseEverything() (ackedAt []time.Time) {
	l := r.load
	client := l.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()))
	stop := background(r.t, func(ctx context.Context) {
		for turn := 0; sleep(ctx, time.Millisecond); turn++ {
			p, id := l.partitions[turn%len(l.partitions)], l.nextID(producers)
			record := &kgo.Record{Topic: p.topic, Partition: p.number, Value: id.value()}
			if client.ProduceSync(ctx, record).FirstErr() == nil {
				ackedAt = append(ackedAt, time.Now())
				l.acknowledged(sighting{id, p, record.Offset}, nil)
			}
		}
	})
	before := l.promised()
	r.await("a record is acknowledged", func() error { return unless(!maps.Equal(l.promised(), before), "none is") })
	r.await("the bucket has that record", r.bucket.restoresTo(r.ctx, time.Now().Add(uploadInterval)))
	r.linger()
	r.cluster.Kill()
	client.Close() // nothing else ends the wait for a write that is under way
	stop()
	return ackedAt
}

// namedTime returns the time that every node has printed.
func (r *run) namedTime() time.Time {
	var named []string
	r.await("every node names a time", func() error {
		named = nil
		for _, node := range r.cluster.Nodes {
			match := restoredTo.FindSubmatch(testutil.Get(os.ReadFile(node.LogFile)))
			if match == nil {
				return errors.New(node.LogTail())
			}
			named = append(named, string(match[1]))
		}
		return nil
	})
	if slices.Min(named) != slices.Max(named) {
		r.t.Fatalf("the nodes name the times %v", named)
	}
	return testutil.Get(time.Parse(time.RFC3339, named[0]))
}
