package machine

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// maxTransactionBytes admits 100,000 partitions, in a record that fits the smallest segment.
	maxTransactionBytes = 512 << 10
	maxNodeBytes        = 64 << 20
)

// AddPartitionsToTxn puts partitions into the producer's transaction, and begins one if none is open.
func (m *Machine) AddPartitionsToTxn(
	env Env, id string, client record.Producer, partitions []kafka.TopicPartition,
) Decision {
	t, err := m.writable(id, client)
	if err != nil {
		return refuse(err)
	}
	next := *t
	next.Partitions = t.Partitions.With(partitions)
	if len(next.Partitions) == len(t.Partitions) {
		return Decision{Producer: client}
	}
	if next.Size() > maxTransactionBytes {
		return refuse(kafka.Errorf(kerr.PolicyViolation,
			"a transaction's list of %d partitions would exceed %d KiB; write to fewer in one transaction",
			len(next.Partitions), maxTransactionBytes>>10))
	}
	if err := checkRoom(env, Usage{0, next.Size() - t.Size()}); err != nil {
		return refuse(err)
	}
	if t.State != record.Ongoing {
		// The client has shown that it knows its epoch, so whatever still comes with the one before is a stray.
		next.State = record.Ongoing
		next.Started = env.Now
		next.Previous = record.Nobody
		next.Bumped = false
	}
	return store(next, env.Now)
}

// VerifyPartitions returns the partitions that the producer may write to now (KIP-890).
func (m *Machine) VerifyPartitions(id string, client record.Producer) (record.Partitions, error) {
	t, err := m.writable(id, client)
	if err != nil {
		return nil, err
	}
	return t.Partitions, nil
}

func (m *Machine) writable(id string, client record.Producer) (*record.Transaction, error) {
	t := m.ids[id]
	if err := checkProducer(t, client); err != nil {
		return nil, err
	}
	if t.Prepared() {
		return nil, kerr.ConcurrentTransactions
	}
	return t, nil
}

func checkProducer(t *record.Transaction, client record.Producer) error {
	switch {
	case t == nil || t.Producer.ID != client.ID:
		return kerr.InvalidProducerIDMapping
	case !isCurrentProducer(t, client):
		return kerr.ProducerFenced
	}
	return nil
}

// checkRoom never lets idle ids, which stay for days, take the room that open transactions need.
func checkRoom(env Env, more Usage) error {
	switch bytes := env.Node.Bytes + more.Bytes; {
	case more.IDs > 0 && env.Node.IDs >= env.Config.MaxIDs:
		return kafka.Errorf(kerr.PolicyViolation,
			"this node coordinates %d transactional ids already; reuse ids, "+
				"lower transactional.id.expiration.ms or raise max.transactional.ids", env.Node.IDs)
	case more.IDs > 0 && bytes > maxNodeBytes/2:
		return kafka.Errorf(kerr.PolicyViolation,
			"this node's transactional ids take %d MiB already; use fewer or shorter ones, "+
				"or lower transactional.id.expiration.ms", maxNodeBytes/2>>20)
	case bytes > maxNodeBytes:
		return kafka.Errorf(kerr.PolicyViolation,
			"this node's open transactions take %d MiB already; write to fewer partitions in each", maxNodeBytes>>20)
	}
	return nil
}
