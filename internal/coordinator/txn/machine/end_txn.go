package machine

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/txn/record"
)

// EndTxn decides the producer's transaction. With bump, which is transaction version 2
// of KIP-890, the client goes on in a new epoch: nothing of this transaction
// that arrives late can then be taken for part of the next.
func (m *Machine) EndTxn(env Env, id string, client record.Producer, commit, bump bool) Decision {
	t := m.ids[id]
	if bump && t != nil && t.Bumped && client == t.Previous && client != record.Nobody {
		return repeatEnd(env, t, commit)
	}
	if err := checkProducer(t, client); err != nil {
		return refuse(err)
	}
	switch {
	// A client may abort without knowing whether any write got through.
	case t.State == record.Ongoing, bump && !commit && !t.Prepared():
		ended := prepare(env, t, commit, bump)
		if ended.Producer.EpochExhausted() { // the repeated request finds it a new id
			ended.Producer = record.Nobody
			ended.Err = kerr.ConcurrentTransactions
		}
		return ended
	case !bump && t.State != record.Empty:
		return repeatEnd(env, t, commit)
	case t.Prepared() && !commit:
		return refuse(kerr.ConcurrentTransactions)
	default:
		return refuse(kerr.InvalidTxnState)
	}
}

// repeatEnd answers a client that has not heard how its transaction ended.
func repeatEnd(env Env, t *record.Transaction, commit bool) Decision {
	switch {
	case commit != t.Committed():
		return refuse(kerr.InvalidTxnState)
	case !t.Producer.EpochExhausted():
		return Decision{Producer: t.Producer}
	case t.Prepared(): // its markers need the old id
		return refuse(kerr.ConcurrentTransactions)
	default:
		return rotateProducerID(env, *t)
	}
}

// prepare decides a transaction. One that has no partitions needs no markers, and is complete at once.
func prepare(env Env, t *record.Transaction, commit, bump bool) Decision {
	next := *t
	switch {
	case t.State != record.Ongoing:
		next.State = record.CompleteAbort
		next.Started = env.Now
	case commit:
		next.State = record.PrepareCommit
	default:
		next.State = record.PrepareAbort
	}
	next.Bumped = bump
	if bump {
		next.Previous = t.Producer
		//rule:kip890-end-bumps-epoch
		next.Producer.Epoch++
	}
	return store(next, env.Now)
}

// Complete returns the record that ends a prepared transaction, all of whose markers are durable.
func (m *Machine) Complete(env Env, id string) *record.Transaction {
	t := m.ids[id]
	if t == nil || !t.Prepared() {
		panic(fmt.Sprintf("transaction machine: %q is completed, but its state is %+v", id, t))
	}
	next := *t
	next.State = record.CompleteAbort
	next.Partitions = nil
	if t.Committed() {
		next.State = record.CompleteCommit
	}
	return store(next, env.Now).Store
}
