package api

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxProduceEntries bounds the topics and partitions of one Produce together.
const maxProduceEntries = 200_000

// decodeProduce is kmsg's decoder with limits: a Produce may be large, and kmsg
// can turn forged counts and unknown tags into thirty times the frame's size.
// The records point into the frame.
func (r *request) decodeProduce(req *kmsg.ProduceRequest) error {
	in := &r.in
	req.Version = r.version
	if r.flexible {
		req.TransactionID = in.CompactNullableString()
	} else {
		req.TransactionID = in.NullableString()
	}
	req.Acks = in.Int16()
	req.TimeoutMillis = in.Int32()

	entries := 0
	count := func() int {
		n := max(r.arrayLength(), 0)
		entries += n
		if entries > maxProduceEntries {
			return 0
		}
		return n
	}
	req.Topics = make([]kmsg.ProduceRequestTopic, count())
	for i := range req.Topics {
		topic := &req.Topics[i]
		switch {
		case r.version >= firstProduceByID:
			topic.TopicID = in.Uuid()
		case r.flexible:
			topic.Topic = in.CompactString()
		default:
			topic.Topic = in.String()
		}
		if len(topic.Topic) > math.MaxInt16 {
			return r.malformed(errLongString)
		}
		topic.Partitions = make([]kmsg.ProduceRequestTopicPartition, count())
		if entries > maxProduceEntries {
			break
		}
		for j := range topic.Partitions {
			topic.Partitions[j] = kmsg.ProduceRequestTopicPartition{Partition: in.Int32(), Records: r.nullableBytes()}
			r.skipTags()
		}
		r.skipTags()
	}
	if entries > maxProduceEntries {
		return r.malformed(fmt.Errorf("it names more than %d topics and partitions", maxProduceEntries))
	}
	r.skipTags()
	return r.malformed(in.Complete())
}

func (r *request) arrayLength() int {
	if r.flexible {
		return int(r.in.CompactArrayLen())
	}
	return int(r.in.ArrayLen())
}

func (r *request) nullableBytes() []byte {
	if r.flexible {
		return r.in.CompactNullableBytes()
	}
	return r.in.NullableBytes()
}
