//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

const (
	txnInterval = 40 * time.Millisecond
	// txnTimeout is short enough for some faults to outlast it.
	txnTimeout = 3 * time.Second
)

var errStartOver = errors.New("the producer gives way to its successor")

// transactor is one transactional id, and the clients that hold it one after another.
type transactor struct {
	ledger     *ledger
	number     int
	bumping    bool // it speaks the second generation of the protocol (KIP-890)
	partitions []partition
	proxy      meddler
	client     *kgo.Client
}

func transactorName(number int) string { return fmt.Sprint("transactor-", number) }

// run starts a new client after any error. That fences the old one, and aborts what it has left open.
func (w *transactor) run(ctx context.Context) {
	versions := kversion.V3_8_0()
	if w.bumping {
		versions = kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5) // the last that names topics
	}
	for ctx.Err() == nil {
		w.client = w.ledger.load.connect(kgo.TransactionalID(transactorName(w.number)),
			kgo.TransactionTimeout(txnTimeout), kgo.MaxVersions(versions),
			kgo.Dialer(w.proxy.dial), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
			kgo.ProduceRequestTimeout(time.Second))
		closeEarly := context.AfterFunc(ctx, w.client.Close) // nothing else ends the wait for a write that is under way
		_, _, err := w.client.ProducerID(ctx)
		for err == nil && sleep(ctx, txnInterval) {
			err = w.transact(ctx)
		}
		w.ledger.noteTrouble(w.number, err)
		if closeEarly() {
			w.client.Close()
		}
		sleep(ctx, txnInterval)
	}
}

func (w *transactor) transact(ctx context.Context) error {
	input, err := stableOffset(ctx, w.client, w.number)
	if err == nil {
		err = w.client.BeginTransaction()
	}
	if err != nil {
		return err
	}
	t := transaction{producer: w.number, input: input, outcome: aborted}
	for _, i := range rand.Perm(len(w.partitions))[:2+rand.IntN(2)] {
		t.partitions = append(t.partitions, w.partitions[i])
	}
	index := w.ledger.begin(t)
	var records []*kgo.Record
	for _, p := range t.partitions {
		records = append(records, &kgo.Record{
			Topic: p.topic, Partition: p.number, Value: strconv.AppendInt(nil, int64(index), 10),
		})
	}
	fate := rand.IntN(20)
	if fate == 0 {
		return w.overtake(ctx, records)
	}
	if err := w.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	if err := w.commitOffset(ctx, input+1); err != nil {
		return err
	}
	// Of this transaction or of earlier ones.
	w.deliver(w.proxy.take(func(lateRequest) bool { return rand.IntN(2) == 0 }))
	if fate == 1 {
		return errStartOver
	}
	return w.end(ctx, index, fate > 5)
}

func (w *transactor) end(ctx context.Context, index int, commit bool) error {
	if commit {
		w.ledger.conclude(index, unknown)
	}
	err := w.client.EndTransaction(ctx, kgo.TransactionEndTry(commit))
	if err == nil && commit {
		w.ledger.conclude(index, committed)
	}
	if err == nil && w.proxy.sawBumpingEnd() != w.bumping {
		w.ledger.load.fail(fmt.Errorf("%s speaks the wrong generation of the protocol", transactorName(w.number)))
	}
	if err != nil || w.bumping {
		return err
	}
	// In the first generation a late request passes for one of the next transaction, as on Kafka. So
	// the copies arrive before that begins, and a producer that may have one under way takes a new epoch.
	ends := w.proxy.take(func(r lateRequest) bool { return r.key == kmsg.EndTxn })
	if answered := w.deliver(ends); w.proxy.retried() || !answered {
		return errStartOver
	}
	return nil
}

// deliver sends late requests, and reports whether all were answered.
func (w *transactor) deliver(requests []lateRequest) bool {
	for _, r := range requests {
		if !r.deliver() {
			return false
		}
		w.ledger.count("late " + r.key.Name())
	}
	return true
}

// overtake aborts a transaction while its first write is on the way, which then arrives. That is what KIP-890 is for.
func (w *transactor) overtake(ctx context.Context, records []*kgo.Record) error {
	id, epoch, err := w.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	trap := make(chan lateRequest, 1)
	w.proxy.trapProduces(trap)
	defer w.proxy.trapProduces(nil)
	w.client.Produce(ctx, records[0], nil)
	select {
	case write := <-trap:
		abort := kmsg.EndTxnRequest{TransactionalID: transactorName(w.number), ProducerID: id, ProducerEpoch: epoch}
		resp, err := abort.RequestWith(ctx, w.client)
		// Before or after the marker.
		if err == nil && resp.ErrorCode == 0 && sleep(ctx, rand.N(txnInterval)) && write.deliver() {
			w.ledger.count("overtaken Produce")
		}
	case <-time.After(answerTimeout):
	}
	return errStartOver
}

// commitOffset makes the group's offset part of the transaction.
func (w *transactor) commitOffset(ctx context.Context, offset int64) error {
	name := transactorName(w.number)
	id, epoch, err := w.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	if !w.bumping {
		added, err := (&kmsg.AddOffsetsToTxnRequest{
			TransactionalID: name, ProducerID: id, ProducerEpoch: epoch, Group: name,
		}).RequestWith(ctx, w.client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(added.ErrorCode); err != nil {
			return err
		}
	}
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID = name
	req.ProducerID = id
	req.ProducerEpoch = epoch
	req.Group = name
	req.Topics = []kmsg.TxnOffsetCommitRequestTopic{
		{
			Topic:      steadyTopic,
			Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
		},
	}
	resp, err := req.RequestWith(ctx, w.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

// stableOffset returns where a producer's group has got to, once no transaction has a say in that.
func stableOffset(ctx context.Context, client *kgo.Client, producer int) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, txnTimeout)
	defer cancel()
	for {
		req := kmsg.OffsetFetchRequest{
			Group: transactorName(producer), RequireStable: true,
			Topics: []kmsg.OffsetFetchRequestTopic{{Topic: steadyTopic, Partitions: []int32{0}}},
		}
		resp, err := req.RequestWith(ctx, client)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return 0, err
		}
		fetched := resp.Topics[0].Partitions[0]
		if err := kerr.ErrorForCode(fetched.ErrorCode); !errors.Is(err, kerr.UnstableOffsetCommit) ||
			!sleep(ctx, sendInterval) {
			return max(fetched.Offset, 0), err
		}
	}
}
