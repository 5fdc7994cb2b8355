// Package record reads and writes the records of __transaction_state.
//
// Keys and values have Kafka's own layouts, so its tools can print them. A value
// is the whole state of one transactional id, so the last one is all that counts.
package record

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/coordinator/extra"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	keyVersion   int16 = 0
	valueVersion int16 = 1 // the first with tagged fields

	// BumpingVersion is the transaction.version from which every transaction ends with a new epoch (KIP-890).
	BumpingVersion = 2
)

var previousEpochField = extra.Field{Header: "partita.previous.epoch", Tag: 20_000}

// Raw is a record as the log holds it. A nil Value is a tombstone.
type Raw struct {
	Key, Value []byte
	Headers    []kmsg.Header
}

// ErrUnknownFormat marks a record that this release cannot interpret. Skipping
// it could lose the outcome of a transaction, so the reader must stop.
var ErrUnknownFormat = errors.New("unknown record format; run the release that wrote it, or a newer one")

// State is how far an id's latest transaction has come.
type State = kmsg.TransactionState

// The states that are stored.
const (
	Empty          = kmsg.TransactionStateEmpty // none since the producer started
	Ongoing        = kmsg.TransactionStateOngoing
	PrepareCommit  = kmsg.TransactionStatePrepareCommit // decided, but not every partition has its marker
	PrepareAbort   = kmsg.TransactionStatePrepareAbort
	CompleteCommit = kmsg.TransactionStateCompleteCommit
	CompleteAbort  = kmsg.TransactionStateCompleteAbort
	Dead           = kmsg.TransactionStateDead // the id is forgotten; stored as a tombstone
)

// Producer is one incarnation of a producer.
type Producer struct {
	ID    kafka.ProducerID
	Epoch kafka.ProducerEpoch
}

// Nobody stands for "none" wherever a Producer is optional.
var Nobody = Producer{kafka.NoProducer, -1}

// EpochExhausted reports whether the epoch is the last, which only markers may carry.
func (p Producer) EpochExhausted() bool { return p.Epoch == math.MaxInt16 }

// Transaction is the state of a transactional id.
type Transaction struct {
	ID       string
	State    State
	Producer Producer
	// Previous is what the same client was before the latest bump, which it may not have heard of.
	Previous Producer
	// Bumped means that the latest transaction was ended with a new epoch.
	Bumped           bool
	Timeout          time.Duration
	Partitions       Partitions
	Started, Updated kafka.Timestamp
}

// Prepared reports whether the transaction is decided and awaits its markers.
func (t *Transaction) Prepared() bool { return t.State == PrepareCommit || t.State == PrepareAbort }

// Committed reports whether the transaction is decided as a commit.
func (t *Transaction) Committed() bool { return t.State == PrepareCommit || t.State == CompleteCommit }

// Size is about the bytes that Encode returns.
func (t *Transaction) Size() int {
	const fixed = 64
	return fixed + len(t.ID) + t.Partitions.size()
}

// Encode returns the record in Kafka's TransactionLog layout.
func (t *Transaction) Encode(layout extra.Layout) (raw Raw) {
	raw.Key = (&kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: t.ID}).AppendTo(nil)
	if t.State == Dead {
		return raw
	}
	v := kmsg.NewTxnMetadataValue()
	v.Version = valueVersion
	v.State = t.State
	v.ProducerID = int64(t.Producer.ID)
	v.ProducerEpoch = int16(t.Producer.Epoch)
	v.TimeoutMillis = int32(t.Timeout.Milliseconds())
	v.StartTimestamp = int64(t.Started)
	v.LastUpdateTimestamp = int64(t.Updated)
	if t.State != Empty { // only there does Kafka write null for no partitions
		v.Topics = []kmsg.TxnMetadataValueTopic{}
	}
	for topic, numbers := range t.Partitions.ByTopic() {
		v.Topics = append(v.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: numbers})
	}
	if t.Bumped {
		v.ClientTransactionVersion = BumpingVersion
	}
	v.PreviousProducerID = v.ProducerID // as in Kafka; without our epoch beside it, it names no predecessor
	if t.Previous != Nobody {
		v.PreviousProducerID = int64(t.Previous.ID)
		previousEpochField.Put(layout, &v.UnknownTags, &raw.Headers, kbin.AppendInt16(nil, int16(t.Previous.Epoch)))
	}
	raw.Value = v.AppendTo(make([]byte, 0, t.Size()))
	return raw
}

// Decode interprets a record. The result shares no memory with it.
func Decode(raw Raw) (*Transaction, error) {
	key, value := raw.Key, raw.Value
	k, v := kmsg.NewTxnMetadataKey(), kmsg.NewTxnMetadataValue()
	err := k.ReadFrom(key)
	if value != nil {
		err = cmp.Or(err, v.ReadFrom(value))
	}
	switch {
	case k.Version != keyVersion,
		value != nil && (v.Version != valueVersion || v.State < Empty || v.State > CompleteAbort):
		return nil, fmt.Errorf("key version %d, value version %d, state %d: %w",
			k.Version, v.Version, v.State, ErrUnknownFormat)
	case err != nil:
		return nil, fmt.Errorf("read a transaction's record: %w", err)
	case value == nil:
		return &Transaction{ID: k.TransactionalID, State: Dead}, nil
	}
	t := &Transaction{
		ID: k.TransactionalID, State: v.State, Bumped: v.ClientTransactionVersion >= BumpingVersion,
		Producer: Producer{kafka.ProducerID(v.ProducerID), kafka.ProducerEpoch(v.ProducerEpoch)}, Previous: Nobody,
		Timeout: time.Duration(v.TimeoutMillis) * time.Millisecond,
		Started: kafka.Timestamp(v.StartTimestamp), Updated: kafka.Timestamp(v.LastUpdateTimestamp),
	}
	var partitions []kafka.TopicPartition
	for _, topic := range v.Topics {
		for _, number := range topic.Partitions {
			partitions = append(partitions, kafka.TopicPartition{
				Topic: topic.Topic, Partition: kafka.Partition(number),
			})
		}
	}
	t.Partitions = t.Partitions.With(partitions)
	field, found := previousEpochField.Find(&v.UnknownTags, raw.Headers)
	if !found {
		return t, nil
	}
	r := kbin.Reader{Src: field}
	t.Previous = Producer{kafka.ProducerID(v.PreviousProducerID), kafka.ProducerEpoch(r.Int16())}
	return t, r.Complete()
}
