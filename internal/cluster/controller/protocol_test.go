package controller

import (
	"maps"
	"reflect"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
)

// FuzzMessages reads any body as each kind. What is accepted must survive being sent again.
func FuzzMessages(f *testing.F) {
	key := partitionKey{kafka.TopicID{1}, 2}
	for _, message := range [][]byte{
		heartbeat{epoch: 1, applied: 2, leased: true, stalled: time.Second}.encode(),
		logEndsRequest{epoch: 1, index: 2, partitions: []partitionKey{key, {}}}.encode(),
		logEndsResponse{key: {3, 4}}.encode(),
	} {
		_, _, body, _ := envelope.Open(message)
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if h, err := decodeHeartbeat(envelope.Seal(kindHeartbeat, firstVersion, body)); err == nil {
			if again, err := decodeHeartbeat(h.encode()); err != nil || again != h {
				t.Errorf("%+v came back as %+v, %v", h, again, err)
			}
		}
		if q, err := decodeLogEndsRequest(envelope.Seal(kindLogEndsRequest, firstVersion, body)); err == nil {
			if again, err := decodeLogEndsRequest(q.encode()); err != nil || !reflect.DeepEqual(again, q) {
				t.Errorf("%+v came back as %+v, %v", q, again, err)
			}
		}
		if a, err := decodeLogEndsResponse(envelope.Seal(kindLogEndsResponse, firstVersion, body)); err == nil {
			if again, err := decodeLogEndsResponse(a.encode()); err != nil || !maps.Equal(again, a) {
				t.Errorf("%+v came back as %+v, %v", a, again, err)
			}
		}
	})
}
