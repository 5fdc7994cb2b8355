package console

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

type css = chromedp.CSS

func TestConsole(t *testing.T) {
	binary, err := broker.BuildPartita(t.Context(), t.TempDir())
	testutil.Must(t, err)
	s, b := openShop(t, binary), launch(t)
	address := s.Nodes[0].HTTPAddr
	b.run(t, "pages", address, testPages)
	b.run(t, "keyboard", address, testKeyboard)
	b.run(t, "group", address, testGroup)
	b.run(t, "sorting", address, testSorting)
	b.run(t, "doctor", address, testDoctor)
	b.run(t, "charts", address, testCharts)
	s.stop()
	b.run(t, "growth", address, s.testGrowth)
	b.run(t, "hostile text", address, s.testHostileText)
	b.run(t, "records", address, s.testRecords)
	b.run(t, "search", address, s.testSearch)
	b.run(t, "tail", address, s.testTail)
	b.run(t, "10,000 partitions", address, s.testLargeTopic)
	b.run(t, "failures", address, s.testFailures)

	secure, err := broker.StartPartita(t.Context(), binary, broker.Options{
		Dir:      t.TempDir(),
		Security: broker.Security{Protocols: []string{"SASL_PLAINTEXT"}, Users: map[string]string{"alice": "secret"}},
	})
	testutil.Must(t, err)
	t.Cleanup(secure.Close)
	b.run(t, "login", secure.HTTPAddr, testLogin)
	b.run(t, "frozen", secure.HTTPAddr, func(t tab) { testFrozenServer(t, secure) })
}

// review checks the page that is open in both themes, and in a narrow window.
func (t tab) review(name string) {
	t.Helper()
	for _, look := range []struct {
		name, theme string
		width       int64
	}{{"dark", "dark", wide}, {"narrow", "light", narrow}, {"light", "light", wide}} {
		t.show(look.theme, look.width)
		seen := evaluate[struct{ Lightness, Overflow int }](t, `new Promise((done) => requestAnimationFrame(() => done({
			Lightness: Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]),
			Overflow: document.documentElement.scrollWidth - innerWidth,
		})))`)
		if (seen.Lightness > 128) != (look.theme == "light") || seen.Overflow > 0 {
			t.Errorf("%s, %s: %+v", name, look.name, seen)
		}
		t.photograph(name+"-"+look.name, true)
	}
}

func testPages(t tab) {
	for _, page := range []struct {
		name, path string
		texts      []string
	}{
		{"cluster", "/", []string{"Healthy", "3 of 3", "controller", "orders", "/s"}},
		{"topics", "/topics", []string{"6 topics", "shipments 12", "/s"}},
		{
			"topic", "/topics/orders",
			[]string{"Partition " + hotPartition + " has", "of the traffic", "Broker 3", "analytics"},
		},
		{
			"records", "/topics/orders/records?partition=" + hotPartition,
			[]string{hotKey, `"currency":"EUR"`, "source: web", "50 records"},
		},
		{
			"key", "/topics/orders/key?key=" + hotKey,
			[]string{"murmur2 " + hotPartition, "librdkafka", "differs from Java"},
		},
		{"ungrown", "/topics/orders/growth", []string{"has not been resized", "--to 96"}},
		{"groups", "/groups", []string{"analytics Empty", "billing Stable 3 1 idle", "fulfilment Stable 3"}},
		{
			"plan", "/plan",
			[]string{
				"Partitions 18 Consumers 9", "Infeasible", "Load of the busiest consumer",
				"partita topic create orders",
			},
		},
		{
			"doctor", "/doctor",
			[]string{"topic scratch few-replicas", "--save-fixes fixes", "partita cluster rebalance", "fixes/"},
		},
	} {
		t.open(page.path)
		t.await("main", page.texts...)
		t.review(page.name)
		if page.name == "topic" {
			t.photograph("console", false)
		}
	}
	t.follow(404, chromedp.Navigate(t.origin+"/topics/nothing"))
	t.await("main", "No such topic")
	t.review("unknown")

	t.open("/plan")
	t.follow(200, chromedp.SetValue(css("[name=throughput]"), "500MB/s"),
		chromedp.SendKeys(css("[name=throughput]"), kb.Enter))
	t.await("#result", "Producers 63")
}

// heatAt returns the colour at some fractions of the heat map's width and height.
func (t tab) heatAt(x, y float64) string {
	return evaluate[string](t, fmt.Sprintf(`{
		const map = document.getElementById("heat-map"), copy = new OffscreenCanvas(1, 1).getContext("2d");
		copy.drawImage(map, -Math.floor(%v * map.width), -Math.floor(%v * map.height));
		copy.getImageData(0, 0, 1, 1).data.join()
	}`, x, y))
}

func testKeyboard(t tab) {
	press := func(keys ...string) { t.do(chromedp.KeyEvent(strings.Join(keys, ""))) }
	t.open("/topics/orders")
	press(kb.Tab)
	t.await(":focus", "Skip to the content")
	press(kb.Enter, strings.Repeat(kb.Tab, 8)) // past the crumb and the six tabs
	press(kb.ArrowRight)
	t.await("#heat-verdict", "of the records")
	press(kb.ArrowRight)
	t.await("#heat-verdict", "of the data")
	press(kb.ArrowRight)
	t.await("#heat-verdict", "Partition "+hotPartition+" has", "of the lag")

	press(kb.Tab, kb.Home, kb.ArrowLeft, kb.ArrowRight, kb.ArrowDown)
	t.await("#heat-name", "Partition 13")
	t.await("#heat-spoken", "Partition 13.", "Leader broker")
	records := t.text(".stats > :nth-child(3)")
	// The page has been refreshed, and must have kept the focus and the choices.
	t.await(".stats > :nth-child(3)", "!"+records)
	t.await("#heat-verdict", "of the lag")
	if outline := evaluate[string](t,
		`document.activeElement.id + " " + getComputedStyle(document.activeElement).outlineStyle`); outline !=
		"heat-map solid" {
		t.Errorf("the focus is %q", outline)
	}
	t.follow(200, chromedp.KeyEvent(kb.End+kb.Enter))
	if got := evaluate[string](t, "location.search"); got != "?partition=47" {
		t.Errorf("Enter led to %s", got)
	}
}

func testGroup(t tab) {
	t.open("/groups")
	t.follow(200, chromedp.Click(css(`a[href="/group?id=billing"]`)))
	t.await("#members", "billing-3", "127.0.0.1", "Instance id", "payments 0", "payments 1", "Idle")
	t.await("#partitions", "payments 0 billing-1", "payments 1 billing-2")
	t.review("group")
	t.open("/group?id=analytics")
	t.follow(200, chromedp.Click(css("#partitions header a")))
	t.await("main", "Lag of analytics", "of the lag")
}

func (s *shop) testGrowth(t tab) {
	s.commit(t.T, "ledger", "accounts", func(p int32, end int64) int64 { return end * int64(1+p) / 4 })
	_, err := s.admin.UpdatePartitions(t.Context(), 12, "accounts")
	testutil.Must(t, err)
	t.open("/group?id=ledger")
	t.await("main", "older records in 6 partitions of accounts", "accounts 4 Nobody Waiting for older records")
	t.follow(200, chromedp.Click(css(".notice a")))
	t.await("main", "grew from 4 to 12", "!Waiting for producers", "Groups waiting 1", "0 to 4 8", "to go",
		"4–6, 8–10")
	t.review("growth")
	s.commit(t.T, "ledger", "accounts", func(_ int32, end int64) int64 { return end })
	t.await("main", "Groups waiting 0", "ledger Not waiting", "!to go")
}

func (s *shop) testHostileText(t tab) {
	const markup = `"'><img src=x onerror=alert(1)></bdi><script>alert(2)</script>`
	harness.CreateTopic(t, s.addr, "hostile", 1, nil)
	record := &kgo.Record{
		Topic: "hostile", Key: []byte(markup), Value: []byte(markup + "\u202e"),
		Headers: []kgo.RecordHeader{{Key: markup, Value: []byte{0xff, 0}}},
	}
	testutil.Must(t, s.client.ProduceSync(t.Context(), record).FirstErr())
	consumer := harness.Client(t, s.addr, kgo.ClientID(markup), kgo.ConsumerGroup(markup), kgo.ConsumeTopics("hostile"))
	testutil.Must(t, consumer.CommitRecords(t.Context(), consumer.PollFetches(t.Context()).Records()...))
	query := url.QueryEscape(markup)
	for _, path := range []string{
		"/topics/hostile/records", "/topics/hostile?group=" + query, "/groups", "/group?id=" + query,
	} {
		t.open(path)
		t.await("main", markup, "!\u202e")
		if made := evaluate[int](t, `document.querySelectorAll("main :is(img, script)").length`); made > 0 {
			t.Errorf("%s has made %d elements of the text", path, made)
		}
	}
	t.review("hostile")
}

func (s *shop) testLargeTopic(t tab) {
	_, err := s.admin.CreateTopic(t.Context(), 10_000, 1, nil, "clicks")
	testutil.Must(t, err)
	client := harness.Client(t, s.addr, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var records []*kgo.Record
	for i := range int32(3000) {
		records = append(records, &kgo.Record{Topic: "clicks", Partition: max(i*i%9973, 9999*min(i%3, 1))})
	}
	testutil.Must(t, client.ProduceSync(t.Context(), records...).FirstErr())
	t.open("/topics/clicks")
	t.do(chromedp.Click(css("label:has([value=records])")))
	t.await("#heat-verdict", "Partition 9999 has 67% of the records")
	t.await("#partitions", "1–50 of 10,000")
	if height := evaluate[int](t, `document.getElementById("heat-map").clientHeight`); height > tall*2/3 {
		t.Errorf("the heat map is %d pixels high", height)
	}
	t.review("large")
	t.do(chromedp.Focus(css("#heat-map")), chromedp.KeyEvent(kb.End+kb.ArrowLeft))
	t.await("#heat aside", "Partition 9998", "Records 0")
	t.do(chromedp.Click(css("#heat-highest button")))
	t.await("#heat-facts", "Records 2,000")
	_, err = s.admin.DeleteTopic(t.Context(), "clicks")
	testutil.Must(t, err)
	t.await("#stale", "No such topic")
}

func (s *shop) testFailures(t tab) {
	t.open("/topics/orders")
	t.do(chromedp.Click(css("label:has([value=records])")))
	light := t.heatAt(6.8/12, 1.5/4) // the hot partition
	t.show("dark", wide)
	testutil.Eventually(t, func() error {
		if dark := t.heatAt(6.8/12, 1.5/4); light != "72,26,108,255" || dark != "253,229,167,255" {
			return fmt.Errorf("the hottest cell is %s by day and %s by night", light, dark)
		}
		return nil
	})

	t.open("/")
	t.await("#health", "Healthy")
	testutil.Must(t, s.Node(3).Pause())
	t.await("main", "!Healthy", "2 of 3")
	t.review("silent")
	s.Node(3).Kill()
	t.await("main", "1 partition offline", "2 of 3", "3 Down")
	t.await("#ailing", "scratch 3 partitions 1 offline",
		"orders 48 partitions 48 under-replicated partitions 0–47 broker 3")
	t.review("down")
	t.open("/topics/scratch")
	t.do(chromedp.Click(css("label:has([value=records])")))
	t.await("#heat-verdict", "The spread of the records is not known", "!even share")
	t.await(".stats", "Records ≥")
	t.review("offline")
	t.open("/topics/orders")
	t.await("main", "48 under-replicated", "lacks a replica")
	t.photograph("topic-down", false)
	s.Node(2).Kill()
	t.await("#stale", "No quorum")
	t.photograph("stale", false)
	s.Node(1).Kill()
	t.await("#stale", "does not answer.")

	// Alone, the node never comes to serve.
	ctx, cancel := context.WithCancel(t.Context())
	var starting sync.WaitGroup
	defer starting.Wait()
	defer cancel()
	starting.Go(func() { _ = s.Node(1).Start(ctx) })
	t.await("#stale", "No quorum", "waits for its cluster")
	t.follow(503, chromedp.Navigate(t.origin+"/topics"))
	t.await("main", "No quorum", "Start the nodes that are down")
	t.review("no-quorum")
}

func testLogin(t tab) {
	t.follow(401, chromedp.Navigate(t.origin+"/topics"))
	t.follow(401, chromedp.SendKeys(css("[name=user]"), "alice"),
		chromedp.SendKeys(css("[name=password]"), "wrong"+kb.Enter))
	t.await("main", "is wrong")
	t.review("login")
	t.follow(200, chromedp.SendKeys(css("[name=password]"), "secret"+kb.Enter))
	t.await("body", "alice", "No topics yet")
	t.review("empty")
	if cookies := evaluate[string](t, "document.cookie"); cookies != "" {
		t.Errorf("a script can read %q", cookies)
	}
	t.follow(401, chromedp.Click(css(".tools form button")))
}
