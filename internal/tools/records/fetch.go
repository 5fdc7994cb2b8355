package records

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
)

// Isolation says what becomes of the records of transactions.
type Isolation int

// The levels of isolation.
const (
	Uncommitted Isolation = iota // all records below the high watermark
	Committed                    // those below the last stable offset, but for aborted ones
	Marked                       // all those below the last stable offset, the aborted ones marked
)

func (i Isolation) level() int8 {
	if i == Uncommitted {
		return 0
	}
	return 1
}

// Log is a partition, and where to read it.
type Log struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
	Leader    int32
}

// Fetch asks a partition's leader, and waits only for records that are in its bucket. The first batch comes whole,
// whatever its size.
func Fetch(
	ctx context.Context, client *kgo.Client, log Log, isolation Isolation, from kafka.Offset, maxBytes int,
) (*Piece, error) {
	var piece *Piece
	fetch := func() (empty bool, err error) {
		piece = &Piece{Log: log, From: from, isolation: isolation}
		fetchAll(ctx, client, []*Piece{piece}, maxBytes, 0)
		return piece.Bytes() == 0 && from < piece.visible(), piece.err
	}
	empty, err := fetch()
	if empty && err == nil {
		err = AwaitBucket(ctx, client, log, from, fetch)
	}
	if err != nil {
		return nil, err
	}
	return piece, nil
}

// fetchAll fills pieces of one leader and one isolation, each with batches or an error. The first that has batches
// gets at least one, and the others what is left of maxBytes.
func fetchAll(ctx context.Context, client *kgo.Client, pieces []*Piece, maxBytes int, wait time.Duration) {
	request := fetchRequest(pieces, maxBytes)
	request.MinBytes, request.MaxWaitMillis = 1, int32(wait.Milliseconds())
	reply, err := request.RequestWith(ctx, client.Broker(int(pieces[0].Leader)))
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	// A reply names a topic by its id or by its name, depending on its version.
	asked := make(map[Log]*Piece, 2*len(pieces))
	for _, p := range pieces {
		p.err = cmp.Or(err, error(kerr.ThrottlingQuotaExceeded)) // over a quota, a reply has no topics
		asked[Log{Topic: p.Topic, Partition: p.Partition}] = p
		asked[Log{TopicID: p.TopicID, Partition: p.Partition}] = p
	}
	if err != nil {
		return
	}
	for _, topic := range reply.Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			if p := asked[Log{Topic: topic.Topic, TopicID: topic.TopicID, Partition: answer.Partition}]; p != nil {
				p.fill(answer)
			}
		}
	}
}

func fetchRequest(pieces []*Piece, maxBytes int) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MaxBytes = pieces[0].isolation.level(), int32(maxBytes)
	for i, p := range pieces {
		if i == 0 || p.Topic != pieces[i-1].Topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: p.Topic, TopicID: p.TopicID})
		}
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition = p.Partition
		wanted.FetchOffset = int64(p.From)
		wanted.PartitionMaxBytes = int32(maxBytes)
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, wanted)
	}
	return request
}
