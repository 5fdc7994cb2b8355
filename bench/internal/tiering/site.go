package tiering

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/rig"
)

const (
	localRetention = "local.retention.ms"
	// emptyFetches is how many fetches in a row may find their records still on the way from the bucket.
	emptyFetches = 60
)

var (
	narrow = load.Shape{Partitions: 12, PerRequest: 6, PerBatch: 64, RecordBytes: 1024, Connections: 2, InFlight: 5}
	wide   = load.Shape{PerRequest: 500, PerBatch: 1, RecordBytes: 1024, Connections: 2, InFlight: 5}
)

// site is fresh brokers with one topic and its producer.
type site struct {
	*rig.Target
	shape    load.Shape
	topic    *rig.Topic
	producer *load.Producer
}

// visit lends a site, which has three nodes if the shape has a connection for each, and then removes it.
func (b *bench) visit(ctx context.Context, m rig.Mode, shape load.Shape, use func(*site) error) error {
	defer b.session.Clear()
	targets, err := b.session.Deploy(ctx, []rig.Mode{m}, shape.Connections == rig.ClusterSize)
	if err != nil {
		return err
	}
	s := &site{Target: targets[0], shape: shape}
	s.topic, err = s.CreateTopic(ctx, shape)
	if err != nil {
		return s.Blame(err)
	}
	s.producer, err = load.NewProducer(ctx, s.Endpoint(), s.topic.Topic, shape)
	if err != nil {
		return s.Blame(err)
	}
	defer s.producer.Close()
	return s.Blame(use(s))
}

// fill writes until the topic has that many MiB.
func (s *site) fill(ctx context.Context, mib int) error {
	volume := int64(mib) << 20
	_, err := s.producer.Fill(ctx, volume, rig.AdminTimeout)
	if err == nil && s.producer.Written() < volume {
		return fmt.Errorf("%d MiB were not written within %v", mib, rig.AdminTimeout)
	}
	return err
}

// lookUp is one of the tiered kinds of ListOffsets.
type lookUp struct {
	list func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)
	plus int64 // makes an answer a count of records
}

var (
	uploaded  = lookUp{(*kadm.Client).ListLatestRemoteOffsets, 1}
	offloaded = lookUp{(*kadm.Client).ListLocalLogStartOffsets, 0}
)

// share returns how much of what was written has been uploaded, or offloaded.
func (s *site) share(ctx context.Context, l lookUp) (share float64, err error) {
	err = rig.WithAdmin(s.Addr(), func(admin *kadm.Client) error {
		listed, err := l.list(admin, ctx, s.topic.Name)
		var records int64
		listed.Each(func(o kadm.ListedOffset) { records += o.Offset + l.plus })
		share = float64(records*int64(s.shape.RecordBytes)) / float64(s.producer.Written())
		return errors.Join(err, listed.Error())
	})
	return share, err
}

// awaitAll returns once that share is whole.
func (s *site) awaitAll(ctx context.Context, l lookUp) error {
	pause := min(5*rig.PollInterval*time.Duration(1+s.shape.Partitions/10_000), uploadInterval)
	return rig.Eventually(ctx, pause, func(ctx context.Context) error {
		share, err := s.share(ctx, l)
		if err == nil && share != 1 {
			return fmt.Errorf("only %.1f %% of the records have gone to the bucket", 100*share)
		}
		return err
	})
}

// consume lends a consumer of all that was written.
func (s *site) consume(ctx context.Context, use func(*load.Consumer) error) error {
	consumer, err := load.NewConsumer(ctx, s.Endpoint(), s.topic.Topic, s.producer, s.shape.Connections)
	if err != nil {
		return err
	}
	defer consumer.Close()
	consumer.AllowEmpty(emptyFetches)
	return use(consumer)
}

func (s *site) verify(ctx context.Context) error {
	return s.consume(ctx, func(c *load.Consumer) error { return c.Verify(ctx) })
}
