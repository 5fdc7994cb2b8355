// Package machine makes the decisions of a transaction coordinator for the ids
// of one partition of __transaction_state. It does no I/O and reads no clock.
//
// A request changes nothing: it yields a [Decision]. The caller's duties:
//
//   - Apply every record of the log before any request.
//   - If a Decision has a record, append it and then Apply it before the next request.
//   - Show no result, not even a refusal, until everything appended so far is durable.
//   - Once a prepared transaction is durable, write its markers, then store what Complete returns.
//   - Store what Due returns once a Deadline has passed.
package machine

import (
	"errors"
	"iter"
	"maps"
	"time"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

// ErrNeedsProducerID asks the caller to repeat the request with Env.FreshID set.
var ErrNeedsProducerID = errors.New("the request needs a new producer id")

// Env is the world at the moment of a request.
type Env struct {
	Now     kafka.Timestamp
	Config  config.Transactions
	Node    Usage            // of all the node's machines
	FreshID kafka.ProducerID // one that was never given out, or kafka.NoProducer
}

// Usage is what transactional ids take up.
type Usage struct{ IDs, Bytes int }

// Decision is the answer to a request.
type Decision struct {
	Store    *record.Transaction // nil if nothing changes
	Producer record.Producer     // what the client goes on as
	// Err refuses the request. With kerr.ConcurrentTransactions there may be a record
	// all the same, and the request can be repeated once the transaction is complete.
	Err error
}

func refuse(err error) Decision { return Decision{Producer: record.Nobody, Err: err} }

func store(t record.Transaction, now kafka.Timestamp) Decision {
	t.Updated = now
	return Decision{Store: &t, Producer: t.Producer}
}

// Machine holds the ids of one partition.
// It is not safe for concurrent use, but the transactions that it returns are immutable.
type Machine struct {
	ids   map[string]*record.Transaction
	bytes int
}

// New returns a machine without ids.
func New() *Machine { return &Machine{ids: map[string]*record.Transaction{}} }

// Apply is the only way in which the state changes.
func (m *Machine) Apply(t *record.Transaction) {
	if before := m.ids[t.ID]; before != nil {
		m.bytes -= before.Size()
	}
	if t.State == record.Dead {
		delete(m.ids, t.ID)
		return
	}
	m.ids[t.ID] = t
	m.bytes += t.Size()
}

// Find returns the state of an id, or nil.
func (m *Machine) Find(id string) *record.Transaction { return m.ids[id] }

// All returns the state of every id, in no order.
func (m *Machine) All() iter.Seq[*record.Transaction] { return maps.Values(m.ids) }

// Usage returns this machine's share of Env.Node.
func (m *Machine) Usage() Usage { return Usage{len(m.ids), m.bytes} }

func after(start kafka.Timestamp, span time.Duration) kafka.Timestamp {
	return start + kafka.Timestamp(span.Milliseconds())
}
