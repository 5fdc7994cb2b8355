package load

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/bench/internal/expect"
)

// stored plays a broker: it decodes each connection's first requests, the connections
// taking turns, and returns the batches of each partition.
func stored(t *testing.T, shape Shape, requests int) ([]*script, [][]batch) {
	t.Helper()
	scripts := newScripts(Topic{}, shape, time.Unix(1, 0))
	logs := make([][]batch, shape.Partitions)
	bodyAt := len(formatter.AppendRequest(nil, &kmsg.ProduceRequest{Version: produceVersion}, 0)) -
		len((&kmsg.ProduceRequest{Version: produceVersion}).AppendTo(nil))
	for i := range requests {
		for _, s := range scripts {
			req := kmsg.ProduceRequest{Version: produceVersion}
			if err := req.ReadFrom(s.frames[i%len(s.frames)][bodyAt:]); err != nil {
				t.Fatal(err)
			}
			for _, p := range req.Topics[0].Partitions {
				logs[p.Partition] = append(logs[p.Partition], slices.Clone(p.Records))
			}
			s.acknowledged++
		}
	}
	for _, log := range logs {
		renumber(log)
	}
	return scripts, logs
}

func renumber(log []batch) []batch {
	var offset int64
	for _, b := range log {
		binary.BigEndian.PutUint64(b, uint64(offset))
		offset = b.nextOffset()
	}
	return log
}

func check(shape Shape, scripts []*script, logs [][]batch) error {
	c := newChecker(shape, scripts)
	for partition, log := range logs {
		for _, b := range log {
			if err := c.batch(int32(partition), b); err != nil {
				return err
			}
		}
	}
	return c.complete()
}

func TestCheckerAcceptsWhatWasSent(t *testing.T) {
	for _, shape := range []Shape{
		{Partitions: 12, PerRequest: 6, PerBatch: 3, RecordBytes: 200, Connections: 2, InFlight: 5},
		{Partitions: 20, PerRequest: 2, PerBatch: 1, RecordBytes: 8, Connections: 4, InFlight: 2},
		{Partitions: 3, PerRequest: 1, PerBatch: 1, RecordBytes: 8, Connections: 7, InFlight: 1},
		{Partitions: 2, PerRequest: 1, PerBatch: 9, RecordBytes: 100, Connections: 2, InFlight: 1, Zstd: true},
	} {
		for _, requests := range []int{5, 6, 47} {
			t.Run(fmt.Sprint(shape, requests), func(t *testing.T) {
				scripts, logs := stored(t, shape, requests)
				if err := check(shape, scripts, logs); err != nil {
					t.Fatal(err)
				}
				if empty := slices.IndexFunc(logs, func(log []batch) bool { return len(log) == 0 }); empty >= 0 {
					t.Fatalf("partition %d was never written", empty)
				}
			})
		}
	}
}

var small = Shape{Partitions: 2, PerRequest: 1, PerBatch: 2, RecordBytes: 16, Connections: 2, InFlight: 5}

func TestCheckerRejectsBadData(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(log, other []batch) []batch
		want   string
	}{
		"lost tail":   {func(log, _ []batch) []batch { return log[:9] }, "read 18 records of 20"},
		"gap":         {func(log, _ []batch) []batch { return slices.Delete(log, 3, 4) }, "offset 8, not 6"},
		"hidden loss": {func(log, _ []batch) []batch { return renumber(slices.Delete(log, 3, 4)) }, "out of order"},
		"repeat": {
			func(log, _ []batch) []batch { log[4] = slices.Clone(log[3]); return renumber(log) }, "repeated",
		},
		"swap": {
			func(log, _ []batch) []batch { log[1], log[5] = log[5], log[1]; return renumber(log) }, "out of order",
		},
		"misplaced": {func(log, other []batch) []batch { log[2] = other[2]; return log }, "never written here"},
		"surplus": {
			func(log, _ []batch) []batch { return renumber(append(log, slices.Clone(log[3]))) }, "repeated",
		},
		"flipped bit": {func(log, _ []batch) []batch { log[2][headerBytes+9] ^= 1; return log }, "CRC"},
		"rewritten with a good CRC": {func(log, _ []batch) []batch {
			log[2][headerBytes+9] ^= 1
			binary.BigEndian.PutUint32(log[2][crcAt:], log[2].checksum())
			return log
		}, "never written here"},
	} {
		t.Run(name, func(t *testing.T) {
			scripts, logs := stored(t, small, 10)
			logs[0] = c.damage(logs[0], logs[1])
			expect.Error(t, check(small, scripts, logs), c.want)
		})
	}
}

func fetched(partitions ...kmsg.FetchResponseTopicPartition) *kmsg.FetchResponse {
	return &kmsg.FetchResponse{SessionID: 7, Topics: []kmsg.FetchResponseTopic{{Partitions: partitions}}}
}

func acceptAll(int32, batch) error { return nil }

func TestSessionAsksOnlyForWhatMoved(t *testing.T) {
	_, logs := stored(t, small, 2)
	s := &session{first: 4, ends: []int64{0, 4}}
	s.rewind()
	if req := s.request(); req.SessionEpoch != 0 || len(req.Topics[0].Partitions) != 2 {
		t.Fatalf("the first request is not a full one: %+v", req)
	}
	cutShort := slices.Concat(logs[1][0], logs[1][1][:30])
	if err := s.advance(fetched(kmsg.FetchResponseTopicPartition{
		Partition: 5, HighWatermark: 4, RecordBatches: cutShort,
	}), acceptAll); err != nil {
		t.Fatal(err)
	}
	req := s.request()
	asked := req.Topics[0].Partitions
	if s.done() || req.SessionID != 7 || req.SessionEpoch != 1 || len(asked) != 1 || asked[0].Partition != 5 ||
		asked[0].FetchOffset != 2 {
		t.Fatalf("want session 7, epoch 1 and partition 5 from offset 2; got %+v", req)
	}
	err := s.advance(fetched(kmsg.FetchResponseTopicPartition{
		Partition: 5, HighWatermark: 4, RecordBatches: logs[1][1],
	}), acceptAll)
	if err != nil || !s.done() {
		t.Fatalf("after the last batch: done %v, error %v", s.done(), err)
	}
}

func TestSessionRejectsBadReplies(t *testing.T) {
	type partition = kmsg.FetchResponseTopicPartition
	for want, reply := range map[string]*kmsg.FetchResponse{
		"INVALID_FETCH_SESSION_EPOCH": {ErrorCode: kerr.InvalidFetchSessionEpoch.Code},
		"no fetch session":            {},
		"brought nothing":             fetched(),
		"not asked for":               fetched(partition{Partition: 1}),
		"OFFSET_OUT_OF_RANGE":         fetched(partition{ErrorCode: kerr.OffsetOutOfRange.Code}),
		"holds 5 records, and 4":      fetched(partition{HighWatermark: 5}),
		"less than its header":        fetched(partition{HighWatermark: 4, RecordBatches: make([]byte, 100)}),
	} {
		s := &session{ends: []int64{4}}
		s.rewind()
		expect.Error(t, s.advance(reply, acceptAll), want)
	}
}

func TestProduceReplyMustAcceptEveryBatch(t *testing.T) {
	reply := &kmsg.ProduceResponse{
		Topics: []kmsg.ProduceResponseTopic{{Partitions: []kmsg.ProduceResponseTopicPartition{
			{Partition: 0}, {Partition: 1, ErrorCode: kerr.KafkaStorageError.Code},
		}}},
	}
	expect.Error(t, allAccepted(reply, 2), "partition 1: KAFKA_STORAGE_ERROR")
	expect.Error(t, allAccepted(reply, 3), "exactly the 3 batches")
}
