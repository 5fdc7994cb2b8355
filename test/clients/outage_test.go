package clients

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/driver"
	"github.com/partita-log/partita/test/internal/harness"
)

const (
	outagePartitions = 3 // one led by each node
	sendInterval     = 250 * time.Millisecond

	// The first node runs without a quorum for longer than any client's back-off.
	allDown, firstAlone, twoOfThree = 2 * time.Second, 12 * time.Second, 4 * time.Second
	// majorityPause outlasts a node's lease, and stays within the 30 s after which most clients give a request up.
	majorityPause = 25 * time.Second
)

// outage is something that happens to a cluster, and what the clients' defaults make of it on Apache Kafka.
type outage struct {
	name       string
	begin, end func(*testing.T, *broker.Cluster)
	// quiet are the clients that have no record in flight when it begins.
	quiet []string
	// failSends are the clients whose producers give records up on Kafka. Even they may
	// fail no record that they are handed once they have written to every partition again.
	failSends []string
	// seeErrors are the clients whose consumers hand errors to their program on Kafka.
	seeErrors []string
}

var outages = []outage{
	{
		name: "staggered restart", begin: killAll, end: restartStaggered,
		// The first two default to acks=1, with which a crash may lose a record in flight on any
		// broker. franz-go never fails a record that may have been written, nor those behind it.
		quiet:     []string{"sarama", "kafka-python-2", "franz-go"},
		failSends: []string{"sarama", "kafka-go", "kafkajs", "kafka-python-2"},
		seeErrors: []string{"franz-go", "sarama", "kafka-go", "kafkajs", "kafka-python-3"},
	},
	{
		name: "majority paused", begin: pauseMajority, end: resumeMajority,
		seeErrors: []string{"kafka-go"},
	},
}

// Clients have their default settings. PARTITA_TEST_SUBJECT=kafka checks what is said of Kafka.
func TestOutages(t *testing.T) {
	t.Parallel()
	clients := driver.Install(t)
	pool := harness.NewPool(t, len(outages))
	for _, o := range outages {
		pool.Run(o.name, func(t *testing.T) { o.test(t, clients) })
	}
	pool.Wait()
}

func (o outage) test(t *testing.T, clients []driver.Client) {
	// Leaderships return to their first replicas as late as on Kafka. On any broker, that move can cost
	// a record of a client with acks=1 or no retries, and here it would pass for the outage's doing.
	cluster := harness.StartSubjectCluster(t, 3, harness.Settings{"leader.imbalance.check.interval.seconds": "300"})
	var users []*user
	for _, client := range clients {
		users = append(users, startUser(t, cluster, client))
	}
	awaitFlow(t, users)

	for _, u := range users {
		if slices.Contains(o.quiet, u.name) {
			u.settle(t)
		}
	}
	o.begin(t, cluster)
	for _, u := range users {
		u.resting.Store(false)
	}
	o.end(t, cluster)

	awaitFlow(t, users)
	for _, u := range users {
		u.recovered = u.sent.Load()
	}
	awaitFlow(t, users)
	for _, u := range users {
		u.stopSending()
	}
	for _, u := range users {
		o.judge(t, u)
	}
}

func killAll(_ *testing.T, cluster *broker.Cluster) { cluster.Kill() }

func restartStaggered(t *testing.T, cluster *broker.Cluster) {
	var starting sync.WaitGroup
	for i, gap := range []time.Duration{allDown, firstAlone, twoOfThree} {
		time.Sleep(gap)
		starting.Go(func() {
			if err := cluster.Nodes[i].Start(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
}

func pauseMajority(t *testing.T, cluster *broker.Cluster) {
	for _, node := range cluster.Nodes[1:] {
		testutil.Must(t, node.Pause())
	}
}

func resumeMajority(t *testing.T, cluster *broker.Cluster) {
	time.Sleep(majorityPause)
	for _, node := range cluster.Nodes[1:] {
		testutil.Must(t, node.Resume())
	}
}

// user is one library's producer, and its member of a group, on a topic of their own. Keys count from 0.
type user struct {
	name     string
	topic    *topic
	producer *driver.Stream
	member   *driver.Member

	sending     sync.Mutex
	sent        atomic.Int64
	resting     atomic.Bool
	stopSending func()
	recovered   int64 // the first key that was sent after the producer had recovered
}

func startUser(t *testing.T, cluster *broker.Cluster, client driver.Client) *user {
	addrs := strings.Join(cluster.Addrs(), ",")
	u := &user{name: client.Name, topic: newTopic(t, cluster.Nodes[0].Addr, outagePartitions)}
	u.producer = client.Stream(t, addrs, u.topic.name)
	u.member = client.Consume(t, addrs, u.topic.name, u.topic.name, "errors=report")

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	u.stopSending = func() {
		stop()
		running.Wait()
	}
	t.Cleanup(u.stopSending)
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(sendInterval) {
			if err := u.send(); err != nil {
				t.Errorf("the producer of %s has ended: %v", u.name, err)
				return
			}
		}
	})
	return u
}

func (u *user) send() error {
	u.sending.Lock()
	defer u.sending.Unlock()
	if u.resting.Load() {
		return nil
	}
	return u.producer.Send(driver.Record{Key: fmt.Sprint(u.sent.Add(1) - 1), Value: padding})
}

// settle rests the producer until its member has read everything, which the followers then have too.
func (u *user) settle(t *testing.T) {
	u.sending.Lock()
	u.resting.Store(true)
	u.sending.Unlock()
	testutil.Eventually(t, func() error {
		if read := len(keysOf(u.member.Records())); int64(read) != u.sent.Load() {
			return fmt.Errorf("%s has read %d of %d records", u.name, read, u.sent.Load())
		}
		return nil
	})
}

// awaitFlow returns once each member has read, from every partition, a record that was sent after the call.
func awaitFlow(t *testing.T, users []*user) {
	t.Helper()
	var firsts []int64
	for _, u := range users {
		firsts = append(firsts, u.sent.Load())
	}
	for i, u := range users {
		testutil.Eventually(t, func() error {
			flowing := map[int32]bool{}
			for _, r := range u.member.Records() {
				if number(t, r.Key) >= firsts[i] {
					flowing[r.Partition] = true
				}
			}
			if len(flowing) < outagePartitions {
				return fmt.Errorf("records of %s get through only in the partitions %v", u.name, flowing)
			}
			return nil
		})
	}
}

func (o outage) judge(t *testing.T, u *user) {
	acknowledged, failed := u.producer.Finish()
	reported := u.member.Errors()
	t.Logf("%s: %d records acknowledged, %d failed %q; %d consumer errors %q",
		u.name, len(acknowledged), len(failed), distinct(slices.Collect(maps.Values(failed))), len(reported),
		distinct(reported))

	if known := len(acknowledged) + len(failed); int64(known) != u.sent.Load() {
		t.Errorf("%s reported on %d of %d records", u.name, known, u.sent.Load())
	}
	if len(failed) > 0 && !slices.Contains(o.failSends, u.name) {
		t.Errorf("%s failed %d records, and on Kafka it fails none", u.name, len(failed))
	}
	for key, why := range failed {
		if number(t, key) >= u.recovered {
			t.Errorf("%s failed record %s after it had recovered: %s", u.name, key, why)
		}
	}
	if len(reported) > 0 && !slices.Contains(o.seeErrors, u.name) {
		t.Errorf("the consumer of %s met %d errors, and on Kafka it meets none", u.name, len(reported))
	}
	for _, text := range slices.AppendSeq(reported, maps.Values(failed)) {
		if strings.Contains(text, "TLS") || strings.Contains(text, "SASL") {
			t.Errorf("%s blames its security settings: %s", u.name, text)
			break
		}
	}

	// The member may have read a record that the log has lost since, so a new reader checks too.
	var stored []driver.Record
	reader := harness.Client(t, u.topic.addr, kgo.ConsumeTopics(u.topic.name))
	defer reader.Close()
	testutil.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), sendInterval)
		defer cancel()
		for r := range reader.PollFetches(ctx).RecordsAll() {
			stored = append(stored, driver.Record{Key: string(r.Key)})
		}
		return wantKeys("the topic of "+u.name, stored, acknowledged)
	})
	testutil.Eventually(t, func() error { return wantKeys("the member of "+u.name, u.member.Records(), acknowledged) })
}

func wantKeys(holder string, records []driver.Record, want []string) error {
	have := keysOf(records)
	if missing := slices.DeleteFunc(slices.Clone(want), func(key string) bool { return have[key] }); len(missing) > 0 {
		return fmt.Errorf("%s lacks the acknowledged records %v", holder, missing)
	}
	return nil
}

func keysOf(records []driver.Record) map[string]bool {
	keys := map[string]bool{}
	for _, r := range records {
		keys[r.Key] = true
	}
	return keys
}

func number(t *testing.T, key string) int64 {
	n, err := strconv.ParseInt(key, 10, 64)
	testutil.Must(t, err)
	return n
}

// distinct keeps a log line short.
func distinct(texts []string) []string {
	const most = 3
	texts = slices.Compact(slices.Sorted(slices.Values(texts)))
	return texts[:min(len(texts), most)]
}
