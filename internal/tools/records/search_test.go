package records_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/position"
	"github.com/partita-log/partita/internal/tools/records"
	"github.com/partita-log/partita/partitatest"
)

// searchRig has no Steps, so it sees its cluster as it would Apache Kafka.
type searchRig struct {
	records.Cluster
	t     *testing.T
	nodes *partitatest.Cluster
	admin *kadm.Client
	clock time.Time
}

func newSearchRig(t *testing.T, options ...partitatest.Option) *searchRig {
	r := &searchRig{t: t, nodes: partitatest.Start(t, options...), clock: time.Now().Add(-time.Hour)}
	r.Client, r.Patience = r.connect(), time.Minute
	r.admin = kadm.NewClient(r.Client)
	return r
}

func (r *searchRig) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.nodes.Addrs()...), kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10*time.Millisecond))...)
	testutil.Must(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

func (r *searchRig) write(topic string, all ...*kgo.Record) {
	r.t.Helper()
	for _, record := range all {
		r.clock = r.clock.Add(time.Millisecond)
		record.Topic = topic
		if record.Timestamp.IsZero() {
			record.Timestamp = r.clock
		}
	}
	testutil.Must(r.t, r.connect().ProduceSync(r.t.Context(), all...).FirstErr())
}

// writeKeys writes 600 keys once each.
func (r *searchRig) writeKeys(topic, value string, place func(key []byte) int32) {
	var all []*kgo.Record
	for i := range 600 {
		key := fmt.Append(nil, "user-", i)
		all = append(all, &kgo.Record{Key: key, Value: []byte(value), Partition: place(key)})
	}
	r.write(topic, all...)
}

func by(hash partitioner.Hash, count int32) func([]byte) int32 {
	return func(key []byte) int32 { return hash.Partition(key, count) }
}

func (r *searchRig) search(query records.Query) (string, *records.Result) {
	r.t.Helper()
	var values []string
	result, err := r.Search(r.t.Context(), query, func(record *records.Record) {
		values = append(values, string(record.Value))
	})
	testutil.Must(r.t, err)
	return strings.Join(values, " "), result
}

func keyQuery(topic, key string) records.Query {
	return records.Query{Topics: []string{topic}, Keys: [][]byte{[]byte(key)}}
}

func countSkipped(result *records.Result) int {
	return len(slices.DeleteFunc(slices.Clone(result.Parts), func(p records.Part) bool { return !p.Skipped }))
}

func TestKeyIsFoundForEveryHashAndEarlierCount(t *testing.T) {
	t.Parallel()
	r := newSearchRig(t, partitatest.Topic("grown", 3, "growth.order=off"), partitatest.Topic("mixed", 12))
	r.CheapBytes = 1
	for _, count := range []int{3, 7, 12} {
		if count > 3 {
			testutil.Must(t, testutil.Get(r.admin.UpdatePartitions(t.Context(), count, "grown")).Error())
		}
		r.writeKeys("grown", fmt.Sprint(count), by(partitioner.CRC32, int32(count)))
	}
	var hashes []string
	for hash := range partitioner.All.Hashes() {
		hashes = append(hashes, hash.String())
		r.writeKeys("mixed", hash.String(), by(hash, 12))
	}
	for i := range 20 {
		found, result := r.search(keyQuery("grown", fmt.Sprint("user-", i)))
		testutil.Equal(t, found, "3 7 12")
		testutil.Equal(t, countSkipped(result) >= 9, true)
		testutil.Equal(t, result.Complete(), false)
		testutil.Equal(t, result.FellShort(), false)
		testutil.Equal(t, result.Placed["grown"], "crc32 over 3 or 7 or 12 partitions")

		found, _ = r.search(keyQuery("mixed", fmt.Sprint("user-", i)))
		testutil.Equal(t, found, strings.Join(hashes, " "))
	}
}

func TestNothingIsSaidOfPartitionsThatWereNotRead(t *testing.T) {
	t.Parallel()
	r := newSearchRig(t, partitatest.Topic("hashed", 8), partitatest.Topic("dealt", 8))
	r.writeKeys("hashed", "v", by(partitioner.Murmur2, 8))
	dealt := int32(0)
	for _, value := range []string{"a", "b", "c"} {
		r.writeKeys("dealt", value, func([]byte) int32 { dealt++; return dealt % 7 })
	}
	found, result := r.search(keyQuery("hashed", "user-1"))
	testutil.Equal(t, found, "v")
	testutil.Equal(t, result.Summary()[:22], "1 match in 600 records") // a small topic is read whole
	testutil.Equal(t, len(result.Caveats()), 0)

	r.CheapBytes = 1
	_, result = r.search(keyQuery("hashed", "user-1"))
	testutil.Equal(t, countSkipped(result), 7)
	testutil.Equal(t, strings.HasSuffix(result.Summary(), "which may not be all"), true)
	testutil.Equal(t, strings.Contains(result.Caveats()[0], "of hashed was not read"), true)

	all := keyQuery("hashed", "user-1")
	all.AllPartitions = true
	for query, want := range map[*records.Query]string{
		&all: "v", new(keyQuery("hashed", "nobody")): "", new(keyQuery("dealt", "user-1")): "a b c",
	} {
		found, result = r.search(*query)
		testutil.Equal(t, found, want)
		testutil.Equal(t, result.Complete(), true)
	}
}

func TestTimeRangeHoldsAgainstEachRecord(t *testing.T) {
	t.Parallel()
	r := newSearchRig(t, partitatest.Topic("events", 1))
	minute := func(n int) time.Time { return r.clock.Truncate(time.Hour).Add(time.Duration(n) * time.Minute) }
	r.clock = minute(0)
	for _, n := range []int{1, 5, 2, 9, 4, 7, 3} {
		r.write("events", &kgo.Record{Value: fmt.Append(nil, n), Timestamp: minute(n)})
	}
	query := records.Query{Topics: []string{"events"}, From: position.Position{Kind: position.AtTime, Time: minute(3)}}
	found, _ := r.search(query)
	testutil.Equal(t, found, "5 2 9 4 7 3") // alone, it is a place to start
	query.To = &position.Position{Kind: position.AtTime, Time: minute(7)}
	found, _ = r.search(query)
	testutil.Equal(t, found, "5 4 3")
	query.To = &position.Position{Kind: position.Exact, N: 4}
	found, _ = r.search(query)
	testutil.Equal(t, found, "5 9")
}

func TestResumedSearchesMeetEveryRecordOnce(t *testing.T) {
	t.Parallel()
	r := newSearchRig(t, partitatest.Topic("log-a", 3), partitatest.Topic("log-b", 2), partitatest.Topic("other", 1))
	r.write("other", &kgo.Record{Key: []byte("k"), Value: []byte("other")})
	var want []string
	for i := range 20 {
		value := fmt.Sprintf("%02d", i)
		want = append(want, value)
		padding := []kgo.RecordHeader{{Key: "pad", Value: make([]byte, i%3*400_000)}}
		r.write([]string{"log-a", "log-b"}[i%2],
			&kgo.Record{Key: []byte("k"), Value: []byte(value), Headers: padding, Partition: int32(i / 2 % 2)})
	}
	for _, keys := range [][][]byte{nil, {[]byte("k")}} {
		for limits, cut := range map[records.Limits]records.Cut{
			{Matches: 3}: records.CutMatches, {Bytes: 1}: records.CutBytes, {Matches: 20}: records.NotCut,
		} {
			query := records.Query{Pattern: regexp.MustCompile("^log-"), Keys: keys, Limits: limits}
			found, result := r.search(query)
			testutil.Equal(t, result.Cut, cut)
			testutil.Equal(t, result.Complete(), cut == records.NotCut)
			got := strings.Fields(found)
			for len(result.Rest()) > 0 {
				query.Resume = testutil.Get(records.ParsePositions(result.Rest().String()))
				found, result = r.search(query)
				got = append(got, strings.Fields(found)...)
			}
			if keys == nil || cut == records.CutBytes {
				slices.Sort(got)
			}
			testutil.DeepEqual(t, got, want)
		}
	}
}

func TestIsolation(t *testing.T) {
	t.Parallel()
	r := newSearchRig(t, partitatest.Topic("ledger", 1))
	writer := r.connect(kgo.TransactionalID("books"), kgo.TransactionTimeout(10*time.Minute))
	for _, value := range []string{"aborted", "committed", "aborted", "open"} {
		testutil.Must(t, writer.BeginTransaction())
		testutil.Must(t, writer.ProduceSync(t.Context(), &kgo.Record{Topic: "ledger", Value: []byte(value)}).FirstErr())
		if value != "open" {
			testutil.Must(t, writer.EndTransaction(t.Context(), value == "committed"))
		}
	}
	query := records.Query{Topics: []string{"ledger"}}
	found, result := r.search(query)
	testutil.Equal(t, found, "aborted committed aborted open")
	testutil.Equal(t, len(result.Caveats()), 0)
	query.Isolation = records.Committed
	found, result = r.search(query)
	testutil.Equal(t, found, "committed")
	testutil.DeepEqual(t, result.Caveats(),
		[]string{"partition 0 of ledger has an open transaction, and was not read from there on"})
	query.Isolation, query.Where = records.Marked, func(r *records.Record) bool { return r.Aborted }
	found, _ = r.search(query)
	testutil.Equal(t, found, "aborted aborted")
}

func TestLossesDuringASearchAreTold(t *testing.T) {
	t.Parallel()
	r := newSearchRig(t, partitatest.Topic("short", 1), partitatest.Topic("doomed", 1))
	writer := r.connect(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for range 8 {
		for _, topic := range []string{"short", "doomed"} {
			record := &kgo.Record{Topic: topic, Value: make([]byte, 600_000)}
			testutil.Must(t, writer.ProduceSync(t.Context(), record).FirstErr())
		}
	}
	during := func(topic string, harm func()) *records.Result {
		_, result := r.search(records.Query{Topics: []string{topic}, OnProgress: func(records.Progress) {
			harm()
			harm = func() {}
		}})
		testutil.Equal(t, result.FellShort(), true)
		return result
	}
	result := during("short", func() {
		var offsets kadm.Offsets
		offsets.AddOffset("short", 0, 6, -1)
		testutil.Must(t, testutil.Get(r.admin.DeleteRecords(t.Context(), offsets)).Error())
	})
	testutil.Equal(t, result.Matches+result.Parts[0].Deleted, 8)
	result = during("doomed", func() { testutil.Get(r.admin.DeleteTopic(t.Context(), "doomed")) })
	testutil.Equal(t, result.Parts[0].Err, records.ErrDeleted)

	_, err := r.Search(t.Context(), records.Query{Topics: []string{"doomed"}}, nil)
	testutil.Equal(t, errors.Is(err, kerr.UnknownTopicOrPartition), true)
}

func TestOfflinePartitionLeavesTheOthersReadable(t *testing.T) {
	t.Parallel()
	r := newSearchRig(t, partitatest.Nodes(3))
	testutil.Get(r.admin.CreateTopic(t.Context(), 3, 1, nil, "lonely"))
	r.write("lonely", &kgo.Record{Value: []byte("v")}, &kgo.Record{Value: []byte("v"), Partition: 1},
		&kgo.Record{Value: []byte("v"), Partition: 2})
	described := testutil.Get(r.admin.Metadata(t.Context(), "lonely"))
	lost := int32(0)
	if described.Topics["lonely"].Partitions[lost].Leader == described.Controller {
		lost++
	}
	r.nodes.Kill(described.Topics["lonely"].Partitions[lost].Leader)
	r.Patience = 300 * time.Millisecond
	var result *records.Result
	testutil.Until(t, "the running nodes answer within the patience", func() bool {
		result, _ = r.Search(t.Context(), records.Query{Topics: []string{"lonely"}}, func(*records.Record) {})
		return result != nil && result.Matches == 2
	})
	testutil.Equal(t, result.Complete(), false)
	testutil.Equal(t, result.Rest().String(), fmt.Sprintf("lonely:%d=-1", lost))
}

func TestTailFollowsNewPartitions(t *testing.T) {
	t.Parallel()
	r := newSearchRig(t, partitatest.Topic("live", 1))
	r.write("live", &kgo.Record{Value: []byte("old")})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var values []string
	written := false
	query := records.Query{
		Topics: []string{"live"}, From: position.Position{Kind: position.BeforeEnd}, Limits: records.Limits{Matches: 2},
	}
	_, err := r.Tail(ctx, query, func(record *records.Record) { values = append(values, string(record.Value)) },
		func(*records.Result) {
			if !written {
				written = true
				testutil.Get(r.admin.UpdatePartitions(ctx, 2, "live"))
				r.write("live", &kgo.Record{Value: []byte("new")}, &kgo.Record{Value: []byte("new"), Partition: 1})
			}
		})
	testutil.Must(t, err)
	testutil.DeepEqual(t, values, []string{"new", "new"})
}
