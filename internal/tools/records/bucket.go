package records

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka"
)

// The pauses are the client's, since a fetch that waits in the broker holds up the others on its connection.
const firstLoadPause, lastLoadPause, loadPatience = 5 * time.Millisecond, 200 * time.Millisecond, time.Minute

// ErrLoading means that a leader has records in its bucket, and did not hand them out in time.
var ErrLoading = errors.New("the records there are in the bucket, and its leader has not handed them out yet")

// AwaitBucket follows a fetch that came back empty, as one does while a leader loads records from its bucket. If the
// offset is only there, it calls refetch until that has something. So without an error, a fetch that is still empty
// has met a gap, a gate or the end.
func AwaitBucket(
	ctx context.Context, client *kgo.Client, log Log, from kafka.Offset, refetch func() (empty bool, err error),
) error {
	local, err := localStart(ctx, client, log)
	if err != nil || from >= local {
		return err
	}
	began := time.Now()
	for pause := firstLoadPause; time.Since(began) < loadPatience; pause = min(2*pause, lastLoadPause) {
		if !clock.Sleep(ctx, pause) {
			break
		}
		empty, err := refetch()
		if err == nil && !empty || err != nil && ctx.Err() == nil {
			return err
		}
	}
	return ErrLoading
}

// localStart returns the first offset on a leader's own disk.
func localStart(ctx context.Context, client *kgo.Client, log Log) (kafka.Offset, error) {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = log.Partition, earliestLocal
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{
		{Topic: log.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}},
	}
	reply, err := request.RequestWith(ctx, client.Broker(int(log.Leader)))
	if err != nil || len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return 0, cmp.Or(err, error(kerr.UnknownTopicOrPartition))
	}
	answer := reply.Topics[0].Partitions[0]
	if answer.ErrorCode == kerr.UnsupportedVersion.Code { // it is older than tiering
		return 0, nil
	}
	return kafka.Offset(answer.Offset), kerr.ErrorForCode(answer.ErrorCode)
}
