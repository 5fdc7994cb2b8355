package console

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/harness"
)

// startRegistry returns the address of a registry with one schema, whose id is 7.
func startRegistry(t *testing.T) string {
	routes := http.NewServeMux()
	routes.HandleFunc("/schemas/ids/7", func(w http.ResponseWriter, _ *http.Request) {
		const user = `{"type":"record","name":"User","fields":[{"name":"name","type":"string"}]}`
		_, _ = fmt.Fprintf(w, `{"schema":%q}`, user)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func avroUser(id byte, name string) []byte {
	return append(binary.AppendVarint([]byte{0, 0, 0, 0, id}, int64(len(name))), name...)
}

func (s *shop) write(t tab, records ...*kgo.Record) {
	testutil.Must(t, s.client.ProduceSync(t.Context(), records...).FirstErr())
}

func (t tab) rows() int { return evaluate[int](t, `document.querySelectorAll("#rows tr").length`) }

func (s *shop) testRecords(t tab) {
	harness.CreateTopic(t, s.addr, "profiles", 1, nil)
	keys := [][]byte{
		[]byte(" two  words\r\nand a \\n "), {0xff, 0, 0x1b}, {}, []byte(strings.Repeat("long key ", 2500)),
		avroUser(7, "Ada  Lovelace"), []byte("<img src=x>"),
	}
	values := [][]byte{
		[]byte("two\nlines"), avroUser(9, "of an unknown schema"), nil,
		[]byte(strings.Repeat("A large value. ", 400) + "The end."), avroUser(7, "Countess"), []byte("<script>"),
	}
	for i, key := range keys {
		s.write(t, &kgo.Record{
			Topic: "profiles", Key: key, Value: values[i],
			Headers: []kgo.RecordHeader{{Key: "n", Value: fmt.Append(nil, i)}},
		})
	}
	const list = "/topics/profiles/records?offset=0"
	copyFrom := func(selector string) string {
		t.do(chromedp.Click(css(selector + " .bytes")))
		return evaluate[string](t, "getSelection().toString()")
	}
	t.open(list)
	t.await("main", `Avro, schema 7 {"name":"Countess"}`, "Not decoded", "<script>", "Offset 0 is marked", "!The end.")
	t.review("records-kinds")
	var copied []string
	for offset := range keys {
		copied = append(copied, copyFrom(fmt.Sprintf("#rows tr:nth-last-child(%d) .record-key", offset+1)))
	}
	t.follow(200, chromedp.Click(css("#rows tr:nth-child(3) .record-open a")))
	t.await("main", "offset 3", "The end.", "!…")
	t.review("record")
	wholeKey := copyFrom("#key")
	t.follow(200, chromedp.Click(css("#key .links a")))
	t.await("#results", "1 match ", "n: 3")
	find := func(text string, offset int) {
		t.follow(200, chromedp.SetValue(css("[name=key]"), text), chromedp.SendKeys(css("[name=key]"), kb.Enter))
		t.await("#results", "1 match ", fmt.Sprint("n: ", offset))
	}
	for offset, text := range copied {
		find(text, offset)
	}
	find(wholeKey, 3)

	t.open("/topics/orders/records?partition=" + hotPartition + "&offset=100")
	t.await("#asked:focus", "100")
	top := evaluate[float64](t, `document.getElementById("asked").getBoundingClientRect().top`)
	if top < 0 || top > tall {
		t.Errorf("the marked record is %v pixels from the top of the window", top)
	}
	t.follow(200, chromedp.Click(css("[rel=next]")))
	t.await("#rows tr:first-child th", "99")
}

func (s *shop) testSearch(t tab) {
	t.open("/topics/orders/search")
	t.follow(200, chromedp.SendKeys(css("[name=field]"), "items=3"),
		chromedp.SendKeys(css("[name=key]"), hotKey+kb.Enter))
	t.await("#outcome", "50 matches so far", "has not been searched")
	t.await("#rows .record-partition", hotPartition)
	t.photograph("search", false)
	t.do(chromedp.Click(css("#more button")))
	t.await("#outcome", "100 matches so far", "Go on")
	testutil.Equal(t, t.rows(), 100)

	// More than one step reads, so the page must go on by itself.
	_, err := s.admin.CreateTopic(t.Context(), 2, 1, nil, "scans")
	testutil.Must(t, err)
	var scans []*kgo.Record
	for range 80 {
		scans = append(scans, &kgo.Record{Topic: "scans", Key: []byte("k"), Value: bytes.Repeat([]byte("x"), 900_000)})
	}
	scans = append(scans, &kgo.Record{Topic: "scans", Key: []byte("k"), Value: []byte("the needle")})
	plain := harness.Client(t, s.addr, kgo.ProducerBatchCompression(kgo.NoCompression()))
	testutil.Must(t, plain.ProduceSync(t.Context(), scans...).FirstErr())
	t.open("/topics/scans/search?contains=needle&topics=sc*,payments")
	t.await("#results", "1 match ", "Nothing was left out", "scans", "the needle")
	testutil.Equal(t, evaluate[bool](t, `performance.getEntriesByName(location.href, "resource").length > 0`), true)
	t.review("search-done")
	_, err = s.admin.DeleteTopic(t.Context(), "scans")
	testutil.Must(t, err)
}

func (s *shop) testTail(t tab) {
	harness.CreateTopic(t, s.addr, "events", 3, nil)
	events := func(what string, count int) (all []*kgo.Record) {
		for i := range count {
			all = append(all, &kgo.Record{
				Topic: "events", Key: fmt.Append(nil, "user-", i), Value: fmt.Appendf(nil, `{"event":%q}`, what),
			})
		}
		return all
	}
	s.write(t, events("earlier", 1)...)
	t.open("/topics/events/tail")
	t.await("#results", "Live", "0 records since")
	s.write(t, events("<img src=x>", 3)...)
	t.await("#results", "3 records since", "<img src=x>", "!earlier")
	t.review("tail")

	// Pausing and resuming also spares the wait for the next poll.
	for _, total := range []string{"103 records since", "203 records since"} {
		t.do(chromedp.Click(css("#pause")))
		t.await("#results header", "Paused", "Resume")
		s.write(t, events("burst", 150)...)
		t.do(chromedp.Click(css("#pause")))
		t.await("#results", "Live", total, "Skipped up to 50 records here")
	}
	t.await("#tally", "up to 100 skipped", "The newest 200 rows are kept")
	testutil.Equal(t, t.rows(), 200)
	t.photograph("tail-skipping", false)

	evaluate[bool](t, `window.online = fetch; window.fetch = () => Promise.reject(new TypeError()); true`)
	t.await("#results", "Not live", "The node does not answer")
	s.write(t, events("meanwhile", 1)...)
	evaluate[bool](t, `window.fetch = online; true`)
	t.await("#results", "204 records since", "meanwhile", "!Not live", "!does not answer")

	_, err := s.admin.DeleteTopic(t.Context(), "events")
	testutil.Must(t, err)
	t.await("#results", "Stopped", "No such topic")
	t.photograph("tail-stopped", false)
}
