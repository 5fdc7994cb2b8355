package load

import (
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const produceVersion = 13

// script is the cycle of requests that one connection sends, and how far it has come.
type script struct {
	frames       [][]byte
	route        []int
	batches      [][]batch       // of each frame, by position in its group
	acknowledged int             // requests
	latencies    []time.Duration // of the requests of the last run
}

func newScripts(topic Topic, shape Shape, now time.Time) []*script {
	random := rand.NewChaCha8([32]byte{})
	scripts := make([]*script, shape.Connections)
	for connection := range scripts {
		s := &script{route: shape.route(connection)}
		for range shape.variants(s.route) {
			for _, group := range s.route {
				batches := make([]batch, shape.PerRequest)
				for i := range batches {
					batches[i] = newBatch(random, shape, now)
				}
				s.batches = append(s.batches, batches)
				s.frames = append(s.frames, produceFrame(topic, group*shape.PerRequest, batches))
			}
		}
		scripts[connection] = s
	}
	return scripts
}

func produceFrame(topic Topic, firstPartition int, batches []batch) []byte {
	partitions := make([]kmsg.ProduceRequestTopicPartition, len(batches))
	for i, b := range batches {
		partitions[i] = kmsg.ProduceRequestTopicPartition{Partition: int32(firstPartition + i), Records: b}
	}
	return formatter.AppendRequest(nil, &kmsg.ProduceRequest{
		Version: produceVersion, Acks: -1, TimeoutMillis: int32(ioTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{TopicID: topic.ID, Partitions: partitions}},
	}, 0)
}
