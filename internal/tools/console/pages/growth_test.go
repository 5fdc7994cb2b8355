package pages

import (
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
)

// These are the states that a live cluster is in too seldom or too briefly for a browser to catch.
func TestGrowthInTrouble(t *testing.T) {
	at := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	g := ext.Growth{
		From: 2, To: 24, Ordered: true, CappedUntil: &at, Reopens: 2, Lapsed: []kafka.Partition{2, 3},
		Barriers: []ext.Barrier{{Partition: 0, WaitsFor: new("transactions")}, {Partition: 1, Sealed: true}},
	}
	holdings := []ext.Holding{
		{Group: "streams", Exempt: new("stream")},
		{Group: "shop", Active: true, LeftMs: 9001, Holds: []ext.Hold{
			{Parent: 0, Partitions: []kafka.Partition{4}, Reason: ext.Unsealed},
			{Parent: 1, Partitions: []kafka.Partition{5}, Reason: ext.Uncommitted},
		}},
	}
	view := growthView{
		Growth: &g, Breaches: 1, Families: families(g, g.Barriers, holdings), Holdings: holdings,
		Stale: []ext.Producer{{ClientID: "<old>", LastStale: &at}},
	}
	view.Growths = []ext.Growth{{From: 1, To: 2}, g}
	var page strings.Builder
	if err := templates()["growth"].Execute(&page, frame{View: view}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"or until 2030-01-02 03:04:05 UTC", "fences 2 times", "no group: 2–3", "out of order", `href="?to=2"`,
		">16</span>", "and 3 more",
		"Waits for transactions", "awaits the seal", "has no commit", "Cannot be held", "10 s", "&lt;old&gt;",
		"Not promised",
	} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}
