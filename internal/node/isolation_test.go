package node_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// The last version of Produce in transaction version 1, and the first in version 2.
const verifying, adding = 11, 12

// transactor is a transactional producer on a broker's connection.
type transactor struct {
	*broker
	id    kafka.ProducerID
	epoch kafka.ProducerEpoch
}

const transactorID = "transactor"

func startTransactor(t *testing.T, settings ...string) *transactor {
	p := &transactor{broker: start(t, append(settings, "transaction.state.log.num.partitions=1")...)}
	for kind, key := range []string{"g", transactorID} {
		testutil.Until(t, "a coordinator", func() bool {
			request := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: int8(kind), CoordinatorKey: key}
			return p.ask(request).(*kmsg.FindCoordinatorResponse).ErrorCode == 0
		})
	}
	testutil.Until(t, "a producer id", func() bool {
		req := &kmsg.InitProducerIDRequest{TransactionalID: new(transactorID), TransactionTimeoutMillis: 600_000}
		resp := p.ask(req).(*kmsg.InitProducerIDResponse)
		p.id, p.epoch = kafka.ProducerID(resp.ProducerID), kafka.ProducerEpoch(resp.ProducerEpoch)
		return resp.ErrorCode == 0
	})
	return p
}

func (p *transactor) request(version int16, t topic, partition int32, sequence kafka.Sequence) *kmsg.ProduceRequest {
	req := produceRequest(t, partition, -1,
		build(batch.NewBuilder(batch.None).From(p.id, p.epoch, sequence).InTransaction(), "txn"))
	req.Version, req.TransactionID = version, new(transactorID)
	return req
}

// end ends a transaction of version 2.
func (p *transactor) end(commit bool) {
	testutil.Until(p.t, "the end of the transaction", func() bool {
		req := &kmsg.EndTxnRequest{
			Version: 5, TransactionalID: transactorID, ProducerID: int64(p.id), ProducerEpoch: int16(p.epoch),
			Commit: commit,
		}
		return p.ask(req).(*kmsg.EndTxnResponse).ErrorCode == 0
	})
	p.epoch++
}

// KIP-890
func TestATransactionBeginsWithTheCoordinatorsWord(t *testing.T) {
	p := startTransactor(t)
	events := p.create("events", 2)
	testutil.Equal(t, receipt(p.ask(p.request(verifying, events, 0, 0))), "TRANSACTION_ABORTABLE -1")
	testutil.Equal(t, receipt(p.ask(p.request(verifying-1, events, 0, 0))), "INVALID_TXN_STATE -1")

	late := p.request(adding, events, 1, 0)
	testutil.Equal(t, receipt(p.ask(p.request(adding, events, 0, 0))), "ok 0")
	p.end(true)
	testutil.Equal(t, receipt(p.ask(late)), "INVALID_PRODUCER_EPOCH -1") // partition 1 has no marker to tell by
}

func TestVerificationCanBeTurnedOff(t *testing.T) {
	p := startTransactor(t, "transaction.partition.verification.enable=false")
	testutil.Equal(t, receipt(p.ask(p.request(verifying, p.create("events", 1), 0, 0))), "ok 0")
}

func TestNoWriteOvertakesOneThatAsksTheCoordinator(t *testing.T) {
	p := startTransactor(t)
	events := p.create("events", 1)
	var ids []int32
	for sequence := range kafka.Sequence(5) {
		ids = append(ids, p.send(p.request(adding, events, 0, sequence)))
	}
	for offset, id := range ids {
		testutil.Equal(t, receipt(p.receive(p.request(adding, events, 0, 0), id)), fmt.Sprint("ok ", offset))
	}
}

func TestSessionHearsOfAMarker(t *testing.T) {
	p := startTransactor(t)
	events := p.create("events", 2)
	testutil.Equal(t, receipt(p.ask(p.request(adding, events, 0, 0))), "ok 0")
	p.put(events, 0, "plain")

	req := fetchRequest(events, at(0, 0), at(1, 0))
	req.IsolationLevel, req.SessionEpoch = 1, 0
	resp := p.ask(req).(*kmsg.FetchResponse)
	wantList(t, fetched(resp), "p0", "p1")
	req.Topics = nil
	req.SessionID = resp.SessionID
	req.SessionEpoch = 1
	p.wantFetch(req)

	p.end(false)
	req.SessionEpoch++
	got := p.ask(waiting(req)).(*kmsg.FetchResponse).Topics[0].Partitions[0]
	testutil.Equal(t, got.LastStableOffset, 3)
	testutil.Equal(t, len(got.AbortedTransactions), 1)
	testutil.Equal(t, got.AbortedTransactions[0].ProducerID, int64(p.id))
}

func TestOffsetsOfTransactionsSurviveRestarts(t *testing.T) {
	p := startTransactor(t)
	events := p.create("events", 1)
	commit := func(offset int64) {
		testutil.Until(t, "a commit", func() bool {
			return p.ask(&kmsg.TxnOffsetCommitRequest{
				Version: 6, TransactionalID: transactorID, ProducerID: int64(p.id), ProducerEpoch: int16(p.epoch),
				Group: "g", Generation: -1,
				Topics: []kmsg.TxnOffsetCommitRequestTopic{
					{TopicID: events.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}},
				},
			}).(*kmsg.TxnOffsetCommitResponse).Topics[0].Partitions[0].ErrorCode == 0
		})
	}
	await := func(want string) {
		t.Helper()
		testutil.Until(t, want, func() bool {
			req := &kmsg.OffsetFetchRequest{
				Version: 7, Group: "g", RequireStable: true,
				Topics: []kmsg.OffsetFetchRequestTopic{{Topic: events.name, Partitions: []int32{0}}},
			}
			topics := p.ask(req).(*kmsg.OffsetFetchResponse).Topics
			return len(topics) > 0 &&
				fmt.Sprint(verdict(topics[0].Partitions[0].ErrorCode), " ", topics[0].Partitions[0].Offset) == want
		})
	}
	commit(1)
	p.restart()
	await("UNSTABLE_OFFSET_COMMIT -1")
	p.end(true)
	await("ok 1")
	commit(2)
	p.end(false)
	await("ok 1")
	p.restart()
	await("ok 1")
}

func TestAMarkerInTheCoordinatorsOwnLogIsHarmless(t *testing.T) {
	p := startTransactor(t)
	add := func() bool {
		return p.ask(&kmsg.AddPartitionsToTxnRequest{
			Version: 3, TransactionalID: transactorID, ProducerID: int64(p.id), ProducerEpoch: int16(p.epoch),
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: kafka.TransactionsTopic, Partitions: []int32{0}}},
		}).(*kmsg.AddPartitionsToTxnResponse).Topics[0].Partitions[0].ErrorCode == 0
	}
	for _, commit := range []bool{true, false} {
		testutil.Until(t, "a transaction", add)
		p.end(commit)
	}
	testutil.Until(t, "the last marker", add)
	p.restart()
	p.end(true)
}
