package controller

import (
	"cmp"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// The messages between controllers. Each is an envelope, and a reader ignores
// what follows the fields that it knows, so a later release may add some.
const (
	kindHeartbeat       envelope.Kind = 1
	kindLogEndsRequest  envelope.Kind = 2
	kindLogEndsResponse envelope.Kind = 3

	firstVersion envelope.Version = 0
)

func (h heartbeat) encode() []byte {
	body := kbin.AppendInt64(nil, int64(h.epoch))
	body = kbin.AppendInt64(body, int64(h.applied))
	body = kbin.AppendBool(kbin.AppendBool(body, h.leased), h.full)
	return envelope.Seal(kindHeartbeat, firstVersion, kbin.AppendInt64(body, h.stalled.Milliseconds()))
}

func decodeHeartbeat(message []byte) (heartbeat, error) {
	body, err := envelope.OpenAs(kindHeartbeat, firstVersion, message)
	r := kbin.Reader{Src: body}
	h := heartbeat{
		epoch: metadata.Index(r.Int64()), applied: metadata.Index(r.Int64()), leased: r.Bool(), full: r.Bool(),
	}
	h.stalled = time.Duration(min(max(r.Int64(), 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	return h, cmp.Or(err, r.Complete())
}

// logEndsRequest asks a broker, in one broker epoch, how far its replicas go once it has applied an index.
type logEndsRequest struct {
	epoch, index metadata.Index
	partitions   []partitionKey
}

func (q logEndsRequest) encode() []byte {
	body := kbin.AppendInt64(kbin.AppendInt64(nil, int64(q.epoch)), int64(q.index))
	body = kbin.AppendArrayLen(body, len(q.partitions))
	for _, key := range q.partitions {
		body = appendKey(body, key)
	}
	return envelope.Seal(kindLogEndsRequest, firstVersion, body)
}

func decodeLogEndsRequest(message []byte) (logEndsRequest, error) {
	body, err := envelope.OpenAs(kindLogEndsRequest, firstVersion, message)
	r := kbin.Reader{Src: body}
	q := logEndsRequest{epoch: metadata.Index(r.Int64()), index: metadata.Index(r.Int64())}
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		q.partitions = append(q.partitions, readKey(&r))
	}
	return q, cmp.Or(err, r.Complete())
}

// logEndsResponse lacks the replicas that could not be read.
type logEndsResponse map[partitionKey]logEnd

func (a logEndsResponse) encode() []byte {
	body := kbin.AppendArrayLen(nil, len(a))
	for key, log := range a {
		body = kbin.AppendInt64(kbin.AppendInt32(appendKey(body, key), int32(log.epoch)), int64(log.end))
	}
	return envelope.Seal(kindLogEndsResponse, firstVersion, body)
}

func decodeLogEndsResponse(message []byte) (logEndsResponse, error) {
	body, err := envelope.OpenAs(kindLogEndsResponse, firstVersion, message)
	r, a := kbin.Reader{Src: body}, logEndsResponse{}
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		key := readKey(&r)
		a[key] = logEnd{kafka.Epoch(r.Int32()), kafka.Offset(r.Int64())}
	}
	return a, cmp.Or(err, r.Complete())
}

func appendKey(dst []byte, key partitionKey) []byte {
	return kbin.AppendInt32(kbin.AppendUuid(dst, key.topic), int32(key.number))
}

func readKey(r *kbin.Reader) partitionKey { return partitionKey{r.Uuid(), kafka.Partition(r.Int32())} }
