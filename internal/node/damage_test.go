package node_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// finishTime is enough for a journal file to get its directory.
const finishTime = 2 * time.Minute

func withOneNode(t *testing.T, test func(t *testing.T, s *simulated)) {
	synctest.Test(t, func(t *testing.T) {
		s := simulate(t, peertest.New(), 0, "transaction.state.log.num.partitions=1")
		startAll(t, s)
		test(t, s)
	})
}

// editFiles lets edit change the content of each data file in place, and fails if it changes none.
func (s *simulated) editFiles(edit func(id datafile.ID, content []byte)) {
	s.t.Helper()
	changed := false
	for _, name := range testutil.Get(s.files.List(datafile.Folder)) {
		id, _ := datafile.ParseName(name)
		file := testutil.Get(s.files.Open(id.Name()))
		content := make([]byte, testutil.Get(file.Size()))
		_, _ = file.ReadAt(content, 0)
		before := bytes.Clone(content)
		edit(id, content)
		if !bytes.Equal(before, content) {
			changed = true
			testutil.Get(file.WriteAt(content, 0))
			testutil.Must(s.t, file.Sync())
		}
		testutil.Must(s.t, file.Close())
	}
	if !changed {
		s.t.Fatal("no data file has what was to be damaged")
	}
}

func (s *simulated) replace(old, with string) {
	s.t.Helper()
	s.editFiles(func(_ datafile.ID, content []byte) {
		copy(content, bytes.ReplaceAll(content, []byte(old), []byte(with)))
	})
}

// offline runs change while some nodes are down, with all of their files finished.
func offline(t *testing.T, change func(), nodes ...*simulated) {
	time.Sleep(finishTime)
	for _, s := range nodes {
		s.kill()
	}
	change()
	startAll(t, nodes...)
	time.Sleep(20 * time.Second)
}

// repair returns what a repair of the node's replicas leaves or drops.
func (s *simulated) repair(query ext.RepairQuery) string {
	s.t.Helper()
	s.socket = s.dialKafka()
	reply := s.ask(ext.Request(query)).(*ext.Message[ext.RepairReply]).Body
	testutil.Equal(s.t, verdict(reply.ErrorCode), "ok")
	var lines []string
	for _, d := range reply.Replicas {
		lines = append(lines, fmt.Sprintf("lost %v dropped %v unanswered %v", d.Lost, d.Dropped, d.Unanswered))
	}
	return strings.Join(lines, "; ")
}

func (s *simulated) client(options ...kgo.Opt) *kgo.Client {
	dial := s.network.Dialer("client")
	client := testutil.Get(kgo.NewClient(append(options, kgo.SeedBrokers(s.host+":9092"), kgo.DisableClientMetrics(),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) }))...))
	s.t.Cleanup(client.Close)
	return client
}

// poll returns the values that a consumer gets in half a minute.
func poll(client *kgo.Client) string {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	var values []string
	for ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return strings.Join(values, " ")
}

func (s *simulated) consume(t topic) string {
	client := s.client(kgo.ConsumeTopics(t.name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	return poll(client)
}

// holds lists the values in the node's own replica, and its markers.
func (s *simulated) holds(t topic) string {
	s.t.Helper()
	var values []string
	for _, id := range s.Parts().Store.Replicas() {
		if id.Topic != t.id {
			continue
		}
		l := testutil.Get(s.Parts().Store.Log(id, nil, now()))
		testutil.Must(s.t, l.Records().Scan(func(r *batch.Record) bool {
			value := string(r.Value)
			if marker, err := r.Marker(); err == nil && len(r.Key) == 4 {
				value = map[bool]string{true: "COMMIT", false: "ABORT"}[marker.Commit]
			}
			values = append(values, value)
			return true
		}))
		l.Release()
	}
	return strings.Join(values, " ")
}

func (s *simulated) writeAll(t topic, records ...string) {
	s.t.Helper()
	for _, record := range records {
		if got := s.write(t, record); !strings.HasPrefix(got, "ok") {
			s.t.Fatalf("writing %s: %s", record, got)
		}
	}
}

func TestDamageToTheOnlyCopyCostsOneBatch(t *testing.T) {
	withOneNode(t, func(t *testing.T, s *simulated) {
		orders := s.createOn("orders", 0)
		s.writeAll(orders, "first", "amount:100", "3rd")
		offline(t, func() { s.replace("amount:100", "amount:900") }, s)

		consumer := s.client(kgo.ConsumeTopics(orders.name))
		testutil.Equal(t, poll(consumer), "first")
		s.wantFetch(fetchRequest(orders, at(0, 1)), "p0 KAFKA_STORAGE_ERROR")
		s.wantFetch(fetchRequest(orders, at(0, 2)), "p0 2:3rd")
		testutil.Equal(t, s.write(orders, "fourth"), "ok 3")
		testutil.Equal(t, s.lookUp(orders, 0).Offset, 0)
		testutil.Equal(t, s.lookUp(orders, now()).Offset, 3)
		s.wantMetrics("damaged_replicas 1", "lost_offsets 1")
		testutil.Equal(t, s.repair(ext.RepairQuery{Topic: "orders"}), "lost [1] dropped [] unanswered []")

		testutil.Equal(t, s.repair(ext.RepairQuery{Topic: "orders", AcceptLoss: true}),
			"lost [] dropped [1] unanswered []")
		testutil.Equal(t, poll(consumer), "3rd fourth")
		s.kill()
		startAll(t, s)
		testutil.Equal(t, s.holds(orders), "first 3rd fourth")
		s.wantMetrics("damaged_replicas 0", `cluster_data_loss_events_total{cause="damaged_records"} 1`)
	})
}

func TestRestoredFileHealsWithoutAReplica(t *testing.T) {
	withOneNode(t, func(t *testing.T, s *simulated) {
		orders := s.createOn("orders", 0)
		s.writeAll(orders, "first", "amount:100")
		offline(t, func() { s.replace("amount:100", "amount:900") }, s)
		testutil.Equal(t, s.consume(orders), "first")
		s.replace("amount:900", "amount:100")
		time.Sleep(time.Minute)
		testutil.Equal(t, s.consume(orders), "first amount:100")
	})
}

func TestDamagedIndexCostsNoBatch(t *testing.T) {
	withOneNode(t, func(t *testing.T, s *simulated) {
		orders, other := s.createOn("orders", 0), s.createOn("other", 0)
		for _, record := range []string{"a", "b", "c"} {
			s.writeAll(orders, record)
			s.writeAll(other, "x")
		}
		for range 2 { // in a journal file, and then in the pack that healing has written
			offline(t, func() {
				files := datafile.NewFiles(s.files, 1)
				defer files.Close()
				s.editFiles(func(id datafile.ID, content []byte) {
					listings, _ := files.Directory(id)
					for _, listing := range listings {
						clear(content[listing.Index.Position:][:int(listing.Index.Batches)*datafile.EntryBytes])
					}
				})
			}, s)
			testutil.Equal(t, s.consume(orders), "a b c")
		}
	})
}

func TestReplicasHealEachOther(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		startAll(t, nodes...)
		orders := nodes[0].createOn("orders", 0, 1)
		nodes[0].writeAll(orders, "first", "amount:100", "amount:200", "last")
		offline(t, func() {
			nodes[0].replace("amount:100", "amount:900")
			nodes[1].replace("amount:200", "amount:900")
		}, nodes...)
		testutil.Equal(t, nodes[0].consume(orders), "first amount:100 amount:200 last")
		time.Sleep(15 * time.Minute) // the scrub finds the follower's
		for _, s := range nodes[:2] {
			testutil.Equal(t, s.holds(orders), "first amount:100 amount:200 last")
		}
	})
}

func TestMissingFilesAreHealed(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		startAll(t, nodes...)
		orders := nodes[0].createOn("orders", 0, 1)
		nodes[0].writeAll(orders, "first", "second")
		offline(t, func() {
			nodes[1].editFiles(func(_ datafile.ID, content []byte) {
				if bytes.Contains(content, []byte("second")) {
					clear(content)
				}
			})
		}, nodes[1])
		testutil.Equal(t, nodes[1].repair(ext.RepairQuery{Topic: "orders"}), "")
		testutil.Equal(t, nodes[1].holds(orders), "first second")
	})
}

func TestTheLastGoodCopyIsWaitedFor(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		startAll(t, nodes...)
		orders := nodes[0].createOn("orders", 0, 1)
		nodes[0].writeAll(orders, "first", "amount:100", "last")
		offline(t, func() { nodes[0].replace("amount:100", "amount:900") }, nodes[0])
		nodes[1].kill()
		time.Sleep(20 * time.Second)

		accept := ext.RepairQuery{Topic: "orders", AcceptLoss: true}
		testutil.Equal(t, nodes[0].repair(accept), "lost [1] dropped [] unanswered [1]")
		shrunk, err := kadm.NewClient(nodes[0].client()).AlterPartitionAssignments(t.Context(),
			kadm.AlterPartitionAssignmentsReq{"orders": {0: {0}}})
		testutil.Must(t, err)
		if refusal := shrunk["orders"][0].ErrMessage; !strings.Contains(refusal, "only good copy") {
			t.Errorf("dropping the good replica was answered with %q", refusal)
		}
		startAll(t, nodes[1])
		time.Sleep(10 * time.Second)
		testutil.Equal(t, nodes[0].holds(orders), "first amount:100 last")
	})
}

func TestNewReplicaWaitsAtTheLeadersDamage(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		startAll(t, nodes...)
		orders := nodes[0].createOn("orders", 0)
		nodes[0].writeAll(orders, "first", "amount:100", "third", "amount:100")
		offline(t, func() { nodes[0].replace("amount:100", "amount:900") }, nodes[0])
		testutil.Get(kadm.NewClient(nodes[0].client()).AlterPartitionAssignments(t.Context(),
			kadm.AlterPartitionAssignmentsReq{"orders": {0: {1}}}))
		time.Sleep(time.Minute)
		testutil.Equal(t, fmt.Sprint(nodes[0].partition(orders).ISR), "[0]")
		testutil.Equal(t, nodes[0].repair(ext.RepairQuery{Topic: "orders", AcceptLoss: true}),
			"lost [] dropped [1 3] unanswered []")
		time.Sleep(time.Minute)
		testutil.Equal(t, fmt.Sprint(nodes[0].partition(orders).Replicas), "[1]")
		testutil.Equal(t, nodes[1].holds(orders), "first third")
	})
}

// One replica compacts, and forgets a tombstone, while the other is down. The other must not keep the deleted key.
func TestHealingFromACompactedLogRevivesNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := peertest.New()
		nodes := []*simulated{
			simulate(t, network, 0, threePeers), simulate(t, network, 1, threePeers, "log.cleaner.enable=false"),
			simulate(t, network, 2, threePeers),
		}
		startAll(t, nodes...)
		table := nodes[0].createOn("table", 0, 1)
		for _, setting := range [][2]string{
			{"cleanup.policy", "compact"}, {"segment.ms", "1000"}, {"delete.retention.ms", "1000"},
			{"min.cleanable.dirty.ratio", "0"},
		} {
			nodes[0].configure(table, setting[0], setting[1])
		}
		producer := nodes[0].client(kgo.DefaultProduceTopic(table.name), kgo.DisableIdempotentWrite())
		for _, r := range []*kgo.Record{
			kgo.KeyStringRecord("doomed-key", "old"), kgo.KeyStringRecord("kept", "kept"), {Key: []byte("doomed-key")},
			kgo.KeyStringRecord("last", "last"),
		} {
			testutil.Must(t, producer.ProduceSync(t.Context(), r).FirstErr())
			time.Sleep(5 * time.Second)
		}
		offline(t, func() { nodes[1].replace("doomed-key\x01", "doomed-kez\x01") }, nodes[1])
		testutil.Equal(t, nodes[0].holds(table), "kept last")
		testutil.Equal(t, nodes[1].repair(ext.RepairQuery{Topic: "table"}), "")
		testutil.Equal(t, nodes[1].holds(table), "kept last")
	})
}

func TestLostMarkersAreWrittenAnew(t *testing.T) {
	withOneNode(t, func(t *testing.T, s *simulated) {
		orders := s.createOn("orders", 0)
		producer := s.client(kgo.DefaultProduceTopic(orders.name), kgo.TransactionalID("writer"))
		for _, value := range []string{"no-1", "yes-1", "no-2", "yes-2"} {
			testutil.Must(t, producer.BeginTransaction())
			testutil.Must(t, producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
			testutil.Must(t, producer.EndTransaction(t.Context(), kgo.TransactionEndTry(value[0] == 'y')))
		}
		producer.Close()
		offline(t, func() {
			// The value of a marker is a version and an epoch, which are all zero here.
			s.replace("\x08\x00\x00\x00\x00\x0c\x00", "\x08\x00\x00\x00\x00\x0c\x01")
			s.replace("\x08\x00\x00\x00\x01\x0c\x00", "\x08\x00\x00\x00\x01\x0c\x01")
		}, s)
		testutil.Equal(t, s.repair(ext.RepairQuery{Topic: "orders", AcceptLoss: true}),
			"lost [] dropped [1 3 5 7] unanswered []")
		testutil.Equal(t, s.holds(orders), "no-1 ABORT yes-1 COMMIT no-2 ABORT yes-2 COMMIT")
		testutil.Equal(t, s.consume(orders), "yes-1 yes-2")
	})
}

func TestDamageInACoordinatorsLogSparesTheOthers(t *testing.T) {
	withOneNode(t, func(t *testing.T, s *simulated) {
		orders := s.createOn("orders", 0)
		for _, name := range []string{"before", "unlucky", "after"} {
			s.commit(name, orders, 7)
			_, _, err := s.client(kgo.TransactionalID(name)).ProducerID(t.Context())
			testutil.Must(t, err)
		}
		offline(t, func() { s.replace("unlucky", "unlocky") }, s)
		admin := kadm.NewClient(s.client())
		testutil.Equal(t, fmt.Sprint(testutil.Get(admin.ListGroups(t.Context())).Groups()), "[after before]")
		testutil.Equal(t, testutil.Get(admin.FetchOffsets(t.Context(), "after"))["orders"][0].At, 7)
		listed := s.ask(&kmsg.ListTransactionsRequest{}).(*kmsg.ListTransactionsResponse)
		testutil.Equal(t, len(listed.TransactionStates), 2)
		s.commit("unlucky", orders, 8)
		s.wantMetrics("damaged_replicas 2")
		testutil.Equal(t, s.repair(ext.RepairQuery{Topic: kafka.OffsetsTopic}), "lost [2-3] dropped [] unanswered []")
	})
}
