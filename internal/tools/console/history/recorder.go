package history

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
)

// restSteps is how long the lags of a sleeping cluster are taken to stand. Only retention can change them.
const restSteps = 6

// Recorder is safe for concurrent use.
type Recorder struct {
	hour
	image   func() *metadata.Image
	askAll  askAll
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Record starts to keep the cluster's figures.
func Record(gauge *Gauge) *Recorder { return record(gauge.Step, gauge.Image, gauge.calls.AskAll) }

type askAll func(context.Context, map[kafka.NodeID]question) []peer.Result[answer]

func record(step time.Duration, image func() *metadata.Image, ask askAll) *Recorder {
	ctx, stop := context.WithCancel(context.Background())
	r := &Recorder{hour: hour{step: step, since: time.Now()}, image: image, askAll: ask, stop: stop}
	r.running.Go(func() { r.run(ctx) })
	return r
}

// Close ends the recording.
func (r *Recorder) Close() {
	r.stop()
	r.running.Wait()
}

// rounds is what one round needs to know of those before.
type rounds struct {
	asked []kafka.NodeID
	// These are of the latest survey that every node answered.
	lags    []groupLag
	lagsAt  slot
	lagsFor metadata.Index
}

func (r *Recorder) run(ctx context.Context) {
	var before rounds
	for clock.Sleep(ctx, r.step-time.Duration(time.Now().UnixNano())%r.step) {
		r.keep(r.round(ctx, slotAt(time.Now(), r.step), &before))
	}
}

func (r *Recorder) round(ctx context.Context, at slot, before *rounds) *frame {
	image := r.image()
	results := r.ask(ctx, image, askStep, nil)
	f := &frame{at: at, traffic: sum(results)}
	var asked, silent []kafka.NodeID
	resting := at-before.lagsAt < restSteps && image.Index() == before.lagsFor
	for _, result := range results {
		asked = append(asked, result.Node)
		resting = resting && result.Err == nil && !result.Response.Awake
		if result.Err != nil {
			silent = append(silent, result.Node)
		}
	}
	// A node that has gone since the last round took its count with it.
	if slices.ContainsFunc(before.asked, func(id kafka.NodeID) bool { return !slices.Contains(asked, id) }) {
		f.traffic = nil
	}
	before.asked = asked
	if resting {
		f.lags = before.lags
		return f
	}
	whole := len(silent) == 0
	for _, result := range r.ask(ctx, image, askLags, silent) {
		f.lags = append(f.lags, result.Response.Lags...)
		whole = whole && result.Err == nil
	}
	f.lags = highestLags(f.lags)
	if slices.Equal(f.lags, before.lags) {
		f.lags = before.lags
	}
	before.lags, before.lagsAt, before.lagsFor = f.lags, at, image.Index()
	if !whole {
		before.lagsAt = 0
	}
	return f
}

// ask leaves out the nodes that are down, and those that are known to be silent. It asks nobody while some node is of a
// release that has no gauge.
func (r *Recorder) ask(
	ctx context.Context, image *metadata.Image, q question, silent []kafka.NodeID,
) []peer.Result[answer] {
	if image.Level() < metadata.SecondLevel {
		return nil
	}
	questions := metadata.ToLiveNodes(image, q)
	for _, id := range silent {
		delete(questions, id)
	}
	return r.askAll(ctx, questions)
}

// sum is nil unless every node knows its traffic. It keeps the MaxTopics busiest, by id.
func sum(results []peer.Result[answer]) *traffic {
	if len(results) == 0 {
		return nil
	}
	all, rates := &traffic{}, map[kafka.TopicID]float32{}
	for _, result := range results {
		part := result.Response.Traffic
		if part == nil {
			return nil
		}
		all.Total += part.Total
		all.Cut = all.Cut || part.Cut
		for _, t := range part.Topics {
			rates[t.Topic] += t.Rate
		}
	}
	if all.Cut { // any topic may lack that node's share
		return all
	}
	busiest := make([]topicRate, 0, len(rates))
	for topic, rate := range rates {
		busiest = append(busiest, topicRate{topic, rate})
	}
	slices.SortFunc(busiest, func(a, b topicRate) int { return cmp.Or(cmp.Compare(b.Rate, a.Rate), byID(a, b.Topic)) })
	all.Topics, all.Cut = slices.Clone(busiest[:min(len(busiest), MaxTopics)]), len(busiest) > MaxTopics
	slices.SortFunc(all.Topics, func(a, b topicRate) int { return byID(a, b.Topic) })
	return all
}

func byID(t topicRate, id kafka.TopicID) int { return bytes.Compare(t.Topic[:], id[:]) }

// Recent is the traffic of the last one or two steps.
type Recent struct {
	// Rates has the records a second of each topic that has any, as far as the nodes in Told lead it.
	Rates map[kafka.TopicID]float64
	Told  map[kafka.NodeID]bool
}

// Recent asks the nodes now, but for those that are known to be silent.
func (r *Recorder) Recent(ctx context.Context, silent []kafka.NodeID) Recent {
	recent := Recent{Rates: map[kafka.TopicID]float64{}, Told: map[kafka.NodeID]bool{}}
	for _, result := range r.ask(ctx, r.image(), askRecent, silent) {
		if part := result.Response.Traffic; part != nil && !part.Cut {
			recent.Told[result.Node] = true
			for _, t := range part.Topics {
				recent.Rates[t.Topic] += float64(t.Rate)
			}
		}
	}
	return recent
}
