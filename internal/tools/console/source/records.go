package source

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/records"
)

// Pager reads a partition up to its last stable offset. The partition must have its Log.
func (s *Source) Pager(t *admin.Topic, p *admin.Partition, limits records.PageLimits) records.Pager {
	log := records.Log{Topic: t.Name, TopicID: t.ID, Partition: p.Number, Leader: p.Leader}
	return records.Pager{
		Start: p.Log.Start, End: max(p.Log.Stable, p.Log.Start), Limits: limits,
		Fetch: func(ctx context.Context, level records.Isolation, from kafka.Offset, most int) (*records.Piece, error) {
			return records.Fetch(ctx, s.client, log, level, from, most)
		},
	}
}

// OffsetAt returns the offset of a partition's first record at or after a time, or else the end of its Log.
func (s *Source) OffsetAt(ctx context.Context, t *admin.Topic, p *admin.Partition, at time.Time) (kafka.Offset, error) {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = p.Number, at.UnixMilli()
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{
		{Topic: t.Name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}},
	}
	reply, err := request.RequestWith(ctx, s.client.Broker(int(p.Leader)))
	if err != nil || len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return 0, cmp.Or(err, error(kerr.UnknownTopicOrPartition))
	}
	answer := reply.Topics[0].Partitions[0]
	if answer.Offset < 0 {
		return p.Log.End, kerr.ErrorForCode(answer.ErrorCode)
	}
	return kafka.Offset(answer.Offset), kerr.ErrorForCode(answer.ErrorCode)
}

// Search is records.Cluster.Search.
func (s *Source) Search(ctx context.Context, q records.Query, visit func(*records.Record)) (*records.Result, error) {
	return records.Cluster{
		Client: s.client, Patience: requestTimeout,
		Steps: func(ctx context.Context, topic string) ([]ext.Growth, error) {
			return admin.Steps(ctx, s.sendOwn, int32(s.relay.Node), topic)
		},
	}.Search(ctx, q, visit)
}
