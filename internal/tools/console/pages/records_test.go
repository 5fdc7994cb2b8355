package pages_test

import (
	"bytes"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
)

// all returns the first group of each match.
func (r reply) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(r.raw, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func (r reply) offsets() (offsets []int) {
	for _, text := range r.all(`<th scope="row" class="num">(\d+)`) {
		offsets = append(offsets, testutil.Get(strconv.Atoi(text)))
	}
	return offsets
}

func (r reply) wantOffsets(first, last, count int) reply {
	r.Helper()
	if found := r.offsets(); len(found) != count || found[0] != first || found[count-1] != last {
		r.Fatalf("%s lists %v, want %d from %d to %d", r.url, found, count, first, last)
	}
	return r
}

func (r reply) wantMarked(offsets ...string) reply {
	r.Helper()
	testutil.DeepEqual(r, r.all(`id="asked"[^<]*<th[^>]*>(\d+)`), offsets)
	return r
}

// follow returns the page that a link leads to, if there is such a link.
func (b browser) follow(r reply, label string) (reply, bool) {
	links := r.all(`href="([^"]*)"[^>]*>` + label + `<`)
	if len(links) == 0 {
		return r, false
	}
	return b.get(testutil.Get(r.url.Parse(links[0])).RequestURI()).want(http.StatusOK), true
}

// wantEachOnce pages from the newest record to the oldest, and back.
func (b browser) wantEachOnce(path string, oldestFirst []int, pages int) {
	b.Helper()
	r := b.get(path).want(http.StatusOK, "!Newer<")
	for _, label := range []string{"Older", "Newer"} {
		var met []int
		turned := 0
		for more := true; more && turned <= pages; turned++ {
			page := r.offsets()
			slices.Reverse(page)
			if label == "Older" {
				met = append(page, met...)
			} else {
				met = append(met, page...)
			}
			r, more = b.follow(r, label)
		}
		if !slices.Equal(met, oldestFirst) || turned != pages {
			b.Fatalf("%s met %v on %d pages, want %v on %d", label, met, turned, oldestFirst, pages)
		}
	}
}

func upTo(end int) (numbers []int) {
	for n := range end {
		numbers = append(numbers, n)
	}
	return numbers
}

var noon = time.Now().UTC().Add(-24 * time.Hour).Truncate(24 * time.Hour).Add(12 * time.Hour)

// fill writes records to partition 0, a second apart from yesterday's noon on.
func (s *site) fill(topic string, count int, value func(i int) []byte) {
	var records []*kgo.Record
	for i := range count {
		records = append(records, &kgo.Record{
			Topic: topic, Key: fmt.Append(nil, "k", i), Value: value(i),
			Timestamp: noon.Add(time.Duration(i) * time.Second),
		})
	}
	client := s.connect(kgo.ProducerBatchCompression(kgo.NoCompression()))
	testutil.Must(s, client.ProduceSync(s.Context(), records...).FirstErr())
}

func small(i int) []byte { return fmt.Appendf(nil, `{"n":%d}`, i) }

func TestLinksMeetEveryLargeRecordOnce(t *testing.T) {
	s := start(t, 1)
	s.create("orders", 1)
	value := append(bytes.Repeat([]byte("x"), 250_000), "the end"...)
	s.fill("orders", 120, func(int) []byte { return value })
	b := s.browser()
	b.wantEachOnce("/topics/orders/records", upTo(120), 3)

	r, _ := b.follow(b.get("/topics/orders/records").want(http.StatusOK, "!the end", "!as much as"), "Open")
	r.want(http.StatusOK, "offset 119", string(value), "!too large")
	r = b.get("/topics/orders/record?offset=7&download=value").want(http.StatusOK)
	if r.raw != string(value) || r.header.Get("Content-Disposition") != `attachment; filename="orders-0-7.value"` {
		t.Errorf("the download has %d bytes and the headers %v", len(r.raw), r.header)
	}
}

func TestLinksMeetEveryCompactedRecordOnce(t *testing.T) {
	s := start(t, 1, "log.cleaner.backoff.ms=5")
	testutil.Get(s.admin.CreateTopic(t.Context(), 1, -1, map[string]*string{
		"cleanup.policy": new("compact"), "segment.ms": new("1"), "min.cleanable.dirty.ratio": new("0"),
		"max.compaction.lag.ms": new("1"),
	}, "table"))
	s.fill("table", 70, small)
	var updates []*kgo.Record
	for i := range 5000 {
		updates = append(updates, &kgo.Record{Topic: "table", Key: fmt.Append(nil, "hot", i%4), Value: small(i)})
	}
	testutil.Must(t, s.client.ProduceSync(t.Context(), updates...).FirstErr())
	b, path := s.browser(), "/topics/table/records"
	b.await(path, func(r reply) bool { return r.offsets()[4] == 69 })
	b.wantEachOnce(path, append(upTo(70), 5066, 5067, 5068, 5069), 2)
	b.get(path+"?offset=100").wantOffsets(5069, 5066, 4).wantMarked().want(http.StatusOK, "Offset 100 is gone")
	b.get("/topics/table/record?offset=100").want(http.StatusOK, "Offset 100 is gone", "!hot")
}

func TestAskedOffsetOrTime(t *testing.T) {
	s := start(t, 1)
	s.create("orders", 2)
	s.fill("orders", 120, small)
	var start kadm.Offsets
	start.AddOffset("orders", 0, 5, -1)
	testutil.Get(s.admin.DeleteRecords(t.Context(), start))
	b, path := s.browser(), "/topics/orders/records"
	b.wantEachOnce(path, upTo(120)[5:], 3)
	b.get(path).wantOffsets(119, 70, 50).wantMarked()
	b.get(path+"?offset=20").wantOffsets(69, 20, 50).wantMarked("20")
	b.get(path+"?offset=-3").wantOffsets(119, 117, 3).wantMarked()
	b.get(path+"?offset=2").wantOffsets(54, 5, 50).wantMarked().want(http.StatusOK, "Offset 2 has been deleted")
	b.get(path+"?offset=9223372036854775807").wantOffsets(119, 70, 50).want(http.StatusOK, "not been written yet")
	b.get(path+"?offset="+noon.Format(time.DateOnly)+"+12:00:29.5").wantOffsets(79, 30, 50).wantMarked("30")
	b.get(path+"?offset=1m").wantOffsets(119, 70, 50).wantMarked().want(http.StatusOK, "No record is from")
	b.get(path+"?partition=1").want(http.StatusOK, "No records here")
	b.get(path+"?partition=2").want(http.StatusOK, "Give a number from 0 to 1")
	b.get(path+"?offset=soon").want(http.StatusOK, "is not a position")
	b.get(path+"?before=-1").want(http.StatusOK, "is not an offset")
}

func TestTransactionsOnPages(t *testing.T) {
	s := start(t, 1)
	s.create("orders", 1)
	transactional := s.connect(kgo.TransactionalID("t"))
	write := func(value string) {
		testutil.Get(0, transactional.BeginTransaction())
		testutil.Get(transactional.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: []byte(value)}).First())
	}
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		write(fmt.Sprint("committed=", end))
		testutil.Get(0, transactional.EndTransaction(t.Context(), end))
	}
	b, path := s.browser(), "/topics/orders/records"
	r := b.await(path, func(r reply) bool { return r.has("committed=true") }).wantOffsets(2, 0, 2)
	if newer, older, _ := strings.Cut(r.raw, "committed=true"); strings.Contains(newer, "Aborted") ||
		!strings.Contains(older, "Aborted") || r.has("is open") {
		t.Errorf("the wrong records are marked:\n%s", r.raw)
	}
	b.get(path+"?offset=1").wantOffsets(2, 2, 1).wantMarked().want(http.StatusOK, "Offset 1 is no record")
	write("undecided")
	b.get(path).wantOffsets(2, 0, 2).want(http.StatusOK, "A transaction is open from offset 4")
	b.get(path+"?offset=4").want(http.StatusOK, "Offset 4 cannot be shown until", "!undecided")
	b.get("/topics/orders/search?contains=undecided").want(http.StatusOK, "0 matches in what was read",
		"has an open transaction", "!Nothing was left out")
}

func TestRecordPagesAreBounded(t *testing.T) {
	s := start(t, 1)
	s.create("orders", 1)
	huge := s.connect(kgo.ProducerBatchMaxBytes(16<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for range 3 {
		record := &kgo.Record{
			Topic: "orders", Value: bytes.Repeat([]byte("x"), 6<<20), Headers: make([]kgo.RecordHeader, 1000),
		}
		testutil.Get(huge.ProduceSync(t.Context(), record).First())
	}
	b := s.browser()
	r := b.get("/topics/orders/records").wantOffsets(2, 1, 2).want(http.StatusOK, "and 984 more",
		"covers only offsets 1 to 2")
	if len(r.raw) > 32<<10 {
		t.Errorf("the page has %d bytes", len(r.raw))
	}
	b.wantEachOnce("/topics/orders/records", upTo(3), 2)
	b.get("/topics/orders/record?offset=1").want(http.StatusOK, "too large for a page", "!984 more")
}
