package partitatest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const pollInterval = 10 * time.Millisecond

// withClient runs a job with a client of the running nodes.
func (c *Cluster) withClient(job func(ctx context.Context, client *kgo.Client, running []int32) error) error {
	var running []int32
	var addrs []string
	for _, m := range c.members {
		if m.serving() {
			running, addrs = append(running, m.id), append(addrs, m.ownAddr())
		}
	}
	if len(running) == 0 {
		return errors.New("no node is running")
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addrs...), kgo.ClientID("partitatest"), kgo.DisableClientMetrics())
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return job(ctx, client, running)
}

func (c *Cluster) createTopics(topics []topic) error {
	return c.withClient(func(ctx context.Context, client *kgo.Client, _ []int32) error {
		admin := kadm.NewClient(client)
		admin.SetTimeoutMillis(int32(patience.Milliseconds()))
		for _, t := range topics {
			settings := map[string]*string{}
			for _, setting := range t.settings {
				name, value := split(setting)
				settings[name] = &value
			}
			if reply, err := admin.CreateTopic(ctx, t.partitions, -1, settings, t.name); reply.ErrMessage != "" &&
				err != nil {
				return fmt.Errorf("topic %q: %s", t.name, reply.ErrMessage)
			} else if err != nil {
				return fmt.Errorf("topic %q: %w", t.name, err)
			}
		}
		return nil
	})
}

// AwaitSync returns once the cluster has recovered as far as it can: in every
// partition with a replica on a running node, one of those leads, and exactly those
// are in sync. Call it between two failures, if the second is not meant to be fatal.
func (c *Cluster) AwaitSync() {
	c.t.Helper()
	c.check(c.withClient(func(ctx context.Context, client *kgo.Client, running []int32) error {
		for {
			err := checkSync(ctx, client, running)
			if err == nil {
				return nil
			}
			if deadline, _ := ctx.Deadline(); time.Until(deadline) < time.Second {
				return fmt.Errorf("the cluster is not in sync after %v: %w", patience, err)
			}
			time.Sleep(pollInterval)
		}
	}))
}

func checkSync(ctx context.Context, client *kgo.Client, running []int32) error {
	// A seed is sure to be running, which a broker that the client has heard of is not.
	reply, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	for _, broker := range reply.Brokers {
		if !slices.Contains(running, broker.NodeID) {
			return fmt.Errorf("node %d still counts as running", broker.NodeID)
		}
	}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			live := slices.DeleteFunc(slices.Sorted(slices.Values(p.Replicas)), func(id int32) bool {
				return !slices.Contains(running, id)
			})
			if len(live) > 0 &&
				(!slices.Contains(live, p.Leader) || !slices.Equal(live, slices.Sorted(slices.Values(p.ISR)))) {
				return fmt.Errorf("partition %d of topic %q has leader %d and in-sync replicas %v, of the running %v",
					p.Partition, *t.Topic, p.Leader, p.ISR, live)
			}
		}
	}
	return nil
}
