package pages_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/node"
)

func (s *site) writeOneKey(topic string, partition int32, count int) {
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Key: []byte("the-key"), Value: fmt.Append(nil, i)}
	}
	s.produce(records...)
}

func having(text string) func(reply) bool {
	return func(r reply) bool { return strings.Contains(r.words(), text) }
}

func TestASilentNodeIsNotHealthy(t *testing.T) {
	s := start(t, 2)
	s.create("orders", 2)
	s.writeOneKey("orders", 0, 5)
	s.writeOneKey("orders", 1, 5)
	b := s.browser()
	b.await("/", having("Healthy")).want(http.StatusOK, "In sync", "!≥", "!No answer", `data-absent=""`)
	s.deaf.Store(true)
	var visiting sync.WaitGroup // since each page waits for the roll call
	for path, texts := range map[string][]string{
		"/":              {"!Healthy", "!In sync", "No answer", "1 <small>of 2", "1 unconfirmed", "<dt>Offline<dd>–"},
		"/topics":        {"!In sync", "Missing sizes and offsets: no answer from broker 2"},
		"/topics/orders": {"!In sync", "<dt>Records<dd>≥\u00a05<", "It is not known which groups"},
		"/groups":        {"!No groups yet", "The groups are not known"},
		"/doctor":        {"!badge good", "!Nothing to report"},
		"/roll":          {`data-absent="2"`},
	} {
		visiting.Go(func() { b.get(path).want(http.StatusOK, append(texts, "Broker 2 does not answer")...) })
	}
	visiting.Wait()
	s.deaf.Store(false)
	b.await("/", having("Healthy"))
}

func TestGroupsWithoutACoordinatorAreNotAbsent(t *testing.T) {
	s := start(t, 2, "offsets.topic.replication.factor=1", "broker.session.timeout.ms=1000",
		"broker.heartbeat.interval.ms=100", "broker.lease.ms=800")
	s.create("orders", 2)
	s.commit("shop", "orders", 0)
	b := s.browser()
	b.await("/group?id=other", func(r reply) bool { return r.status == http.StatusNotFound })
	_ = s.nodes[1].Kill()
	b.await("/", having("2 partitions offline")).wantOrder("need attention", "orders 2 partitions 1 offline partition")
	b.get("/groups").want(http.StatusOK, "have no coordinator", "and perhaps more", "!No groups yet")
	b.get("/group?id=other").want(http.StatusServiceUnavailable, "!No such group")
}

func TestANodeWithoutAQuorumSaysSo(t *testing.T) {
	t.Parallel()
	s, web := &site{T: t}, make(chan string, 1)
	var founders []string
	for id := 1; id <= 3; id++ {
		mute := testutil.Get(net.Listen("tcp", "127.0.0.1:0"))
		t.Cleanup(func() { _ = mute.Close() })
		founders = append(founders, fmt.Sprint(id, "@", mute.Addr()))
	}
	options := s.options(1, []string{
		"node.id=1", "log.dirs=" + t.TempDir(), "listeners=PLAINTEXT://127.0.0.1:0", "http.listener=localhost:0",
		"log.journal.bytes=1048576", "log.reserve.bytes=0", "cluster.listener=127.0.0.1:0",
		"cluster.peers=" + strings.Join(founders, ","),
	})
	options.Machine.Listen = func(address string) (net.Listener, error) {
		listener, err := s.listen(address)
		if strings.HasPrefix(address, "localhost") {
			web <- listener.Addr().String()
		}
		return listener, err
	}
	ctx, cancel := context.WithCancel(t.Context())
	var starting sync.WaitGroup
	defer starting.Wait()
	defer cancel()
	starting.Go(func() {
		if _, err := node.Start(ctx, options); ctx.Err() == nil {
			t.Errorf("the start has ended with %v", err)
		}
	})
	b, origin := s.browser(), "http://"+<-web
	get := func(path string) reply {
		return b.do(testutil.Get(http.NewRequestWithContext(ctx, http.MethodGet, origin+path, nil)))
	}
	testutil.Until(t, "the node waits for its quorum", func() bool {
		return get("/").want(http.StatusServiceUnavailable).has("No quorum")
	})
	for _, path := range append(everyPage, "/login") {
		get(path).want(http.StatusServiceUnavailable, "Start the nodes that are down", "live.js")
	}
	get("/assets/any/base.css").want(http.StatusOK)
}

func TestFewRightsAreNoCleanBill(t *testing.T) {
	s := start(t, 1, slices.Concat(withLogins, []string{fastCharts})...)
	for _, topic := range []string{"orders", "payroll"} {
		s.create(topic, 1)
		s.commit("shop", topic, 0)
	}
	s.commit("till", "orders", 0)
	s.commit("secret", "payroll", 0)
	s.setAlicesPassword("secret")
	admin, alice := s.browser(), s.browser()
	admin.logIn("admin", adminPassword, "/").want(http.StatusOK, "!Your ACLs")
	alice.logIn("alice", "secret", "/").want(http.StatusOK, "!Healthy", "Only partly known", "<dt>Offline<dd>–",
		"No topic that you may see", "!No topics yet")
	alice.get("/groups").want(http.StatusOK, "No group that you may see")
	alice.get("/doctor").want(http.StatusOK, "!Nothing to report", "!badge good", "Errors found<dd>–",
		"--sasl-user=alice --sasl-mechanism=SCRAM-SHA-256")

	s.grant(kadm.NewACLs().Allow("User:alice").AllowHosts("*").Topics("orders").Groups("shop", "till", "secret").
		Operations(kadm.OpDescribe))
	admin.await("/", func(r reply) bool {
		s.writeOneKey("payroll", 0, 100)
		return r.has("peak") && !r.has("peak <strong>0/s")
	})
	admin.await("/group?id=shop", func(r reply) bool { return r.has("peak") && !r.has("peak <strong>0<") })
	alice.await("/", having("peak")).want(http.StatusOK, "Traffic of your topics", "peak <strong>0/s", "!Healthy")
	alice.await("/group?id=till", having("peak 0"))
	alice.get("/group?id=shop").want(http.StatusOK, "A lag covers only", "<dt>Lag<dd>0<", "!payroll")
	if r := alice.get("/group?id=shop"); r.has("peak") { // it may have seen the moment between the two commits
		r.want(http.StatusOK, "peak <strong>0<")
	}
	alice.get("/group?id=secret").want(http.StatusOK, "<dt>Lag<dd>–", "!peak")

	s.writeOneKey("orders", 0, 3000)
	alice.get("/doctor?sample=on").want(http.StatusOK, "Fetch was denied", "!the-key")
}

func TestADeniedTopicKeepsTheDoctorFromPassing(t *testing.T) {
	s := start(t, 1, withLogins...)
	s.create("orders", 1)
	s.setAlicesPassword("secret")
	s.grant(kadm.NewACLs().Allow("User:alice").AllowHosts("*").Topics("*").Operations(kadm.OpAll))
	alice := s.browser()
	const passed = "A partition has no leader, or a log directory has failed passed"
	alice.logIn("alice", "secret", "/doctor").want(http.StatusOK, "!describe every topic").wantOrder(passed)
	s.grant(kadm.NewACLs().Deny("User:alice").DenyHosts("*").Topics("payroll").Operations(kadm.OpAll))
	alice.get("/doctor").want(http.StatusOK, "may not describe every topic", "!badge good")
}

func TestARebalancingGroupShowsItsMembers(t *testing.T) {
	s := start(t, 1, "group.initial.rebalance.delay.ms=600000")
	s.create("orders", 1)
	s.commit("shop", "orders", 0)
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.InstanceID, join.ProtocolType = "shop", new("pod-7"), "consumer"
	join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = 600_000, 600_000
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "range"}}
	go join.RequestWith(t.Context(), s.connect(kgo.ClientID("till"))) //nolint:errcheck // it ends with the test
	b := s.browser()
	b.await("/group?id=shop", having("PreparingRebalance")).
		want(http.StatusOK, "<dt>Members<dd>1<", "<dt>Idle members<dd>–", "!Nobody").
		wantOrder("till", "127.0.0.1", "pod-7", "Not known")
	b.get("/groups").wantOrder("shop PreparingRebalance 1 ")
}

func TestListsAreSortedAsAWhole(t *testing.T) {
	s := start(t, 1)
	names := []string{"wide"}
	for i := range 55 {
		names = append(names, fmt.Sprintf("t%02d", i))
	}
	testutil.Get(s.admin.CreateTopics(t.Context(), 1, 1, nil, names[1:]...))
	s.create("wide", 60)
	for _, name := range names {
		s.commit("g-"+name, name, 0)
	}
	s.writeOneKey("wide", 59, 3000)
	s.writeOneKey("wide", 57, 30)
	s.writeOneKey("t54", 0, 1000)
	b := s.browser()
	b.get("/topics?sort=nothing").want(http.StatusOK, "!wide")
	b.get("/topics?sort=size&search=").wantOrder("wide", "t54", "t00").want(http.StatusOK, "sort=size&topics=2",
		"sort=size-rising#", `name="sort" value="size"`)
	b.get("/topics?sort=size-rising&topics=2").wantOrder("t53", "t54", "wide")
	b.await("/topics?sort=traffic", func(r reply) bool {
		s.writeOneKey("t53", 0, 2000)
		first, _, _ := strings.Cut(r.words(), "t00")
		return strings.Contains(first, "t53")
	})
	b.get("/groups?sort=lag&search=w").wantOrder("g-wide", "3,030")
	b.get("/groups?sort=lag").wantOrder("g-wide", "g-t54", "g-t00").want(http.StatusOK, "1–50 of 56")
	for _, path := range []string{"/topics/wide?sort=size", "/topics/wide?sort=lag"} {
		b.get(path).wantOrder("Next offset", " 59 1 leads ", " 57 1 leads ", " 0 1 leads ")
	}
	b.get("/group?id=g-wide&sort=lag").wantOrder("wide 59 ", "wide 57 ", "wide 0 ")
}

func TestDoctorSamplesAndWatches(t *testing.T) {
	s := start(t, 1)
	s.create("orders", 2)
	s.writeOneKey("orders", 1, 60_000)
	b := s.browser()
	b.get("/doctor").want(http.StatusOK, "needs --sample", "needs --watch", "!the-key", "!read-only, and may not",
		"partita doctor -b node.invalid:1 --all")
	b.get("/doctor?sample=on&watch=1s&topic=ord*").want(http.StatusOK, "!needs --sample", "!needs --watch", "the-key",
		"'--topic=ord*' --sample --watch 1s")
	for query, text := range map[string]string{
		"watch=2m": "between 1s and 1m", "watch=soon": "between 1s and 1m", "topic=ordres": `matches "ordres"`,
		"topic=" + strings.Repeat("a,", 17): "at most 16",
	} {
		b.get("/doctor?"+query).want(http.StatusOK, text, "!Rules passed")
	}
}

func TestAFailingBucketIsNotGreen(t *testing.T) {
	folder := t.TempDir() + "/bucket"
	testutil.Must(t, os.Mkdir(folder, 0o700))
	s := start(t, 1, "remote.storage.url=file://"+folder, "remote.storage.upload.interval.ms=100")
	b := s.browser()
	b.await("/", having("Healthy")).want(http.StatusOK, "On time", "file://"+folder)
	testutil.Must(t, os.Rename(folder, folder+".away"))
	b.await("/", having("Work with the bucket fails")).want(http.StatusOK, "!Healthy", "!On time", "<th>Error")
}
