package cli_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/node/metrics"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/doctor"
)

// Node 1 coordinates the groups, and node 2 leads partition 1, so the metric needs another node's answer.
// The group billing has a commit on partition 0 only, and the group fresh has none. Neither ever commits.
func TestLagIsTheSameEverywhere(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), &lagCluster{T: t, dir: t.TempDir()}
	testutil.Must(t, c.start(1).Stop()) // a cluster begins as a single node
	c.first = c.start(1, "cluster.listener=127.0.0.1:0")
	client := c.connect()
	commands := kadm.NewClient(client)
	testutil.Eventually(t, func() error { return commands.FindGroupCoordinators(ctx, "billing").Error() })
	second := c.start(2, "cluster.listener=127.0.0.1:0", "cluster.join="+c.clusterAddr)

	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: "orders", NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{
			{Partition: 0, Replicas: []int32{1}}, {Partition: 1, Replicas: []int32{2}},
		},
	}}
	testutil.Must(t, kerr.ErrorForCode(testutil.Get(create.RequestWith(ctx, client)).Topics[0].ErrorCode))
	c.produce(0, 100)
	c.produce(1, 50)
	testutil.Must(t, commands.CommitAllOffsets(ctx, "billing", firstPartitionAt(10)))
	for _, group := range []string{"billing", "fresh"} {
		c.connect(kgo.ConsumerGroup(group), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit(),
			kgo.HeartbeatInterval(100*time.Millisecond))
	}
	c.wantLags("with missing commits", "140", "150")

	testutil.Must(t, testutil.Get(commands.DeleteRecords(ctx, firstPartitionAt(60))).Error())
	c.wantLags("with deleted records", "90", "90")

	testutil.Must(t, testutil.Get(commands.UpdatePartitions(ctx, 4, "orders")).Error())
	c.produce(2, 7)
	c.wantLags("in a held growth", "97", "97")
	testutil.Equal(t, c.metric("group_held_partitions", "billing"), "2")
	testutil.Equal(t, c.metric("group_lag_unknown_partitions", "billing"), "0")

	testutil.Must(t, second.Stop())
	testutil.Until(t, "partition 1 is offline", func() bool {
		return testutil.Get(admin.Metadata(ctx, c.connect(), patience)).Partition("orders", 1).Leader < 0
	})
	c.wantLags("with an offline partition", unknownLag, unknownLag)
	testutil.Equal(t, find(c.get("/metrics"), `partita_group_lag_complete (\d)\n`), "0")
}

const unknownLag = "unknown"

type lagCluster struct {
	*testing.T
	dir         string
	first       *node.Node
	clusterAddr string // of the latest node
}

func (c *lagCluster) start(id int, settings ...string) *node.Node {
	dir := fmt.Sprint(c.dir, "/", id)
	var assignments []config.Assignment
	for _, setting := range append(settings, fmt.Sprint("node.id=", id), "log.dirs="+dir,
		"listeners=PLAINTEXT://127.0.0.1:0", "http.listener=localhost:0", "log.sync=false",
		"log.journal.bytes=1048576", "log.reserve.bytes=0", "offsets.topic.num.partitions=1",
		"offsets.topic.replication.factor=1", "group.initial.rebalance.delay.ms=0", "growth.quiet.ms=200",
		"broker.session.timeout.ms=60000") {
		name, value, _ := strings.Cut(setting, "=")
		assignments = append(assignments, config.Assignment{Name: name, Value: value})
	}
	listen := func(address string) (net.Listener, error) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if isHTTP := strings.HasPrefix(address, "localhost"); err == nil && !isHTTP {
			c.clusterAddr = listener.Addr().String() // a node opens that port after its clients'
		}
		return listener, err
	}
	n := testutil.Get(node.Start(c.Context(), node.Options{
		Settings: testutil.Get(config.Load(config.Sources{Flags: assignments})), Logger: slog.New(slog.DiscardHandler),
		Machine: node.Machine{Listen: listen}, Instruments: node.Instruments{Metrics: metrics.Handler},
	}))
	c.Cleanup(func() { _ = n.Kill() }) // it may have stopped
	return n
}

func (c *lagCluster) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(c.first.Addr()), kgo.DisableClientMetrics())...)
}

func (c *lagCluster) connect(options ...kgo.Opt) *kgo.Client {
	client := testutil.Get(c.newClient(append(options, kgo.MetadataMinAge(10*time.Millisecond))...))
	c.Cleanup(client.Close)
	return client
}

func (c *lagCluster) produce(partition int32, count int) {
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: "orders", Partition: partition, Key: []byte("k")} // only keys are held
	}
	producer := c.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	testutil.Must(c, producer.ProduceSync(c.Context(), records...).FirstErr())
	producer.Close()
}

func firstPartitionAt(offset int64) (offsets kadm.Offsets) {
	offsets.AddOffset("orders", 0, offset, -1)
	return offsets
}

// wantLags waits only for the members. Every view must then be right at its first look.
func (c *lagCluster) wantLags(when, billing, fresh string) {
	c.Helper()
	var look *admin.Snapshot
	options := admin.Options{NewClient: c.newClient, Timeout: patience}
	testutil.Until(c, "both groups are stable", func() bool {
		look = testutil.Get(admin.Look(c.Context(), options))
		return len(look.Groups) == 2 && look.Groups[0].Stable() && look.Groups[1].Stable()
	})
	for group, want := range map[string]string{"billing": billing, "fresh": fresh} {
		for view, got := range c.lagsOf(group) {
			if got != want {
				c.Errorf("%s, %s gives %s a lag of %q, want %s", when, view, group, got, want)
			}
		}
	}

	// The doctor tells a lag once a commit has stood still for five minutes.
	now := testutil.Get(admin.Collect(c.Context(), options))
	look.Taken = now.Taken.Add(-admin.Behind)
	now.Earlier = []*admin.Snapshot{look}
	report := testutil.Get(json.Marshal(doctor.Diagnose(now, doctor.Config{}).Findings))
	if got := find(string(report), `The lag in the whole topic is (\w+)`); got != billing {
		c.Errorf("%s, the doctor gives billing a lag of %q, want %s, in %s", when, got, billing, report)
	}
}

// lagsOf takes only a view's own way of saying so for an unknown lag.
func (c *lagCluster) lagsOf(group string) map[string]string {
	const bar = `(?s:.*?)</svg><span>([^<]*)`
	unless := func(unknown, lag string) string {
		if lag == unknown || strings.HasPrefix(lag, "≥") { // the console gives what it has seen as a lower bound
			return unknownLag
		}
		return lag
	}
	metric := c.metric("group_lag_records", group)
	if metric == "" && !slices.Contains([]string{"", "0"}, c.metric("group_lag_unknown_partitions", group)) {
		metric = unknownLag
	}
	topicPage := c.get("/topics/orders?group=" + group)
	return map[string]string{
		"group describe":        find(c.run("group", "describe", group), `and (?:a lag of|an) (\w+)`),
		"group describe --json": unless("null", find(c.run("group", "describe", group, "--json"), `"lag":(\w+)`)),
		"group list":            unless("-", find(c.run("group", "list"), group+` +\S+ +\S+ +\S+ +(\S+)`)),
		"the list of groups":    unless("–", find(c.get("/groups"), `<bdi>`+group+`</bdi>`+bar)),
		"the group's page":      unless("–", find(c.get("/group?id="+group), `<dt>Lag<dd>([^<]*)`)),
		"the topic's page":      unless("–", find(topicPage, `<dt>Lag of <bdi>\w+</bdi><dd>([^<]*)`)),
		"the metric":            metric,
	}
}

// find returns the first group of the first match, or "".
func find(text, pattern string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

func (c *lagCluster) metric(name, group string) string {
	return find(c.get("/metrics"), `partita_`+name+`\{group="`+group+`",topic="orders"\} (\d+)`)
}

func (c *lagCluster) run(args ...string) string {
	command := exec.Command("partita", append(args, "--brokers", c.first.Addr())...)
	command.Env = append(command.Environ(), "GORACE=atexit_sleep_ms=0")
	command.Stderr = c.Output()
	return string(testutil.Get(command.Output()))
}

func (c *lagCluster) get(path string) string {
	reply, err := http.Get("http://" + c.first.HTTPAddr() + path)
	testutil.Must(c, err)
	defer reply.Body.Close()
	testutil.Equal(c, reply.StatusCode, http.StatusOK)
	return string(testutil.Get(io.ReadAll(reply.Body)))
}
