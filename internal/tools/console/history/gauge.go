// Package history keeps the last hour of the cluster's traffic and of its groups' lag, for the console's charts.
//
// Every node has a Gauge, which measures what the node leads and coordinates, and works only when it is asked.
// A node that serves the console also has a Recorder, which asks all gauges once a step and keeps the sums.
// So a chart outlasts the death of any node but the one that shows it.
//
// Nothing here knows of visitors. The caller asks only for what its visitor may see.
package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// DefaultStep is the time between two points of a chart.
	DefaultStep = time.Hour / Points
	callTimeout = 3 * time.Second
	// maxReported bounds the topics in one node's answer. A node with more that are busy tells only their sum.
	maxReported = 20_000
	// maxWindowSteps is the longest window whose mean is shown as the traffic of one step.
	maxWindowSteps = 2
	// A survey of more than manyPartitions stands for slowSteps, since its cost grows with them.
	manyPartitions, slowSteps = 20_000, 3
)

var gaugeCall = peer.JSONCall[question, answer](peer.History, callTimeout)

type question string

const (
	// askStep is for the traffic of the step that has just ended. All who ask at that step get the same answer.
	askStep question = "step"
	// askRecent is for the traffic since that step began.
	askRecent question = "recent"
	askLags   question = "lags"
)

type answer struct {
	Traffic *traffic // nil if it is not known
	Awake   bool     // some replica has lately been used
	Lags    []groupLag
}

// traffic is in records a second.
type traffic struct {
	Total  float64     // without the internal topics
	Topics []topicRate // those that have any
	Cut    bool        // some of those are left out
}

type topicRate struct {
	Topic kafka.TopicID
	Rate  float32
}

// groupLag has digests in place of names, so that its size is fixed.
type groupLag struct {
	Group   digest
	Topics  digest // the sum of those of the topics that it covers
	Records int64
}

type digest uint64

func digestOf(name string) digest {
	sum := sha256.Sum256([]byte(name))
	return digest(binary.BigEndian.Uint64(sum[:]))
}

// Options are what a Gauge needs of its node.
type Options struct {
	NodeID kafka.NodeID
	Peers  *peer.Transport // nil without a cluster port
	Image  func() *metadata.Image
	Step   time.Duration
	// TakeArrivals visits the records that the node has appended as a leader since the last call.
	TakeArrivals func(visit func(topic kafka.TopicID, internal bool, records int64))
	Awake        func() int
	// Lags visits each of the node's groups with each topic that its lag covers.
	// It returns how many partitions those topics have.
	Lags func(visit func(group, topic string, lag kafka.Lag)) (partitions int)
}

// Gauge is safe for concurrent use.
type Gauge struct {
	Options
	calls *peer.Endpoint[question, answer]

	surveys   singleflight.Group // only the survey under way uses the next two
	lags      []groupLag
	lagsUntil slot // the last for which they stand

	mu           sync.Mutex
	closed, open window
	closedAt     slot
}

// window counts the records that have arrived since a time.
type window struct {
	since   time.Time
	total   int64
	byTopic map[kafka.TopicID]int64
}

// slot numbers the steps of the clock.
type slot int64

// slotAt is the nearest, so that nodes whose clocks differ a little agree on it.
func slotAt(now time.Time, step time.Duration) slot {
	return slot(now.Add(step/2).UnixNano() / int64(step))
}

// NewGauge returns a gauge, which from then on answers other nodes.
func NewGauge(options Options) *Gauge {
	now := time.Now()
	g := &Gauge{Options: options, closed: window{since: now}, open: window{since: now}}
	g.calls = gaugeCall.Bind(g.NodeID, g.Peers, g.answer)
	g.calls.Handle()
	return g
}

func (g *Gauge) answer(ctx context.Context, q question) (answer, error) {
	if q != askLags {
		return answer{Traffic: g.traffic(q, time.Now()), Awake: g.Awake() > 0}, nil
	}
	// A survey takes locks that a stalled disk can hold. So it is shared, and no more than one can be stuck.
	select {
	case result := <-g.surveys.DoChan("", func() (any, error) { return g.survey(), nil }):
		return answer{Lags: result.Val.([]groupLag)}, nil
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
}

func (g *Gauge) traffic(q question, now time.Time) *traffic {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.TakeArrivals(g.open.count)
	if q == askRecent {
		both := window{g.closed.since, g.closed.total + g.open.total, maps.Clone(g.closed.byTopic)}
		for topic, records := range g.open.byTopic {
			both.countTopic(topic, records)
		}
		return both.rates(now, g.Step, maxWindowSteps+1)
	}
	if at := slotAt(now, g.Step); at != g.closedAt {
		g.closed, g.open, g.closedAt = g.open, window{since: now}, at
	}
	return g.closed.rates(g.open.since, g.Step, maxWindowSteps)
}

func (w *window) count(topic kafka.TopicID, internal bool, records int64) {
	if !internal {
		w.total += records
	}
	w.countTopic(topic, records)
}

func (w *window) countTopic(topic kafka.TopicID, records int64) {
	if w.byTopic == nil {
		w.byTopic = map[kafka.TopicID]int64{}
	}
	w.byTopic[topic] += records
}

// rates is nil for a window that is too long to tell when its records came, as after the node was frozen.
// A node's first window may be shorter than a step, in the rest of which the node took no records.
func (w *window) rates(until time.Time, step, mostSteps time.Duration) *traffic {
	span := until.Sub(w.since)
	if span > mostSteps*step {
		return nil
	}
	seconds := max(span, step).Seconds()
	t := &traffic{Total: float64(w.total) / seconds, Cut: len(w.byTopic) > maxReported}
	if !t.Cut {
		for topic, records := range w.byTopic {
			t.Topics = append(t.Topics, topicRate{topic, float32(float64(records) / seconds)})
		}
	}
	return t
}

// survey returns the lags that are known in full. It measures them at most once a step, however many nodes ask.
func (g *Gauge) survey() []groupLag {
	at := slotAt(time.Now(), g.Step)
	if at <= g.lagsUntil && g.lagsUntil-at < slowSteps { // unless the clock has been set back
		return g.lags
	}
	type sum struct {
		kafka.Lag
		topics digest
	}
	sums := map[string]sum{}
	partitions := g.Lags(func(group, topic string, lag kafka.Lag) {
		s := sums[group]
		sums[group] = sum{s.Plus(lag), s.topics + digestOf(topic)}
	})
	var lags []groupLag
	for group, s := range sums {
		if records, known := s.Records(); known {
			lags = append(lags, groupLag{digestOf(group), s.topics, records})
		}
	}
	g.lags, g.lagsUntil = highestLags(lags), at
	if partitions > manyPartitions {
		g.lagsUntil += slowSteps - 1
	}
	return g.lags
}

// highestLags returns at most MaxGroups, by group. Digests break ties, so that the choice is steady.
func highestLags(lags []groupLag) []groupLag {
	slices.SortFunc(lags, func(a, b groupLag) int {
		return cmp.Or(cmp.Compare(b.Records, a.Records), cmp.Compare(a.Group, b.Group))
	})
	lags = slices.Clone(lags[:min(len(lags), MaxGroups)]) // so that the rest is freed
	slices.SortFunc(lags, func(a, b groupLag) int { return cmp.Compare(a.Group, b.Group) })
	return lags
}
