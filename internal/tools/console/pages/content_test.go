package pages_test

import (
	"fmt"
	"net/http"
	"net/url"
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
		"/topics/orders/key?key=" + query, "/topics/orders/search?key=" + query, "/topics/orders/record?offset=0",
		"/topics/orders/search?topics=" + query, "/topics/orders/tail?key=" + query,
		"/topics/orders/records?offset=" + query, "/plan?throughput=" + query, "/topics/orders?group=" + query,
	} {
		if r := b.get(path).want(http.StatusOK, markup); strings.Contains(r.raw, "<script>") {
			t.Errorf("%s has the markup itself", path)
		}
	}
	b.get("/topics/orders/records").want(http.StatusOK, `a\u202eb`, "!\u202e", "ff001b", ">hex<", ">null<", ">empty<",
		">start of 10,001 bytes<", "aéé", "!\ufffd")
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
