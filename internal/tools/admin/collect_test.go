package admin_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/doctor"
	"github.com/partita-log/partita/partitatest"
)

const (
	patience = 2 * time.Minute
	// stallTimeout is waited out once, by all the stalled audits together.
	stallTimeout = 8 * time.Second
)

func connect(t *testing.T, cluster *partitatest.Cluster, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(cluster.Addrs()...))...)
	testutil.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

func (p *proxy) options() admin.Options {
	return admin.Options{NewClient: p.newClient, Own: p.sendOwn, Timeout: patience, SampleBytes: 1 << 20}
}

func snapshot(t *testing.T, options admin.Options) *admin.Snapshot {
	t.Helper()
	s, err := admin.Collect(t.Context(), options)
	testutil.Must(t, err)
	return s
}

// busyCluster needs every API to be audited: it has a group of each protocol, and a transaction that seems to hang.
func busyCluster(t *testing.T) *partitatest.Cluster {
	cluster := partitatest.Start(t, partitatest.Topic("orders", 4), partitatest.Topic("ledger", 1),
		partitatest.Settings("group.initial.rebalance.delay.ms=0", "group.share.max.session.timeout.ms=3600000",
			"group.share.session.timeout.ms=3600000"))
	producer := connect(t, cluster)
	for i := range 200 {
		producer.Produce(t.Context(),
			&kgo.Record{Topic: "orders", Key: fmt.Append(nil, "user-", i), Value: []byte("secret")}, nil)
	}
	testutil.Must(t, producer.Flush(t.Context()))
	writer := connect(t, cluster, kgo.TransactionalID("books"), kgo.TransactionTimeout(10*time.Minute))
	testutil.Must(t, writer.BeginTransaction())
	testutil.Must(t,
		writer.ProduceSync(t.Context(), &kgo.Record{Topic: "ledger", Timestamp: time.Now().Add(-time.Hour)}).FirstErr())

	for name, protocol := range map[string][]kgo.Opt{"classic": nil, "modern": {kgo.ServerSideBalancer()}} {
		member := connect(t, cluster,
			append(protocol, kgo.ConsumerGroup(name), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())...)
		for read := 0; read < 200; {
			fetches := member.PollFetches(t.Context())
			testutil.Must(t, fetches.Err())
			read += fetches.NumRecords()
		}
		testutil.Must(t, member.CommitUncommittedOffsets(t.Context()))
	}
	joinShareGroup(t, cluster)
	return cluster
}

// joinShareGroup adds a member to a group that is done with orders.
func joinShareGroup(t *testing.T, cluster *partitatest.Cluster) {
	client := connect(t, cluster)
	ends := kmsg.AlterShareGroupOffsetsRequestTopic{Topic: "orders"}
	for partition, end := range testutil.Get(kadm.NewClient(client).ListEndOffsets(t.Context(), "orders"))["orders"] {
		ends.Partitions = append(ends.Partitions,
			kmsg.AlterShareGroupOffsetsRequestTopicPartition{Partition: partition, StartOffset: end.Offset})
	}
	reset := kmsg.AlterShareGroupOffsetsRequest{
		GroupID: "queue", Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{ends},
	}
	testutil.Equal(t, testutil.Get(reset.RequestWith(t.Context(), client)).ErrorCode, 0)
	join := kmsg.ShareGroupHeartbeatRequest{GroupID: "queue", MemberID: "m", SubscribedTopicNames: []string{"orders"}}
	testutil.Equal(t, testutil.Get(join.RequestWith(t.Context(), client)).ErrorCode, 0)
}

func TestBusyCluster(t *testing.T) {
	t.Parallel()
	cluster := busyCluster(t)
	t.Run("is read in full and left alone", func(t *testing.T) { testReadOnly(t, cluster) })
	t.Run("without the lag of share groups", func(t *testing.T) { testUntoldShareLag(t, cluster) })
	t.Run("without an API", func(t *testing.T) { testMissingAPIs(t, cluster) })
}

func testReadOnly(t *testing.T, cluster *partitatest.Cluster) {
	p := &proxy{addrs: cluster.Addrs()}
	before, after := snapshot(t, p.options()), snapshot(t, p.options())
	if len(after.Gaps) > 0 || after.Software != admin.Partita || !after.CapsMinISR || !after.OffersShareGroups ||
		len(after.Groups) != 3 {
		t.Fatalf("got %+v", after)
	}
	for _, g := range after.Groups {
		if len(g.Members) != 1 || len(g.Members[0].Assigned["orders"]) != 4 ||
			g.Commits["orders"][3] != after.Partition("orders", 3).Log.End {
			t.Errorf("got group %+v", g)
		}
	}
	report := doctor.Diagnose(after, doctor.Config{Ignore: []doctor.Ignore{{Rule: doctor.DiskUsage}}})
	if len(report.Findings) != 1 || report.Findings[0].Rule != doctor.HangingTransaction {
		t.Errorf("found %+v, want only the transaction", report.Findings)
	}
	if len(report.Keys) != 1 || report.Keys[0].Distinct != 200 || report.Keys[0].Verdict != doctor.OneHash {
		t.Errorf("the keys are %+v", report.Keys)
	}

	if !reflect.DeepEqual(before.Topics, after.Topics) || !reflect.DeepEqual(before.Groups, after.Groups) {
		t.Error("an audit changed what the next one saw")
	}
	reads := []kmsg.Key{kmsg.ApiVersions, kmsg.Metadata, kmsg.FindCoordinator, kmsg.DescribeCluster}
	for _, request := range p.requests {
		_, optional := needs[kmsg.Key(request.Key())]
		metadata, _ := request.(*kmsg.MetadataRequest)
		if !optional && !slices.Contains(reads, kmsg.Key(request.Key())) ||
			metadata != nil && metadata.AllowAutoTopicCreation {
			t.Errorf("the audit sent %#v", request)
		}
	}
}

// testUntoldShareLag has the broker answer with a start offset alone, which says nothing of the records past it.
func testUntoldShareLag(t *testing.T, cluster *partitatest.Cluster) {
	s := snapshot(t, (&proxy{addrs: cluster.Addrs(), alter: func(reply kmsg.Response) bool {
		if offsets, ok := reply.(*kmsg.DescribeShareGroupOffsetsResponse); ok {
			first := &offsets.Groups[0].Topics[0].Partitions[0]
			first.StartOffset, first.Lag = 1, -1
		}
		return true
	}}).options())
	testutil.Equal(t, s.GroupLag(s.Group("queue")), kafka.UnknownLag)
	testutil.Equal(t, s.GroupLag(s.Group("modern")), kafka.Lag{})
	if gap := s.Gaps[admin.Commits]; !gap.Partial || gap.Err != nil || !strings.Contains(gap.Reason, "share group") {
		t.Errorf("the gap is %+v", gap)
	}
}

// needs lists, by number, the rules that cannot run without each API.
var needs = map[kmsg.Key][]int{
	kmsg.DescribeConfigs:            {4, 5, 11, 12, 17, 20, 21, 23, 26, 29, 30, 31, 32, 34},
	kmsg.DescribeLogDirs:            {10, 12, 20, 21},
	kmsg.ListPartitionReassignments: {11},
	kmsg.ListOffsets:                {14, 16, 17, 18, 19, 20, 21, 22, 23, 25, 26},
	kmsg.ListGroups:                 {13, 14, 15, 16, 17, 18, 26, 33},
	kmsg.DescribeGroups:             {13, 14, 15, 16, 18, 26, 33},
	kmsg.ConsumerGroupDescribe:      {13, 14, 15, 16, 18, 26, 33},
	kmsg.OffsetFetch:                {14, 16, 17, 18, 26, 33},
	kmsg.ShareGroupDescribe:         {13, 14, 15, 16, 18, 26, 33},
	kmsg.DescribeShareGroupOffsets:  {14, 16, 17, 18, 26, 33},
	kmsg.DescribeProducers:          {19},
	kmsg.Fetch:                      {21, 22, 23, 25},
}

func testMissingAPIs(t *testing.T, cluster *partitatest.Cluster) {
	earlier, err := admin.Look(t.Context(), (&proxy{addrs: cluster.Addrs()}).options())
	testutil.Must(t, err)
	audit := func(api kmsg.Key, words string, alter func(kmsg.Response) bool, timeout time.Duration) {
		t.Run(api.Name()+" "+words, func(t *testing.T) {
			options := (&proxy{addrs: cluster.Addrs(), alter: alter}).options()
			options.Timeout = timeout
			s := snapshot(t, options)
			s.Earlier = []*admin.Snapshot{earlier}
			report := doctor.Diagnose(s, doctor.Config{Plan: []doctor.PlannedTopic{}})
			var skipped []int
			for _, c := range report.Coverage {
				if c.Status != doctor.Skipped {
					continue
				}
				skipped = append(skipped, c.Number)
				if !strings.Contains(*c.Reason, api.Name()) || !strings.Contains(*c.Reason, words) {
					t.Errorf("%s was skipped because: %s", c.Rule, *c.Reason)
				}
			}
			if !slices.Equal(skipped, needs[api]) {
				t.Errorf("skipped the rules %v, want %v", skipped, needs[api])
			}
			for _, f := range report.Findings {
				if f.Rule != doctor.HangingTransaction && f.Rule != doctor.DiskUsage {
					t.Errorf("the gap passed for a fault: %+v", f)
				}
			}
		})
	}
	var stalls sync.WaitGroup
	for api := range needs {
		audit(api, "does not offer", hide(api), patience)
		audit(api, "was denied", deny(api), patience)
		stalls.Go(func() { audit(api, "got no answer", stall(api), stallTimeout) })
	}
	stalls.Wait()
}

func TestFreshClusterStaysEmpty(t *testing.T) {
	t.Parallel()
	cluster := partitatest.Start(t)
	options := (&proxy{addrs: cluster.Addrs()}).options()
	options.Topics, options.Planned = []string{"absent"}, []string{"absent"}
	snapshot(t, options)
	topics, err := kadm.NewClient(connect(t, cluster)).ListTopicsWithInternal(t.Context())
	testutil.Must(t, err)
	if len(topics) > 0 {
		t.Errorf("the audit created %v", topics.Names())
	}
}

// The proxy answers as a broker does whose ACLs let the user describe only the topics that start with "ours".
func TestHiddenTopicsAndGroupsAreGaps(t *testing.T) {
	t.Parallel()
	cluster := partitatest.Start(t, partitatest.Topic("ours", 1), partitatest.Topic("theirs", 1))
	for _, c := range []struct {
		onCluster bool // the user may describe the cluster
		patterns  []string
		want      []admin.Source
	}{
		{true, nil, []admin.Source{admin.EveryTopic, admin.TopicList}},
		{true, []string{"ours*"}, []admin.Source{admin.EveryTopic}},
		{false, nil, []admin.Source{admin.EveryTopic, admin.GroupList, admin.LogDirs, admin.TopicList}},
		{false, []string{"ours*"}, []admin.Source{admin.EveryTopic, admin.GroupList, admin.LogDirs}},
		{false, []string{"our*"}, []admin.Source{admin.EveryTopic, admin.GroupList, admin.LogDirs, admin.TopicList}},
	} {
		options := (&proxy{addrs: cluster.Addrs(), alter: func(reply kmsg.Response) bool {
			switch reply := reply.(type) {
			case *kmsg.MetadataResponse:
				for i, topic := range reply.Topics {
					if !strings.HasPrefix(*topic.Topic, "ours") {
						reply.Topics[i].ErrorCode, reply.Topics[i].Partitions = kerr.TopicAuthorizationFailed.Code, nil
					}
				}
			case *kmsg.DescribeClusterResponse:
				if !c.onCluster {
					reply.ClusterAuthorizedOperations = 0
				}
			}
			return c.onCluster || deny(kmsg.DescribeLogDirs)(reply)
		}}).options()
		options.Topics = c.patterns
		if got := slices.Sorted(maps.Keys(snapshot(t, options).Gaps)); !slices.Equal(got, c.want) {
			t.Errorf("%+v: the gaps are %q", c, got)
		}
	}
}

func TestPassingFaultIsGoneOnTheRecheck(t *testing.T) {
	t.Parallel()
	cluster := partitatest.Start(t, partitatest.Topic("orders", 1))
	for replies, want := range map[int32]bool{1: false, 2: true} {
		var seen atomic.Int32
		options := (&proxy{addrs: cluster.Addrs(), alter: func(reply kmsg.Response) bool {
			if metadata, ok := reply.(*kmsg.MetadataResponse); ok && len(metadata.Topics) > 0 &&
				seen.Add(1) <= replies {
				metadata.Topics[0].Partitions[0].Leader = -1
			}
			return true
		}}).options()
		options.Recheck = time.Millisecond
		if got := doctor.Diagnose(snapshot(t, options), doctor.Config{}).Coverage[0].Status == doctor.Failed; got !=
			want {
			t.Errorf("without a leader in %d replies, offline is %t", replies, got)
		}
	}
}

func TestHistoryAndSamples(t *testing.T) {
	t.Parallel()
	cluster := partitatest.Start(t, partitatest.Topic("hourly", 1, "retention.ms=360000000"),
		partitatest.Topic("large", 3), partitatest.Topic("skipped", 1))
	producer := connect(t, cluster, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(8<<10))
	for hours := range 90 {
		producer.Produce(t.Context(),
			&kgo.Record{Topic: "hourly", Timestamp: time.Now().Add(time.Duration(hours-90)*time.Hour + 30*time.Minute)},
			nil)
	}
	// Only the middle of this topic lacks keys.
	for i := range 30_000 {
		record := &kgo.Record{Topic: "large", Key: fmt.Append(nil, i), Value: make([]byte, 20)}
		if i/10_000 == 1 && i%2 == 0 {
			record.Key = nil
		}
		producer.Produce(t.Context(), record, nil)
	}
	testutil.Must(t, producer.Flush(t.Context()))

	options := (&proxy{addrs: cluster.Addrs()}).options()
	options.Planned, options.ExcludedTopics = []string{"hourly"}, []string{"skip*"}
	s := snapshot(t, options)
	log := s.Partition("hourly", 0).Log
	for age, want := range map[time.Duration]kafka.Offset{
		admin.Behind: 90, time.Hour: 89, 7 * time.Hour: 83, admin.Day: 66, 80 * time.Hour: 10, admin.Week: 0,
	} {
		if got, ok := log.At[age]; !ok || got != want {
			t.Errorf("the offset %v ago is %d, want %d", age, got, want)
		}
	}
	if s.Partition("skipped", 0).Log != nil || !s.Partition("hourly", 0).Sample.Whole ||
		s.Partition("large", 0).Sample.Whole {
		t.Error("want all of the small topic read, some of the large one, and nothing of the excluded one")
	}
	if keys := doctor.Diagnose(s, doctor.Config{}).Keys[1]; keys.Records != 6000 || keys.Keyless == 0 {
		t.Errorf("sampled %+v, want 2,000 records a partition, some from its middle", keys)
	}

	var fetched atomic.Int64
	options = (&proxy{addrs: cluster.Addrs(), alter: func(reply kmsg.Response) bool {
		if fetch, ok := reply.(*kmsg.FetchResponse); ok {
			fetched.Add(int64(len(fetch.Topics[0].Partitions[0].RecordBatches)))
		}
		return true
	}}).options()
	options.SampleBytes = 10_000
	snapshot(t, options)
	if fetched.Load() == 0 || fetched.Load() > options.SampleBytes+4*8<<10 {
		t.Errorf("fetched %d bytes, want at most a batch of each partition over the budget", fetched.Load())
	}
	fetched.Store(0)
	options.SampleBytes = 0
	snapshot(t, options)
	if fetched.Load() != 0 {
		t.Error("records were read without a budget")
	}
}

func TestASampleIsBoundedByWhatItInflates(t *testing.T) {
	t.Parallel()
	cluster := partitatest.Start(t, partitatest.Topic("zeros", 1))
	producer := connect(t, cluster, kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for range 20 {
		record := &kgo.Record{Topic: "zeros", Value: make([]byte, 640_000)}
		testutil.Must(t, producer.ProduceSync(t.Context(), record).FirstErr())
	}
	options := (&proxy{addrs: cluster.Addrs()}).options()
	testutil.Equal(t, snapshot(t, options).Partition("zeros", 0).Sample.Records, 20)
	options.SampleBytes = 35_000 // many times what they take as stored
	sample := snapshot(t, options).Partition("zeros", 0).Sample
	testutil.Equal(t, sample.Records, 4)
	testutil.Equal(t, sample.Whole, false)
}
