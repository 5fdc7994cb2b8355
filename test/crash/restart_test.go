package crash

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/harness"
	"github.com/partita-log/partita/test/internal/raw"
)

// TestWhatOutlivesARestart covers what the differential test cannot, because
// brokers differ in how far a restart moves the leader epoch and producer ids.
func TestWhatOutlivesARestart(t *testing.T) {
	b := harness.StartSubject(t, nil)
	harness.CreateTopic(t, b.Addr, topic, 1, nil)
	p := partition{t, b.Addr}
	issued := map[int64]bool{p.newProducerID(): true}

	for round, halt := range []func(){b.Kill, func() { testutil.Must(t, b.Stop()) }, b.Kill} {
		sequence, epoch := int32(round), p.epoch()
		offset := p.produce(sequence).BaseOffset
		halt()
		testutil.Must(t, b.Start(t.Context()))

		if now := p.epoch(); now <= epoch {
			t.Errorf("round %d: the leader epoch went from %d to %d", round, epoch, now)
		}
		if got := p.produce(sequence); got.ErrorCode != 0 || got.BaseOffset != offset {
			t.Errorf("round %d: a retry got %+v, want offset %d again", round, got, offset)
		}
		if got := p.produce(sequence + 2); got.ErrorCode != kerr.OutOfOrderSequenceNumber.Code {
			t.Errorf("round %d: a gap in the sequence got %+v", round, got)
		}
		if got := p.endOfEpoch(epoch, epoch); got.ErrorCode != kerr.FencedLeaderEpoch.Code {
			t.Errorf("round %d: a caller in the old epoch got %+v", round, got)
		}
		if got := p.endOfEpoch(p.epoch(), epoch); got.ErrorCode != 0 || got.LeaderEpoch != epoch ||
			got.EndOffset != offset+1 {
			t.Errorf("round %d: the end of epoch %d is %+v, want offset %d", round, epoch, got, offset+1)
		}
		id := p.newProducerID()
		if issued[id] {
			t.Errorf("round %d: producer id %d was issued again", round, id)
		}
		issued[id] = true
	}
}

// partition sends single requests about partition 0 of the topic.
type partition struct {
	t    *testing.T
	addr string
}

func (p partition) do(req kmsg.Request) kmsg.Response {
	conn, err := raw.Dial(p.addr)
	testutil.Must(p.t, err)
	defer conn.Close()
	resp, err := conn.Do(req)
	testutil.Must(p.t, err)
	return resp
}

// epoch waits until the partition is served, and returns its leader epoch.
func (p partition) epoch() (epoch int32) {
	testutil.Eventually(p.t, func() error {
		request := &kmsg.MetadataRequest{Version: 7, Topics: []kmsg.MetadataRequestTopic{{Topic: new(topic)}}}
		resp := p.do(request).(*kmsg.MetadataResponse)
		if err := kerr.ErrorForCode(resp.Topics[0].ErrorCode); err != nil {
			return err
		}
		epoch = resp.Topics[0].Partitions[0].LeaderEpoch
		return kerr.ErrorForCode(p.endOfEpoch(epoch, epoch).ErrorCode)
	})
	return epoch
}

func (p partition) endOfEpoch(current, epoch int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	return p.do(&kmsg.OffsetForLeaderEpochRequest{
		Version: 4, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: topic,
			Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
				{CurrentLeaderEpoch: current, LeaderEpoch: epoch},
			},
		}},
	}).(*kmsg.OffsetForLeaderEpochResponse).Topics[0].Partitions[0]
}

// produce sends one record, always as the same idempotent producer.
func (p partition) produce(sequence int32) kmsg.ProduceResponseTopicPartition {
	now := time.Now().UnixMilli()
	batch := raw.Seal(kmsg.RecordBatch{
		Magic: 2, ProducerID: 7, FirstSequence: sequence, FirstTimestamp: now, MaxTimestamp: now,
		NumRecords: 1, Records: raw.AppendRecord(nil, kmsg.Record{Value: []byte("value")}),
	})
	return p.do(&kmsg.ProduceRequest{
		Version: 9, Acks: -1, TimeoutMillis: int32(testutil.Patience.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{
			Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}},
		}},
	}).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
}

func (p partition) newProducerID() (id int64) {
	testutil.Eventually(p.t, func() error {
		resp := p.do(kmsg.NewPtrInitProducerIDRequest()).(*kmsg.InitProducerIDResponse)
		id = resp.ProducerID
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	return id
}
