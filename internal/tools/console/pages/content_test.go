package pages_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
)

func TestLookingChangesNothing(t *testing.T) {
	s := start(t, 1, "auto.create.topics.enable=true")
	b := s.browser()
	for _, path := range everyPage {
		status := http.StatusOK
		if strings.Contains(path, "orders") || strings.Contains(path, "shop") {
			status = http.StatusNotFound
		}
		r := b.get(path).want(status)
		if policy := r.header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") ||
			r.header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s has the headers %v", path, r.header)
		}
		b.do(b.request(http.MethodPost, path, nil)).want(http.StatusMethodNotAllowed)
	}
	b.get("/topics").want(http.StatusOK, "No topics yet")
	b.get("/groups").want(http.StatusOK, "No groups yet")
	b.get("/topics/no%20name").want(http.StatusNotFound, "No such topic")
	b.get("/assets/any/..%2ftemplates%2flogin.html").want(http.StatusBadRequest)
	if topics := testutil.Get(s.admin.ListTopicsWithInternal(t.Context())); len(topics) > 0 {
		t.Errorf("the console has created %v", topics.Names())
	}
}

func TestTextStaysText(t *testing.T) {
	const markup = `"><script>alert(1)</script>`
	s := start(t, 1)
	s.create("orders", 1)
	s.produce(
		&kgo.Record{
			Topic: "orders", Key: []byte(markup), Value: []byte(markup),
			Headers: []kgo.RecordHeader{{Key: markup, Value: []byte("a\u202eb")}, {Key: "nothing"}},
		},
		&kgo.Record{Topic: "orders", Key: []byte{0xff, 0, 0x1b}, Value: []byte{}},
		&kgo.Record{Topic: "orders", Value: []byte("a" + strings.Repeat("é", 5000))},
	)
	s.commit(markup, "orders", 1)
	b, query := s.browser(), url.QueryEscape(markup)
	for _, path := range []string{
		"/topics/orders/records", "/topics/orders", "/groups", "/group?id=" + query, "/topics?search=" + query,
		"/topics/orders/key?key=" + query,
		"/topics/orders/records?offset=" + query, "/plan?throughput=" + query, "/topics/orders?group=" + query,
	} {
		if r := b.get(path).want(http.StatusOK, markup); strings.Contains(r.raw, "<script>") {
			t.Errorf("%s has the markup itself", path)
		}
	}
	b.get("/topics/orders/records").want(http.StatusOK, `a\u202eb`, "!\u202e", "ff001b", ">hex<", ">null<", ">empty<",
		">start of 10,001 bytes<", "aéé", "!\ufffd")
}

var listedOffset = regexp.MustCompile(`<th scope="row" class="num">(\d+)`)

func (r reply) wantOffsets(newest, oldest, count int) reply {
	r.Helper()
	found := listedOffset.FindAllStringSubmatch(r.raw, -1)
	if len(found) != count || found[0][1] != fmt.Sprint(newest) || found[count-1][1] != fmt.Sprint(oldest) {
		r.Fatalf("%s lists %v, want %d from %d to %d", r.url, found, count, newest, oldest)
	}
	return r
}

func TestRecordPages(t *testing.T) {
	s := start(t, 1)
	s.create("orders", 2)
	var records []*kgo.Record
	for range 120 {
		records = append(records, &kgo.Record{Topic: "orders", Value: []byte("v")})
	}
	s.produce(records...)
	b, path := s.browser(), "/topics/orders/records"
	b.get(path).wantOffsets(119, 70, 50).want(http.StatusOK, `offset=20">Older`, "!Newer")
	b.get(path+"?offset=20").wantOffsets(69, 20, 50).want(http.StatusOK, `offset=0">Older`, `offset=70">Newer`)
	b.get(path+"?offset=9223372036854775807").want(http.StatusOK, "No records here")
	b.get(path+"?partition=1").want(http.StatusOK, "No records here")
	b.get(path+"?partition=2").want(http.StatusOK, "Give a number from 0 to 1")
	b.get(path+"?offset=-1").want(http.StatusOK, "is not an offset")

	transactional := s.connect(kgo.TransactionalID("t"))
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		testutil.Get(0, transactional.BeginTransaction())
		testutil.Get(transactional.ProduceSync(t.Context(), &kgo.Record{
			Topic: "orders", Partition: 1, Value: fmt.Append(nil, "committed=", end),
		}).First())
		testutil.Get(0, transactional.EndTransaction(t.Context(), end))
	}
	r := b.await(path+"?partition=1", func(r reply) bool { return r.has("committed=true") }).wantOffsets(2, 0, 2)
	if newer, older, _ := strings.Cut(r.raw, "committed=true"); strings.Contains(newer, "Aborted") ||
		!strings.Contains(older, "Aborted") {
		t.Errorf("the wrong records are marked:\n%s", r.raw)
	}
}

func TestRecordPagesAreBounded(t *testing.T) {
	s := start(t, 1)
	s.create("orders", 1)
	huge := s.connect(kgo.ProducerBatchMaxBytes(16<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for range 5 {
		record := &kgo.Record{
			Topic: "orders", Value: bytes.Repeat([]byte("x"), 12<<20), Headers: make([]kgo.RecordHeader, 1000),
		}
		testutil.Get(huge.ProduceSync(t.Context(), record).First())
	}
	r := s.browser().get("/topics/orders/records").wantOffsets(2, 0, 3).want(http.StatusOK, `offset=3">Newer`,
		"and 984 more")
	if len(r.raw) > 32<<10 {
		t.Errorf("the page has %d bytes", len(r.raw))
	}
}

func TestListsArePaged(t *testing.T) {
	s := start(t, 1)
	var names []string
	for i := range 60 {
		names = append(names, fmt.Sprintf("t%02d", i))
	}
	testutil.Get(s.admin.CreateTopics(t.Context(), 60, 1, nil, names...))
	for _, name := range names {
		s.commit("g"+name, "t00", 0)
	}
	b := s.browser()
	b.get("/topics").want(http.StatusOK, "t49", "!t50", "1–50 of 61", "?topics=2")
	b.get("/topics?topics=99").want(http.StatusOK, "!t49", "t50", "__consumer_offsets")
	b.get("/topics?search=T5").want(http.StatusOK, "!t49", "t59")
	b.get("/groups?groups=-1").want(http.StatusOK, "gt49", "!gt50")
	b.get("/topics/t00?groups=2").want(http.StatusOK, "partition=49", "!partition=50", "!gt49", "gt50")
	b.get("/group?id=gt00&partitions=2").want(http.StatusOK, "!partition=49", "partition=50")
}

func TestPlanner(t *testing.T) {
	b := start(t, 1).browser()
	b.get("/plan?topic=").want(http.StatusOK, "throughput", `role="alert"`)
	b.get("/plan?throughput=fast").want(http.StatusOK, `"fast"`, "!Fewer or more")
	b.get("/plan?throughput=100MB/s&consumer_rate=20MB/s&pinned_partitions=2").want(http.StatusOK, "(infeasible)")
	for _, query := range []string{
		"throughput=5records/s", "throughput=900GB/s&handler_time=1ms&record_size=1MB",
		"throughput=1MB/s&consumers=5&priced=true",
		"throughput=1MB/s&consumer_rate=1KB/s&group_type=share&target=kafka",
		"current_partitions=12&pinned_partitions=18", "throughput=1GB/s&network=1Gbit/s&broker_count=2&target=kafka",
	} {
		b.get("/plan?"+query).want(http.StatusOK, "Arithmetic and assumptions", "!NaN")
	}
}
