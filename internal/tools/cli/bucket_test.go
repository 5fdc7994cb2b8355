package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/storage/object/objecttest"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/doctor"
	"github.com/partita-log/partita/internal/tools/records"
)

var bucketFixes = []fixCase{
	{doctor.BucketUploads, "a share is unmounted", ownNodes, func(c *clinic) {
		folder := filepath.Join(c.dir, "bucket")
		testutil.Must(c, os.Mkdir(folder, 0o700))
		c.start(1, "remote.storage.url=file://"+folder, "remote.storage.upload.interval.ms=100")
		orders := c.placed("orders", 1, 1)
		c.awaitStatus("it has every record up to", true)
		c.cured()
		testutil.Must(c, os.Rename(folder, folder+".away"))
		c.advises(c.find(), "Mend what the error names")
		c.awaitStatus("LAST-ERROR", false)
		testutil.Must(c, os.Rename(folder+".away", folder))
		c.cured()
		c.awaitStatus("it has every record up to", true)
		c.kept(orders, 1)
	}},
}

func (c *clinic) awaitStatus(text string, healthy bool) {
	c.Helper()
	testutil.Eventually(c, func() error {
		var status struct{ Healthy bool }
		testutil.Must(c, json.Unmarshal([]byte(c.partita("cluster status --json")), &status))
		if shown := c.partita("cluster status"); status.Healthy != healthy || !strings.Contains(shown, text) {
			return fmt.Errorf("healthy is %t, beside %s", status.Healthy, shown)
		}
		return nil
	})
}

const offloadedRecords = 30

// slowBucket is a node whose topic has records only in a bucket, from which it has read none.
type slowBucket struct {
	*clinic
	conn  *client.Conn
	topic string
}

func startSlowBucket(t *testing.T, latency time.Duration) slowBucket {
	t.Parallel()
	var flags []config.Assignment
	for _, setting := range []string{
		"log.dirs=" + t.TempDir(), "listeners=PLAINTEXT://127.0.0.1:0", "http.listener=off", "log.sync=false",
		"remote.storage.url=s3://bucket", "remote.storage.upload.interval.ms=50", "offsets.topic.num.partitions=1",
		"group.initial.rebalance.delay.ms=0",
	} {
		name, value, _ := strings.Cut(setting, "=")
		flags = append(flags, config.Assignment{Name: name, Value: value})
	}
	bucket := objecttest.New(1)
	running := testutil.Get(node.Start(t.Context(), node.Options{
		Settings: testutil.Get(config.Load(config.Sources{Flags: flags})), Logger: slog.New(slog.DiscardHandler),
		Machine: node.Machine{Bucket: bucket},
	}))
	t.Cleanup(func() { testutil.Must(t, running.Kill()) })
	s := slowBucket{clinic: &clinic{T: t, dir: t.TempDir()}}
	s.connect(running.Addr())
	s.topic = s.create("orders", 1, 1, "remote.storage.enable=true", "local.retention.ms=1")
	s.put(offloadedRecords)
	testutil.Until(t, "the records have left the disk", func() bool { return s.localStart() == offloadedRecords })
	bucket.SetFaults(objecttest.Faults{Latency: latency})
	s.conn = testutil.Get(client.Connect(t.Context(), client.Settings{Brokers: []string{s.addr}, Timeout: patience}))
	t.Cleanup(s.conn.Close)
	return s
}

func (s slowBucket) put(count int) {
	for i := range count {
		value := fmt.Appendf(nil, "%0100d", i)
		record := &kgo.Record{Topic: s.topic, Key: value, Value: value}
		testutil.Must(s, s.client.ProduceSync(s.Context(), record).FirstErr())
	}
}

func (s slowBucket) localStart() int64 {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Timestamp = -4
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{
		{Topic: s.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}},
	}
	return testutil.Get(request.RequestWith(s.Context(), s.client)).Topics[0].Partitions[0].Offset
}

func (s slowBucket) collect(sampleBytes int64) *admin.Partition {
	return testutil.Get(admin.Collect(s.Context(), admin.Options{
		NewClient: s.conn.NewClient, Own: s.conn.RequestOwn, Timeout: patience, SampleBytes: sampleBytes,
	})).Partition(s.topic, 0)
}

func TestSlowBucketIsNoGap(t *testing.T) {
	s := startSlowBucket(t, 300*time.Millisecond)
	topic := testutil.Get(s.conn.Topic(t.Context(), s.topic))
	testutil.Equal(t, testutil.Get(s.conn.SkipGaps(t.Context(), topic, 0, 0, offloadedRecords)), 0)
}

func TestSlowBucketIsPaged(t *testing.T) {
	s := startSlowBucket(t, 300*time.Millisecond)
	topic := testutil.Get(s.conn.Topic(t.Context(), s.topic))
	log := records.Log{Topic: s.topic, TopicID: topic.ID, Leader: topic.Partitions[0].Leader}
	pager := records.Pager{
		End: offloadedRecords, Limits: records.PageLimits{
			Records: 100, HeldBytes: 1 << 20, FetchBytes: 1 << 20, Fetches: 100, FetchedBytes: 1 << 20, Time: patience,
		},
		Fetch: func(ctx context.Context, level records.Isolation, from kafka.Offset, most int) (*records.Piece, error) {
			return records.Fetch(ctx, s.client, log, level, from, most)
		},
	}
	testutil.Equal(t, len(testutil.Get(pager.Before(t.Context(), offloadedRecords)).Records), offloadedRecords)
}

func TestSlowBucketIsSampled(t *testing.T) {
	p := startSlowBucket(t, 300*time.Millisecond).collect(1 << 20)
	testutil.Equal(t, p.Sample.Whole, true)
	testutil.Equal(t, p.Log.OnlyInBucket(), true)
}

func TestRecordsInTheBucketDoNotMakeOthersLookSmall(t *testing.T) {
	s := startSlowBucket(t, 0)
	s.partita("topic config orders --set remote.storage.enable=false")
	s.put(2)
	if size := s.collect(0).RecordBytes(); size < 70 {
		t.Errorf("a record in a batch of its own, whose header has 61 bytes, takes %v", size)
	}
}

// The bucket takes longer than a consumer waits before it looks for a gap.
func TestSlowBucketIsReadToTheEnd(t *testing.T) {
	for name, commands := range map[string][]string{
		"consume":    {"consume orders --from start --until-end"},
		"in a group": {"consume orders --from start --until-end --group g"},
		"search":     {"consume orders --from start --until-end --contains 000"},
		"copy":       {"topic copy orders copied --partitions 2 --hash murmur2", "consume copied --until-end"},
	} {
		t.Run(name, func(t *testing.T) {
			s, printed := startSlowBucket(t, 2500*time.Millisecond), ""
			for _, command := range commands {
				printed = s.partita(command)
			}
			testutil.Equal(t, len(slices.Compact(slices.Sorted(strings.Lines(printed)))), offloadedRecords)
		})
	}
}
