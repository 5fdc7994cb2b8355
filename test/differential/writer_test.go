package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/raw"
)

// writer is a transactional producer whose talk with its coordinator is not compared.
type writer struct {
	s        *session
	id       string
	producer int64
	epoch    int16
	// enrols is the second generation of the protocol.
	enrols    bool
	sequences map[int32]int32 // by partition
}

func (s *session) writer(name string, enrols bool) *writer {
	s.versions[kmsg.AddPartitionsToTxn] = 3 // later ones are for brokers
	w := &writer{s: s, id: s.name(name), enrols: enrols}
	w.until(func() int16 {
		found := s.quietly(findCoordinator(transactionKey, w.id)).(*kmsg.FindCoordinatorResponse)
		return found.Coordinators[0].ErrorCode
	})
	w.start()
	s.normaliser.alias(producerIDs, fmt.Sprint(w.producer))
	return w
}

func (w *writer) until(attempt func() (code int16)) {
	testutil.Eventually(w.s.t, func() error { return kerr.ErrorForCode(attempt()) })
}

// start fences every copy of w.
func (w *writer) start() {
	w.until(func() int16 {
		req := &kmsg.InitProducerIDRequest{
			TransactionalID: &w.id, TransactionTimeoutMillis: 600_000, ProducerID: -1, ProducerEpoch: -1,
		}
		resp := w.s.quietly(req).(*kmsg.InitProducerIDResponse)
		w.producer = resp.ProducerID
		w.epoch = resp.ProducerEpoch
		w.sequences = map[int32]int32{}
		return resp.ErrorCode
	})
}

func (w *writer) add(t topic, partitions ...int32) {
	if w.enrols {
		return
	}
	req := &kmsg.AddPartitionsToTxnRequest{TransactionalID: w.id, ProducerID: w.producer, ProducerEpoch: w.epoch}
	req.Topics = []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: partitions}}
	w.until(func() int16 {
		return w.s.quietly(req).(*kmsg.AddPartitionsToTxnResponse).Topics[0].Partitions[0].ErrorCode
	})
}

func (w *writer) addOffsets(group string) {
	if w.enrols {
		return
	}
	req := &kmsg.AddOffsetsToTxnRequest{
		TransactionalID: w.id, ProducerID: w.producer, ProducerEpoch: w.epoch, Group: group,
	}
	w.until(func() int16 { return w.s.quietly(req).(*kmsg.AddOffsetsToTxnResponse).ErrorCode })
}

// request has the next batch, of two records, for each partition.
func (w *writer) request(t topic, partitions ...int32) *kmsg.ProduceRequest {
	req := produce(t, 0, nil)
	req.TransactionID, req.Topics[0].Partitions = &w.id, nil
	for _, p := range partitions {
		b := records(2).by(w.producer, w.epoch, w.sequences[p])
		b.Attributes |= raw.Transactional
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{
			Partition: p, Records: b.bytes(),
		})
	}
	return req
}

func (w *writer) write(label string, t topic, partitions ...int32) {
	for _, p := range w.s.do(label, w.request(t, partitions...)).(*kmsg.ProduceResponse).Topics[0].Partitions {
		if p.ErrorCode == 0 {
			w.sequences[p.Partition] += 2
		}
	}
}

const aborting, committing = false, true

// end returns once every marker has been written.
func (w *writer) end(commit bool) {
	s := w.s
	s.versions[kmsg.EndTxn] = 4
	if w.enrols {
		s.versions[kmsg.EndTxn] = 5
	}
	resp := s.quietly(&kmsg.EndTxnRequest{
		TransactionalID: w.id, ProducerID: w.producer, ProducerEpoch: w.epoch, Commit: commit,
	}).(*kmsg.EndTxnResponse)
	testutil.Must(s.t, kerr.ErrorForCode(resp.ErrorCode))
	if w.enrols {
		w.epoch, w.sequences = resp.ProducerEpoch, map[int32]int32{}
	}
	testutil.Eventually(s.t, func() error {
		described := s.quietly(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{w.id}})
		state := described.(*kmsg.DescribeTransactionsResponse).TransactionStates[0].State
		if state != "CompleteCommit" && state != "CompleteAbort" {
			return fmt.Errorf("the transaction is in the state %q", state)
		}
		return nil
	})
}
