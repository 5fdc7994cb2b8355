package machine

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

// InitProducerID starts a producer, and fences every earlier one of the id. A client that
// says who it was asks only for a new epoch, and is refused if it has been fenced itself (KIP-360).
func (m *Machine) InitProducerID(env Env, id string, timeout time.Duration, was record.Producer) Decision {
	if timeout <= 0 || timeout > env.Config.MaxTimeout {
		return refuse(kerr.InvalidTransactionTimeout)
	}
	next := record.Transaction{ID: id, State: record.Empty, Previous: was, Timeout: timeout, Started: kafka.NoTimestamp}
	t := m.ids[id]
	switch {
	case t == nil: // new, or expired
		if err := checkRoom(env, Usage{1, next.Size()}); err != nil {
			return refuse(err)
		}
		return rotateProducerID(env, next)
	case was != record.Nobody && was != t.Previous && !isCurrentProducer(t, was):
		return refuse(kerr.ProducerFenced)
	case t.Prepared():
		return refuse(kerr.ConcurrentTransactions)
	//rule:kip98-successor-aborts
	case t.State == record.Ongoing:
		aborted := prepare(env, t, false, true)
		aborted.Store.Previous = was // a rival's predecessor must not get back in
		return Decision{Store: aborted.Store, Producer: record.Nobody, Err: kerr.ConcurrentTransactions}
	}
	// A client that repeats its request, or missed a bump, is given the epoch that is already its own.
	next.Producer = t.Producer
	if !t.Producer.EpochExhausted() && (was == record.Nobody || was == t.Producer) {
		next.Producer.Epoch++
	}
	if next.Producer.EpochExhausted() {
		return rotateProducerID(env, next)
	}
	return store(next, env.Now)
}

// isCurrentProducer reports whether a client is the id's producer. None was ever given an exhausted epoch.
func isCurrentProducer(t *record.Transaction, client record.Producer) bool {
	return client == t.Producer && !client.EpochExhausted()
}

// rotateProducerID goes on under a new producer id.
func rotateProducerID(env Env, t record.Transaction) Decision {
	if env.FreshID == kafka.NoProducer {
		return refuse(ErrNeedsProducerID)
	}
	t.Producer = record.Producer{ID: env.FreshID}
	return store(t, env.Now)
}
