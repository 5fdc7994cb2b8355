package machine_test

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/coordinator/txn/machine"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

const modelID = "a"

// write is one record that a partition has taken.
type write struct {
	by        record.Producer
	partition kafka.TopicPartition
	marked    bool
	committed bool
}

// client is a producer that follows the protocol, over a network that loses replies.
type client struct {
	as     record.Producer
	bump   bool
	writes []*write // of the transaction that it believes open
	ending *bool    // it has asked for this outcome, and has had no answer
	broken bool     // it was refused, and must ask for a new epoch
}

// model has rival clients share one id, and plays the partitions.
type model struct {
	*world
	clients      []*client
	writes       []*write
	transactions [][]*write // those that a client has asked to commit
	committed    []*write   // a client was told so
	aborted      []*write
	strays       []func() machine.Decision // requests of version 2 that the network may yet repeat
	owners       map[record.Producer]*client
}

// TestPromises checks, whatever the order of requests, timeouts and failovers, that a transaction is all
// or nothing, ends as its client was told, and leaves no write without a marker, and that no two
// clients share an epoch.
func TestPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{world: newWorld(), owners: map[record.Producer]*client{}}
		m.start(t)
		if rapid.Bool().Draw(t, "near the last epoch") {
			m.jump(modelID, math.MaxInt16-3)
			m.clients[0].as.Epoch = math.MaxInt16 - 3
		}
		t.Repeat(map[string]func(*rapid.T){
			"start": m.start, "act": m.act, "act more": m.act, "act yet more": m.act, "act on": m.act, "mark": m.mark,
			"mark sooner": m.mark, "stray": m.stray,
			"wait": func(t *rapid.T) {
				m.advance(rapid.SampledFrom([]time.Duration{time.Second, time.Second, time.Minute, time.Hour}).Draw(t,
					"span"))
			},
			"failover": func(t *rapid.T) { m.failover(t) },
		})
		m.mark(t)
		m.advance(time.Minute)
		m.mark(t)
		m.check(t)
	})
}

func (m *model) start(t *rapid.T) {
	if d := m.init(modelID, time.Minute, record.Nobody); d.Err == nil {
		c := &client{bump: rapid.Bool().Draw(t, "transaction version 2")}
		m.clients = append(m.clients, c)
		m.accept(t, c, d.Producer)
	}
}

func (m *model) accept(t *rapid.T, c *client, p record.Producer) {
	if owner := m.owners[p]; owner != nil && owner != c || p.EpochExhausted() {
		t.Fatalf("%v is given to a second client, or is spent", p)
	}
	m.owners[p], c.as = c, p
	c.writes = nil
	c.ending = nil
	c.broken = false
}

func (m *model) act(t *rapid.T) {
	c := m.clients[max(len(m.clients)-rapid.SampledFrom([]int{1, 1, 1, 2}).Draw(t, "age"), 0)]
	switch {
	case c.broken:
		if d := m.init(modelID, time.Minute, c.as); d.Err == nil && heard(t) {
			m.accept(t, c, d.Producer)
		}
	case c.ending != nil:
		m.finish(t, c)
	case len(c.writes) > 0 && rapid.Bool().Draw(t, "end"):
		c.ending = new(rapid.Bool().Draw(t, "commit"))
		if *c.ending {
			m.transactions = append(m.transactions, c.writes)
		}
		m.finish(t, c)
	default:
		m.write(t, c)
	}
}

func heard(t *rapid.T) bool { return rapid.IntRange(0, 2).Draw(t, "loss") < 2 }

func (m *model) write(t *rapid.T, c *client) {
	w := &write{
		by: c.as,
		partition: kafka.TopicPartition{
			Topic: "t", Partition: kafka.Partition(rapid.IntRange(0, 2).Draw(t, "partition")),
		},
	}
	err := m.add(modelID, c.as, []kafka.TopicPartition{w.partition}).Err
	if err != nil {
		c.broken = !errors.Is(err, kerr.ConcurrentTransactions)
		return
	}
	if inTransaction, err := m.machine.VerifyPartitions(modelID, c.as); !inTransaction.Has(w.partition) {
		t.Fatalf("%v was added, and the transaction has %v (error: %v)", w.partition, inTransaction, err)
	}
	c.writes, m.writes = append(c.writes, w), append(m.writes, w)
}

func (m *model) finish(t *rapid.T, c *client) {
	as := c.as
	commit := *c.ending
	partitions := []kafka.TopicPartition{c.writes[0].partition}
	d := m.end(modelID, as, commit, c.bump)
	switch {
	case errors.Is(d.Err, kerr.ConcurrentTransactions) || !heard(t):
		return
	case d.Err != nil:
		c.broken = true
		return
	case commit:
		m.committed = append(m.committed, c.writes...)
	default:
		m.aborted = append(m.aborted, c.writes...)
	}
	if c.bump {
		m.strays = append(m.strays,
			func() machine.Decision { return m.end(modelID, as, commit, true) },
			func() machine.Decision { return m.add(modelID, as, partitions) })
	}
	m.accept(t, c, d.Producer)
}

func (m *model) stray(t *rapid.T) {
	if len(m.strays) > 0 {
		if d := m.strays[rapid.IntRange(0, len(m.strays)-1).Draw(t, "stray")](); d.Store != nil {
			t.Fatalf("a request of an ended transaction stored %s", show(d.Store))
		}
	}
}

// mark ends, as a partition does, all that the producer id has open there.
func (m *model) mark(t *rapid.T) {
	decided := m.machine.Find(modelID)
	if decided == nil || !decided.Prepared() {
		return
	}
	for _, w := range m.writes {
		if w.marked || w.by.ID != decided.Producer.ID || !decided.Partitions.Has(w.partition) {
			continue
		}
		if decided.Producer.Epoch < w.by.Epoch || decided.Bumped && decided.Producer.Epoch == w.by.Epoch {
			t.Fatalf("a partition with a write by %v would refuse the marker of %s", w.by, show(decided))
		}
		w.marked, w.committed = true, decided.Committed()
	}
	m.store(m.machine.Complete(m.env(), modelID))
}

func (m *model) check(t *rapid.T) {
	for _, w := range m.writes {
		i := slices.IndexFunc(m.transactions, func(writes []*write) bool { return slices.Contains(writes, w) })
		switch {
		case !w.marked:
			t.Fatalf("%+v hangs", w)
		case w.committed && (i < 0 || slices.Contains(m.aborted, w)):
			t.Fatalf("%+v is committed against its client's will", w)
		case !w.committed && slices.Contains(m.committed, w):
			t.Fatalf("the commit of %+v is lost", w)
		case i >= 0 && w.committed != m.transactions[i][0].committed:
			t.Fatalf("%+v has not ended like the rest of its transaction", w)
		}
	}
}
