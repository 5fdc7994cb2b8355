package scaling

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/rig"
)

const (
	recordBytes          = 1024
	recordsPerConnection = 20
	// joiners is how many clients share the groups.
	joiners = 8
	// session keeps every member in its group to the end.
	session = 15 * time.Minute
)

// axis is one way for work to grow.
type axis struct {
	name, label string
	size        int // the small one
	work        func(t *trial, ctx context.Context, size int) error
}

func (a axis) String() string { return a.name }

var axes = []axis{
	{"partitions", "partitions", 1000, (*trial).partitions},
	{"connections", "connections", 500, (*trial).connections},
	{"groups", "groups", 500, (*trial).groups},
	{"log", "MiB of log", 200, (*trial).log},
}

func (t *trial) partitions(ctx context.Context, size int) error {
	fleet, err := rig.NewFleet(t.Addr(), 1, size)
	if err != nil {
		return err
	}
	defer fleet.Close()
	for _, step := range []func(context.Context) error{fleet.Create, fleet.Write, fleet.Read} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) connections(ctx context.Context, size int) error {
	shape := load.Shape{
		Partitions: 50, PerRequest: 1, PerBatch: 1, RecordBytes: recordBytes, Connections: size, InFlight: 1,
	}
	return t.writeAndRead(ctx, shape, int64(size)*recordsPerConnection*recordBytes, func() error { return nil })
}

func (t *trial) log(ctx context.Context, mebibytes int) error {
	shape := load.Shape{
		Partitions: 12, PerRequest: 6, PerBatch: 64, RecordBytes: recordBytes, Connections: 2, InFlight: 5,
	}
	return t.writeAndRead(ctx, shape, int64(mebibytes)<<20, func() error {
		return errors.Join(t.account(), t.Node().Restart(ctx))
	})
}

func (t *trial) writeAndRead(ctx context.Context, shape load.Shape, volume int64, between func() error) error {
	topic, err := t.CreateTopic(ctx, shape)
	if err != nil {
		return err
	}
	producer, err := load.NewProducer(ctx, t.Endpoint(), topic.Topic, shape)
	if err != nil {
		return err
	}
	defer producer.Close()
	if err := producer.Touch(ctx); err != nil { // on every connection
		return err
	}
	if _, err := producer.Fill(ctx, volume, workTimeout); err != nil {
		return err
	}
	if err := between(); err != nil {
		return err
	}
	consumer, err := load.NewConsumer(ctx, t.Endpoint(), topic.Topic, producer, 1)
	if err != nil {
		return err
	}
	defer consumer.Close()
	return consumer.Verify(ctx)
}

func (t *trial) groups(ctx context.Context, size int) error {
	topic, err := t.CreateTopic(ctx, load.Shape{Partitions: 1})
	if err != nil {
		return err
	}
	all, ctx := errgroup.WithContext(ctx)
	for first := range joiners {
		all.Go(func() error {
			client, err := kgo.NewClient(kgo.SeedBrokers(t.Addr()), kgo.MetadataMinAge(rig.PollInterval))
			if err != nil {
				return err
			}
			defer client.Close()
			for n := first; n < size; n += joiners {
				m := member{client: client, group: fmt.Sprint("group-", n)}
				if err := errors.Join(m.join(ctx, topic.Name), m.commit(ctx, topic, int64(n))); err != nil {
					return fmt.Errorf("%s: %w", m.group, err)
				}
			}
			return nil
		})
	}
	return all.Wait()
}

// member speaks the group protocol itself, since thousands of real consumers would outweigh the broker.
type member struct {
	client     *kgo.Client
	group, id  string
	generation int32
}

func (m *member) join(ctx context.Context, topic string) error {
	req := kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, ProtocolType: "consumer", SessionTimeoutMillis: int32(session.Milliseconds()),
		RebalanceTimeoutMillis: 60_000,
		Protocols: []kmsg.JoinGroupRequestProtocol{
			{Name: "range", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: []string{topic}}).AppendTo(nil)},
		},
	}
	joined, err := req.RequestWith(ctx, m.client)
	if err != nil {
		return err
	}
	m.id, m.generation = joined.MemberID, joined.Generation
	if joined.ErrorCode == kerr.MemberIDRequired.Code && req.MemberID == "" {
		return m.join(ctx, topic)
	}
	assignment := kmsg.ConsumerMemberAssignment{
		Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic, Partitions: []int32{0}}},
	}
	synced, err := (&kmsg.SyncGroupRequest{
		Group: m.group, MemberID: m.id, Generation: m.generation, ProtocolType: joined.ProtocolType,
		Protocol: joined.Protocol,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{
			{MemberID: m.id, MemberAssignment: assignment.AppendTo(nil)},
		},
	}).RequestWith(ctx, m.client)
	if err != nil {
		return err
	}
	return errors.Join(kerr.ErrorForCode(joined.ErrorCode), kerr.ErrorForCode(synced.ErrorCode))
}

func (m *member) commit(ctx context.Context, topic *rig.Topic, offset int64) error {
	_, err := (&kmsg.OffsetCommitRequest{
		Group: m.group, MemberID: m.id, Generation: m.generation,
		Topics: []kmsg.OffsetCommitRequestTopic{
			{
				Topic: topic.Name, TopicID: topic.ID,
				Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
			},
		},
	}).RequestWith(ctx, m.client)
	if err != nil {
		return err
	}
	commits, err := kadm.NewClient(m.client).FetchOffsets(ctx, m.group)
	if got, found := commits.Lookup(topic.Name, 0); err == nil && (!found || got.At != offset) {
		return fmt.Errorf("committed offset %d, and read back %v", offset, commits.Sorted())
	}
	return err
}
