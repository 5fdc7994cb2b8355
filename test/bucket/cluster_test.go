package bucket

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

// brisk makes uploads, offloads and deletions take moments.
var brisk = harness.Settings{
	"remote.storage.upload.interval.ms":         "200",
	"remote.storage.garbage.delay.ms":           "1000",
	"remote.storage.deleted.topic.retention.ms": "0",
	"log.erase.max.ms":                          "2000",
	"log.retention.check.interval.ms":           "200",
	"group.initial.rebalance.delay.ms":          "0",
	"offsets.topic.num.partitions":              "1",
	"transaction.state.log.num.partitions":      "1",
	"growth.watch.ms":                           "1000",
	"growth.quiet.ms":                           "300",
	"auto.leader.rebalance.enable":              "false",
}

var tieredTopic = harness.Settings{"remote.storage.enable": "true", "local.retention.ms": "1"}

// site is what brokers need to run on the server.
type site struct {
	server *broker.S3
	binary string
}

func (s site) options(t *testing.T, prefix string, more ...harness.Settings) broker.Options {
	settings := s.server.Settings(prefix)
	for _, some := range more {
		maps.Copy(settings, some)
	}
	return broker.Options{Dir: t.TempDir(), Settings: settings}
}

func (s site) open(prefix string) object.Store {
	url := s.server.Settings(prefix)["remote.storage.url"]
	return testutil.Get(object.Open(config.Remote{URL: url, Endpoint: s.server.Endpoint}))
}

// tiered is three nodes with a bucket.
type tiered struct {
	*broker.Cluster
	objects object.Store
	admin   *kadm.Client
}

func (s site) startTiered(t *testing.T, prefix string) *tiered {
	options := broker.ClusterOptions{Options: s.options(t, prefix, brisk, harness.BriskShareGroups), Nodes: 3}
	c := &tiered{Cluster: testutil.Get(broker.StartPartitaCluster(t.Context(), s.binary, options))}
	t.Cleanup(func() {
		defer c.Close()
		if err := c.Stop(); err != nil || t.Failed() {
			t.Error(err, c.LogTails())
		}
	})
	c.objects, c.admin = s.open(prefix), kadm.NewClient(c.client(t))
	return c
}

func (c *tiered) bootstrap() string { return strings.Join(c.Addrs(), ",") }

func (c *tiered) client(t *testing.T, options ...kgo.Opt) *kgo.Client {
	return harness.Client(t, c.Nodes[0].Addr, append(options, kgo.SeedBrokers(c.Addrs()...),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
}

// awaitOffloaded returns once the leaders have let go of all that a topic has.
func awaitOffloaded(t *testing.T, admin *kadm.Client, topic string) {
	t.Helper()
	testutil.Eventually(t, func() error {
		ends, endsErr := admin.ListEndOffsets(t.Context(), topic)
		starts, err := admin.ListLocalLogStartOffsets(t.Context(), topic)
		err = errors.Join(err, endsErr, ends.Error(), starts.Error())
		for number, end := range ends[topic] {
			if start := starts[topic][number].Offset; err == nil && start != end.Offset {
				err = fmt.Errorf("%s-%d has the offsets from %d to %d on its disk", topic, number, start, end.Offset)
			}
		}
		return err
	})
}

// poll returns at least that many records.
func poll(t *testing.T, client *kgo.Client, count int) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testutil.Patience)
	defer cancel()
	for len(records) < count {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d of %d records: %v", len(records), count, err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

func valuesOf(records []*kgo.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}
