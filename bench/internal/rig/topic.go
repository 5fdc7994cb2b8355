package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/load"
)

const (
	// AdminTimeout bounds a change to topics, and the wait for its effect.
	AdminTimeout = 5 * time.Minute
	// PollInterval is between two looks at something that is awaited.
	PollInterval = 50 * time.Millisecond
	// PartitionsAtOnce keeps a request below the 10,000 metadata records that Kafka allows it.
	PartitionsAtOnce = 9000
	// lingeringBytes is what Partita may keep of a deleted topic for a while: two journal files.
	lingeringBytes = 512 << 20
)

// Topic has a name that nobody else has.
type Topic struct {
	load.Topic
	Name       string
	target     *Target
	diskBefore []int64 // what each node held without the topic
}

func createTopic(ctx context.Context, to kmsg.Requestor, topic kmsg.CreateTopicsRequestTopic) (load.Topic, error) {
	req := kmsg.CreateTopicsRequest{
		TimeoutMillis: int32(AdminTimeout.Milliseconds()), Topics: []kmsg.CreateTopicsRequestTopic{topic},
	}
	resp, err := req.RequestWith(ctx, to)
	if err == nil {
		err = kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	}
	if err != nil {
		return load.Topic{}, fmt.Errorf("create topic %s: %w", topic.Topic, err)
	}
	return load.Topic{ID: resp.Topics[0].TopicID}, nil
}

// CreateTopic returns once every partition has a leader that answers. In a cluster, that is
// the node that the shape's writer of the partition connects to, and all replicas are in sync.
func (t *Target) CreateTopic(ctx context.Context, shape load.Shape) (topic *Topic, err error) {
	topic = &Topic{Name: "bench-" + rand.Text(), target: t}
	for _, node := range t.nodes {
		held, err := host.DiskBytes(node.DataDir)
		if err != nil {
			return topic, err
		}
		topic.diskBefore = append(topic.diskBefore, held)
	}
	spec := kmsg.CreateTopicsRequestTopic{
		Topic: topic.Name, NumPartitions: int32(min(shape.Partitions, PartitionsAtOnce)), ReplicationFactor: 1,
	}
	if len(t.nodes) > 1 {
		spec = PlacedTopic(topic.Name, shape.Partitions, func(partition int) int32 {
			return t.nodes[shape.Writer(partition)%len(t.nodes)].ID
		})
	}
	for name, value := range t.TopicSettings {
		spec.Configs = append(spec.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	err = withClient(t.Addr(), func(client *kgo.Client) (err error) {
		topic.Topic, err = createTopic(ctx, client, spec)
		if err != nil {
			return err
		}
		if len(t.nodes) == 1 {
			if err := AddTheRest(ctx, kadm.NewClient(client), topic.Name, shape.Partitions); err != nil {
				return err
			}
		}
		return topic.Await(ctx, shape.Partitions)
	})
	if err == nil && len(t.nodes) > 1 {
		err = t.Cluster().Settle(ctx, shape.Partitions)
	}
	return topic, err
}

// Await returns once that many partitions have a leader that answers.
func (t *Topic) Await(ctx context.Context, partitions int) error {
	pause := min(PollInterval*time.Duration(1+partitions/500), time.Second)
	return WithAdmin(t.target.Addr(), func(admin *kadm.Client) error {
		return Eventually(ctx, pause, func(ctx context.Context) error {
			ends, err := admin.ListEndOffsets(ctx, t.Name)
			if err == nil && len(ends[t.Name]) < partitions {
				err = fmt.Errorf("%d of %d partitions are listed", len(ends[t.Name]), partitions)
			}
			return errors.Join(err, ends.Error())
		})
	})
}

// AddTheRest follows the creation of a topic with at most PartitionsAtOnce of its partitions.
func AddTheRest(ctx context.Context, admin *kadm.Client, topic string, partitions int) error {
	for count := PartitionsAtOnce; count < partitions; count += PartitionsAtOnce {
		grown, err := admin.UpdatePartitions(ctx, min(count+PartitionsAtOnce, partitions), topic)
		if err := errors.Join(err, grown.Error()); err != nil {
			return fmt.Errorf("grow topic %s: %w", topic, err)
		}
	}
	return nil
}

func withClient(addr string, use func(*kgo.Client) error) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.MetadataMinAge(PollInterval))
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

// WithAdmin lends a client that waits long for slow changes.
func WithAdmin(addr string, use func(*kadm.Client) error) error {
	return withClient(addr, func(client *kgo.Client) error {
		admin := kadm.NewClient(client)
		admin.SetTimeoutMillis(int32(AdminTimeout.Milliseconds()))
		return use(admin)
	})
}

// Remove deletes the topic, even after an interrupt, and waits until its data has left the disk and the page cache.
func (t *Topic) Remove(ctx context.Context) error {
	deleting, cancel := context.WithTimeout(context.WithoutCancel(ctx), AdminTimeout)
	defer cancel()
	err := WithAdmin(t.target.Addr(), func(admin *kadm.Client) error {
		_, err := admin.DeleteTopic(deleting, t.Name)
		return err
	})
	if err != nil {
		return fmt.Errorf("delete topic %s: %w", t.Name, err)
	}
	for i, node := range t.target.nodes {
		err = errors.Join(err, Eventually(ctx, PollInterval, func(context.Context) error {
			return t.checkGone(node.DataDir, t.diskBefore[i])
		}))
	}
	return err
}

// checkGone goes by Kafka's folders, which are named after the topic, and by the size of Partita's shared files.
func (t *Topic) checkGone(dir string, before int64) error {
	if t.target.Kafka {
		return host.EachFile(dir, func(path string) error {
			if strings.HasPrefix(filepath.Base(filepath.Dir(path)), t.Name) {
				return fmt.Errorf("deleted topic %s still has %s", t.Name, path)
			}
			return nil
		})
	}
	held, err := host.DiskBytes(dir)
	if err == nil && held > before+lingeringBytes {
		return fmt.Errorf("%s holds %.0f MiB more than before deleted topic %s", dir, host.MiB(held-before), t.Name)
	}
	return err
}

// Eventually repeats try until it succeeds or AdminTimeout has passed.
func Eventually(ctx context.Context, pause time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, AdminTimeout)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if over := Sleep(ctx, pause); over != nil {
			return fmt.Errorf("%w: %w", over, err)
		}
	}
}

// Sleep ends early, with an error, if ctx does.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
