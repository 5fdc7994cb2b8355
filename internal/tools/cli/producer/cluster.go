package producer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

// layout is a topic's partitions, of which it has at least one.
type layout struct {
	leaders  []int32 // by partition
	writable []int32 // those with a leader, or all if none has one
}

func layoutOf(topic kadm.TopicDetail) (found layout, err error) {
	if topic.Err != nil || len(topic.Partitions) == 0 {
		return found, cmp.Or(topic.Err, error(kerr.UnknownTopicOrPartition))
	}
	var all []int32
	for partition := range int32(len(topic.Partitions)) {
		leader := int32(noLeader)
		if detail, listed := topic.Partitions[partition]; listed && detail.Leader >= 0 {
			leader, found.writable = detail.Leader, append(found.writable, partition)
		}
		found.leaders, all = append(found.leaders, leader), append(all, partition)
	}
	if len(found.writable) == 0 {
		found.writable = all
	}
	return found, nil
}

// brokers is a real cluster. The client library keeps the connections.
type brokers struct {
	client *kgo.Client
	topic  string
	id     [16]byte
	acks   int16
}

func (b brokers) layout(ctx context.Context) (layout, error) {
	found, err := kadm.NewClient(b.client).Metadata(ctx, b.topic)
	if err != nil {
		return layout{}, err
	}
	return layoutOf(found.Topics[b.topic])
}

func (b brokers) newProducerID(ctx context.Context) (kafka.ProducerID, error) {
	reply, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, b.client)
	if err != nil {
		return kafka.NoProducer, err
	}
	return kafka.ProducerID(reply.ProducerID), kerr.ErrorForCode(reply.ErrorCode)
}

func (b brokers) produce(ctx context.Context, leader int32, batches map[int32][]byte) (map[int32]error, error) {
	sent := kmsg.ProduceRequestTopic{Topic: b.topic, TopicID: b.id}
	size := 0
	for partition, data := range batches {
		size += len(data) + partitionFramingBytes
		sent.Partitions = append(sent.Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: partition, Records: data})
	}
	request := kmsg.NewPtrProduceRequest()
	request.Topics = []kmsg.ProduceRequestTopic{sent}
	request.TimeoutMillis = int32(b.client.OptValue(kgo.ProduceRequestTimeout).(time.Duration).Milliseconds())
	request.Acks = b.acks
	var framed kmsg.Request = sizedRequest{request, size + requestFramingBytes}
	if b.acks == 0 {
		framed = request // by its type the library knows that no reply will come
	}
	reply, err := b.client.Broker(int(leader)).Request(ctx, framed)
	if err != nil {
		return nil, err
	}
	answers := make(map[int32]error, len(batches))
	if b.acks == 0 {
		for partition := range batches {
			answers[partition] = nil
		}
	}
	for _, topic := range reply.(*kmsg.ProduceResponse).Topics {
		for _, answer := range topic.Partitions {
			answers[answer.Partition] = refusal(answer)
		}
	}
	return answers, nil
}

// The most that a request adds around each batch, and around them all.
const partitionFramingBytes, requestFramingBytes = 10, 300

// sizedRequest takes its memory at once. Growing by steps would touch several times as much.
type sizedRequest struct {
	*kmsg.ProduceRequest
	bytes int
}

func (r sizedRequest) AppendTo(frame []byte) []byte {
	return r.ProduceRequest.AppendTo(slices.Grow(frame, r.bytes))
}

func refusal(answer kmsg.ProduceResponseTopicPartition) error {
	if answer.ErrorCode == kerr.InvalidTimestamp.Code {
		return admin.Refusal(kerr.InvalidTimestamp, "a timestamp is further from the present than the topic allows; "+
			"raise its message.timestamp.before.max.ms or message.timestamp.after.max.ms with `partita topic config`")
	}
	return kerr.ErrorForCode(answer.ErrorCode)
}
