package api

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/server/network"
)

// framed returns a request whose header has been read.
func framed(t *testing.T, like kmsg.Request, frame []byte) *request {
	t.Helper()
	r, c := &request{}, &caller{}
	r.begin(&network.Frame{Bytes: frame})
	if err := r.readHeader(c, like.IsFlexible()); err != nil || c.ClientID != "me" || r.correlation != 7 {
		t.Fatalf("the header gave client %q and correlation id %d: %v", c.ClientID, r.correlation, err)
	}
	return r
}

func frameOf(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("me")).AppendRequest(nil, req, 7)[4:]
}

// stretched lengthens the compact string "@" in a request, because kmsg encodes no string that is too long.
func stretched(req kmsg.Request, length int) []byte {
	long := kbin.AppendCompactBytes(nil, bytes.Repeat([]byte("n"), length))
	return bytes.Replace(frameOf(req), []byte("\x02@"), long, 1)
}

func sampleProduce(version int16) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{
		Version: version, TransactionID: new("txn"), Acks: -1, TimeoutMillis: 1234, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "a", TopicID: [16]byte{1}, Partitions: []kmsg.ProduceRequestTopicPartition{
				{Partition: 3, Records: bytes.Repeat([]byte("r"), 200)}, {Partition: -1}, {Records: []byte{}},
			}},
			{},
			{
				Topic: "b", TopicID: [16]byte{2},
				Partitions: []kmsg.ProduceRequestTopicPartition{{Records: []byte("last")}},
			},
		},
	}
}

func TestProduceIsDecodedAsKmsgWould(t *testing.T) {
	for version := int16(3); version <= 13; version++ {
		tagged := sampleProduce(version)
		for _, tags := range []*kmsg.Tags{
			&tagged.UnknownTags, &tagged.Topics[0].UnknownTags, &tagged.Topics[0].Partitions[0].UnknownTags,
		} {
			tags.Set(90, []byte("unknown"))
		}
		for sent, want := range map[*kmsg.ProduceRequest]*kmsg.ProduceRequest{
			tagged: sampleProduce(version), {Version: version}: {Version: version},
		} {
			var got kmsg.ProduceRequest
			frame := frameOf(sent)
			if err := framed(t, sent, frame).decodeProduce(&got); err != nil ||
				!bytes.Equal(got.AppendTo(nil), want.AppendTo(nil)) {
				t.Errorf("v%d: got %+v and %v, want %+v", version, got, err, want)
			}
			for cut := len(frame) - len(sent.AppendTo(nil)); cut < len(frame); cut++ {
				if framed(t, sent, frame[:cut]).decodeProduce(&got) == nil {
					t.Errorf("v%d: %d of %d bytes passed for a request", version, cut, len(frame))
				}
			}
		}
	}
}

func TestProduceHasLimits(t *testing.T) {
	partitions := make([]kmsg.ProduceRequestTopicPartition, maxProduceEntries)
	for _, c := range []struct {
		topics []kmsg.ProduceRequestTopic
		want   string
	}{
		{[]kmsg.ProduceRequestTopic{{Partitions: partitions[1:]}}, ""},
		{[]kmsg.ProduceRequestTopic{{Partitions: partitions}}, "more than 200000 topics and partitions"},
		{make([]kmsg.ProduceRequestTopic, maxProduceEntries+1), "more than 200000 topics and partitions"},
		{[]kmsg.ProduceRequestTopic{{Topic: "@"}}, errLongString.Error()},
	} {
		sent := &kmsg.ProduceRequest{Version: 9, Topics: c.topics}
		err := framed(t, sent, stretched(sent, math.MaxInt16+1)).decodeProduce(&kmsg.ProduceRequest{})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestStringThatFitsNoOlderReplyIsRefused(t *testing.T) {
	for length, fits := range map[int]bool{math.MaxInt16: true, math.MaxInt16 + 1: false} {
		sent := &kmsg.JoinGroupRequest{
			Version: 9, Protocols: []kmsg.JoinGroupRequestProtocol{{Metadata: make([]byte, 1<<16)}, {Name: "@"}},
		}
		if err := framed(t, sent, stretched(sent, length)).decode(&kmsg.JoinGroupRequest{}); (err == nil) != fits {
			t.Errorf("a string of %d bytes gave %v", length, err)
		}
	}
}

func TestProduceReplyBlamesOnlySoManyRecords(t *testing.T) {
	reply, blamed := &produceReply{server: &Server{}}, 0
	for range 20 {
		var result kmsg.ProduceResponseTopicPartition
		reply.refuse(&result, &batch.RecordErrors{Code: kerr.InvalidRecord, Records: make([]batch.RecordError, 99)})
		blamed += len(result.ErrorRecords)
	}
	if blamed != maxErrorRecords || reply.Size() < blamed*entryBytes {
		t.Errorf("the reply blames %d records and has size %d", blamed, reply.Size())
	}
}
