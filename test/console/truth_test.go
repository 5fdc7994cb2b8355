package console

import (
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
)

func testSorting(t tab) {
	const first = "tbody tr:first-child th"
	t.open("/topics")
	t.await(first, "accounts")
	t.follow(200, chromedp.Click(css(`th a[href^="?sort=traffic"]`)))
	t.await(first, "orders")
	t.await("[aria-sort=descending]", "Traffic")
	t.review("sorted")
	t.open("/groups")
	t.follow(200, chromedp.Click(css(`th a[href^="?sort=lag"]`)))
	t.await(first, "analytics")
	t.follow(200, chromedp.Click(css(`th a[href^="?sort=lag"]`)))
	t.await("tbody tr:last-child th", "analytics")
	t.open("/topics/orders?sort=traffic")
	t.await("#partitions "+first, hotPartition)
}

func testDoctor(t tab) {
	t.open("/doctor")
	t.await("#unjudged", "needs --sample")
	t.follow(200, chromedp.Click(css("[name=sample]")), chromedp.SendKeys(css("[name=topic]"), "payments"+kb.Enter))
	t.await("#findings", `"marketplace"`)
	t.await("main", "!needs --sample")
	t.review("doctor-sampled")
	// A browser without a window has no focus, and so no clipboard of its own.
	evaluate[bool](t, `!!(navigator.clipboard.writeText = async (text) => { window.copied = text; })`)
	t.do(chromedp.Click(css("#command button")))
	t.await("#command button", "Copied")
	if got := evaluate[string](t, "window.copied"); !strings.HasPrefix(got, "partita doctor -b 127.0.0.1:") ||
		!strings.HasSuffix(got, " --topic=payments --sample --all") {
		t.Errorf("the clipboard has %q", got)
	}
}

// testCharts comes late, when the node has taken its first figures.
func testCharts(t tab) {
	paths := map[string]string{"cluster": "/", "topic": "/topics/orders", "group": "/group?id=analytics"}
	for name, path := range paths {
		t.open(path)
		t.await("#timeline header", "in the last hour", "peak", "!peak 0")
		drawn := evaluate[struct{ Width, Left float64 }](t, `{
			const line = document.querySelector("#timeline .line").getBoundingClientRect();
			const plot = document.querySelector("#timeline svg").getBoundingClientRect();
			({Width: line.width, Left: line.left - plot.left})
		}`)
		if drawn.Width <= 0 || drawn.Left <= 0 {
			t.Errorf("%s: the line is at %+v, and must leave out the time before the node started", path, drawn)
		}
		t.await("#timeline", "not known")
		t.photograph("chart-"+name, true)
	}
}

func testFrozenServer(t tab, node *broker.Broker) {
	t.follow(200, chromedp.Navigate(t.origin+"/login"))
	t.follow(200, chromedp.SendKeys(css("[name=user]"), "alice"),
		chromedp.SendKeys(css("[name=password]"), "secret"+kb.Enter))
	t.await("#health", "Healthy")
	testutil.Must(t, node.Pause())
	t.await("#stale", "does not answer in time") // which it says only while a request is still open
	t.await("main", "!Healthy", "1 Not known")
	t.photograph("frozen", false)
	testutil.Must(t, node.Resume())
	t.await("body", "Healthy", "!does not answer")
}
