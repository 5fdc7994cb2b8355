package doctor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

// flow is what happens to a partition: what has been written by each second, and how it is read.
type flow struct {
	written     func(second float64) float64
	reads       float64 // at most, each second
	commitEvery float64 // seconds
}

func steadily(backlog, rate float64) func(float64) float64 {
	return func(second float64) float64 { return backlog + rate*second }
}

func inBursts(records, every float64) func(float64) float64 {
	return func(second float64) float64 { return records * float64(int(second/every)) }
}

// at returns the end and the commit at a second.
func (w flow) at(second float64) (end, commit kafka.Offset) {
	const tick = 0.05
	read := 0.0
	for s := tick; s <= w.commitEvery*float64(int(second/w.commitEvery)); s += tick {
		read = min(read+w.reads*tick, w.written(s))
	}
	return kafka.Offset(w.written(second)), kafka.Offset(read)
}

// watched has six members read two partitions, and watches that for a minute from some second on.
func watched(from float64, flows [2]flow) *fixture {
	const looks, pause = 30, 2.01
	var f *fixture
	var earlier []*admin.Snapshot
	for look := range looks + 1 {
		if f != nil {
			earlier = append(earlier, f.Snapshot)
		}
		f = newFixture()
		f.Taken = now.Add(time.Duration(float64(look-looks) * pause * float64(time.Second)))
		f.orders = f.topic("orders", 2, 3)
		f.consume(6, f.orders)
		for i, p := range f.orders.Partitions {
			end, commit := flows[i].at(from + float64(look)*pause)
			p.Log.End, p.Log.Stable, p.Bytes, f.billing.Commits["orders"][p.Number] = end, end, 100*int64(end), commit
		}
	}
	f.Earlier = earlier
	return f
}

func TestMinuteOfWatching(t *testing.T) {
	const tooFew = "warning too-few-partitions+idle-members+group-lag"
	both := func(w flow) [2]flow { return [2]flow{w, w} }
	once := func(second float64) float64 { return 10*second + 20_000*min(float64(int(second/40)), 1) }
	for _, c := range []struct {
		name       string
		flows      [2]flow
		want       string
		fewerIsApt bool
	}{
		{"read at half the rate", both(flow{steadily(0, 100), 50, 5}), tooFew, false},
		{"read a little too slowly", both(flow{steadily(0, 100), 90, 5}), tooFew, false},
		{"a trickle", both(flow{steadily(0, 4), 2, 5}), tooFew, false},
		{"on a backlog", both(flow{steadily(1e6, 100), 50, 0.1}), tooFew, false},
		{"with rare commits", both(flow{steadily(0, 100), 20, 30}), tooFew, false},
		{"in bursts", both(flow{inBursts(1000, 10), 40, 5}), tooFew, false},

		{"keeping up", both(flow{steadily(0, 100), 200, 5}), "", true},
		{"with commits that drift against the looks", both(flow{steadily(0, 100), 200, 3.99}), "", true},
		{"keeping up with rare commits", both(flow{steadily(0, 100), 200, 30}), "", true},
		{"keeping up with bursts", both(flow{inBursts(1000, 10.3), 300, 5}), "", true},
		{"catching up", both(flow{steadily(50_000, 100), 200, 5}), "", false},
		{"stuck", both(flow{steadily(0, 100), 0, 5}), "warning group-lag+idle-members", false},
		{
			"one hot partition", [2]flow{{steadily(0, 10), 100, 5}, {steadily(0, 1000), 100, 5}},
			"warning hot-partition+idle-members+group-lag", false,
		},
		{"flat", both(flow{steadily(50_000, 100), 100, 5}), "not too few", false},
		{"one burst", both(flow{once, 100, 5}), "not too few", false},
	} {
		for _, from := range []float64{10, 11.3, 13.9} {
			f := watched(from, c.flows)
			for when, at := range map[string]time.Time{
				"new": now.Add(-time.Minute), "old": now.Add(-admin.Day), "future": now.Add(admin.Day), "missing": {},
			} {
				stamp(f, at)
				report := f.diagnose()
				got, name := outline(report, ""), fmt.Sprintf("%s, from second %v, timestamps %s", c.name, from, when)
				if got != c.want && (c.want != "not too few" || strings.Contains(got, string(TooFewPartitions))) {
					t.Errorf("%s: got %q, want %q", name, got, c.want)
				}
				if strings.Contains(prose(report), "fewer members") != c.fewerIsApt {
					t.Errorf("%s: the advice is:\n%s", name, prose(report))
				}
			}
		}
	}
}

func TestOneLookAtALagAdvisesAWatch(t *testing.T) {
	f := watched(10, [2]flow{{steadily(0, 100), 50, 5}, {steadily(0, 100), 50, 5}})
	f.Earlier = nil
	stamp(f, now)
	if text := prose(f.diagnose()); strings.Contains(text, "fewer members") || !strings.Contains(text, "--watch 1m") {
		t.Errorf("got:\n%s", text)
	}
}
