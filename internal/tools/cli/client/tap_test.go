package client

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func produceReply(version int16, codes ...*kerr.Error) *kmsg.ProduceResponse {
	reply := &kmsg.ProduceResponse{Version: version, Topics: []kmsg.ProduceResponseTopic{{Topic: "t"}}}
	for i, code := range codes {
		result := kmsg.NewProduceResponseTopicPartition()
		result.Partition = int32(i)
		if code != nil {
			result.ErrorCode = code.Code
		}
		reply.Topics[0].Partitions = append(reply.Topics[0].Partitions, result)
	}
	return reply
}

func TestTapFindsRepliesHoweverTheyAreCut(t *testing.T) {
	var sent, received []byte
	exchange := func(correlation int32, request kmsg.Request, reply kmsg.Response) {
		sent = append(sent, kmsg.NewRequestFormatter().AppendRequest(nil, request, correlation)...)
		head := kbin.AppendInt32(nil, correlation)
		if reply.IsFlexible() {
			head = append(head, 0)
		}
		received = kbin.AppendBytes(received, reply.AppendTo(head))
	}
	exchange(1, &kmsg.ProduceRequest{Version: 7}, produceReply(7, kerr.NotEnoughReplicas))
	exchange(2, &kmsg.MetadataRequest{Version: 9}, &kmsg.MetadataResponse{Version: 9})
	received = kbin.AppendBytes(kbin.AppendBytes(received, nil), []byte("ok")) // as the oldest SASL sends
	exchange(3, &kmsg.ProduceRequest{Version: 13}, produceReply(13, kerr.KafkaStorageError))

	for size := 1; size <= len(received); size++ {
		var codes []int16
		tap := newTap(nil, func(r *kmsg.ProduceResponse) { codes = append(codes, r.Topics[0].Partitions[0].ErrorCode) })
		for piece := range slices.Chunk(sent, size) {
			tap.sent.feed(piece)
		}
		for piece := range slices.Chunk(received, size) {
			tap.received.feed(piece)
		}
		if !slices.Equal(codes, []int16{kerr.NotEnoughReplicas.Code, kerr.KafkaStorageError.Code}) {
			t.Fatalf("in pieces of %d bytes it saw the codes %v", size, codes)
		}
	}
}

func TestOnlyARefusalThatStillStandsIsBlamed(t *testing.T) {
	var r refusals
	expect := func(when string, want *kerr.Error, failedBrokers ...string) {
		t.Helper()
		got, found := r.first(failedBrokers)
		if found != (want != nil) || found && !errors.Is(got.err, want) {
			t.Errorf("%s: got %v, want %v", when, got.err, want)
		}
	}
	r.note("a:1", produceReply(9, nil, kerr.KafkaStorageError))
	r.note("a:1", produceReply(9, nil, kerr.OutOfOrderSequenceNumber))
	expect("after the batch behind it was refused too", kerr.KafkaStorageError, "b:1")
	expect("once its broker is gone", nil, "a:1")
	r.note("a:1", produceReply(9, nil, kerr.NotLeaderForPartition))
	expect("while every broker answers", kerr.NotLeaderForPartition)
	expect("when the new leader may be the one that is gone", nil, "b:1")
	r.note("b:1", produceReply(9, nil, nil))
	expect("after a success", nil)
}
