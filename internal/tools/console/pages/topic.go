package pages

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
)

// topicHead is the top of each of a topic's pages.
type topicHead struct {
	Name, Tab  string
	Partitions int
	// Active partitions take records, and the rest are Retired.
	Active, Retired int
	Goal            *int
}

// readTopic begins each of them.
func (v *visit) readTopic() (*admin.Reader, *admin.Topic, topicHead, error) {
	r, err := v.source.Read(v.Context(), v.PathValue("topic"))
	if err != nil {
		return nil, nil, topicHead{}, err
	}
	t := r.Topics[0]
	v.title = t.Name
	v.readResizes(r)
	return r, t, topicHead{
		Name: t.Name, Tab: v.name, Partitions: len(t.Partitions), Active: len(t.Active()), Retired: t.Retired,
		Goal: t.Goal,
	}, nil
}

// readResizes tells the retired partitions from the others.
func (v *visit) readResizes(r *admin.Reader) {
	resizes, err := v.source.Resizes(v.Context())
	if err != nil {
		v.lacks("Missing resizes", err.Error())
	}
	r.NoteResizes(resizes)
}

// trafficSpan is how long a page that is sorted by its partitions' traffic measures that.
const trafficSpan = time.Second

type topicView struct {
	Head    topicHead
	Sum     topicRow
	Written int64 // ever, from which the browser works out the traffic; unknown unless every partition has answered
	Traffic timeline
	Heat    string // a heat as JSON
	Group   string // whose lag is shown; if empty, the highest of any group
	Lag     total
	Leaders []bar
	Groups  []readerRow
	// Unsure means that a coordinator did not answer, so groups may be missing.
	Unsure, SeesGroups bool
	GroupPager         pager
	Rows               []partitionRow
	Sort               sorting
	Pager              pager
}

type readerRow struct {
	*admin.Group
	Lag    total
	LagBar bar
}

type partitionRow struct {
	*admin.Partition
	Holders            []replica
	Retired            bool
	Traffic            string // empty if the browser is to measure it
	Written, Size, Lag int64
}

// heat is what heatmap.js draws. Each list but Placements is by partition, and -1 is unknown.
type heat struct {
	Topic      string      `json:"topic"`
	Active     int         `json:"active"` // the partitions from this one on are retired
	Written    []int64     `json:"written"`
	Records    []int64     `json:"records"`
	Bytes      []int64     `json:"bytes"`
	Lag        []int64     `json:"lag"`
	Placement  []int       `json:"placement"` // an index into Placements
	Placements []placement `json:"placements"`
}

type placement struct {
	Leader   int32   `json:"leader"`
	Replicas []int32 `json:"replicas"`
	ISR      []int32 `json:"isr"`
	Ailing   bool    `json:"ailing"`
	Silent   []int32 `json:"silent"` // those of ISR that do not answer
}

func topicPage(v *visit) (any, error) {
	r, t, head, err := v.readTopic()
	if err != nil {
		return nil, err
	}
	view := topicView{
		Head: head, Group: v.FormValue("group"), Leaders: leaderBars(t), Sort: v.sorting("partitions", "sort"),
		Traffic:    trafficTimeline("Traffic", v.history.TrafficOf(map[kafka.TopicID]bool{t.ID: true})),
		SeesGroups: v.sight.AllGroups,
	}
	// The offsets come last, so that they are as of the page's time and no commit is past them.
	view.Unsure = v.readGroups(r, admin.AllGroups)
	readMoves(v.Context(), r)
	r.ReadSizes(v.Context())
	r.ReadOffsets(v.Context(), t)
	var rates []float64
	if view.Sort.By == "traffic" {
		rates = measureTraffic(v.Context(), r, t)
	}
	v.noteGaps(r.Snapshot)
	v.noteHiddenGroups()

	view.Sum = v.newTopicRow(r.Snapshot, t)
	h := v.newHeat(r.Snapshot, t, view.listReaders(v, r.Snapshot, t))
	for _, end := range h.Written {
		view.Written += end
	}
	if view.Sum.Records.partial {
		view.Written = unknown
	}
	view.listPartitions(v, t, h, rates)
	encoded, err := json.Marshal(h)
	view.Heat = string(encoded)
	return view, err
}

// measureTraffic reads a topic's offsets again after a while, and returns each partition's records a second.
func measureTraffic(ctx context.Context, r *admin.Reader, t *admin.Topic) []float64 {
	began, before := time.Now(), make([]int64, len(t.Partitions))
	for i, p := range t.Partitions {
		before[i], p.Log = endOf(p), nil
	}
	clock.Sleep(ctx, trafficSpan)
	r.ReadOffsets(ctx, t)
	seconds, rates := time.Since(began).Seconds(), make([]float64, len(t.Partitions))
	for i, p := range t.Partitions {
		rates[i] = float64(endOf(p)-before[i]) / seconds
		if before[i] == unknown || rates[i] < 0 {
			rates[i] = unknown
		}
	}
	return rates
}

// listReaders lists the topic's groups, those with most lag first. It returns those whose lag the heat map shows.
func (view *topicView) listReaders(v *visit, s *admin.Snapshot, t *admin.Topic) (mapped []*admin.Group) {
	var rows []readerRow
	var highest total
	meter := newLagMeter(s)
	for _, g := range s.Groups {
		if !g.Consumes(t.Name) {
			continue
		}
		row := readerRow{Group: g, Lag: lagTotal(meter.inTopic(g, t))}
		rows = append(rows, row)
		highest.raise(row.Lag)
		if view.Group == "" || view.Group == g.Name {
			mapped = append(mapped, g)
			view.Lag.raise(row.Lag)
		}
	}
	sortRows(sorting{By: "lag"}, rows, ranks[readerRow]{"lag": func(r readerRow) float64 { return r.Lag.rank() }})
	view.Groups, view.GroupPager = paginate(v, "groups", rows)
	for i, row := range view.Groups {
		view.Groups[i].LagBar = lagBar(row.Lag, highest)
	}
	if len(mapped) == 0 || view.Unsure && view.Group == "" { // a group that could not be read may have the highest lag
		view.Lag.partial = true
		return nil
	}
	return mapped
}

// listPartitions takes rates only if it is to sort by them.
func (view *topicView) listPartitions(v *visit, t *admin.Topic, h heat, rates []float64) {
	listed := slices.Clone(t.Partitions)
	sortRows(view.Sort, listed, ranks[*admin.Partition]{
		"traffic": func(p *admin.Partition) float64 { return rates[p.Number] },
		"size":    func(p *admin.Partition) float64 { return float64(h.Bytes[p.Number]) },
		"lag":     func(p *admin.Partition) float64 { return float64(h.Lag[p.Number]) },
	})
	listed, view.Pager = paginate(v, "partitions", listed)
	for _, p := range listed {
		row := partitionRow{
			Partition: p, Holders: v.replicasOf(p), Retired: t.IsRetired(p),
			Written: h.Written[p.Number], Size: h.Bytes[p.Number], Lag: h.Lag[p.Number],
		}
		if rates != nil {
			row.Traffic = perSecond(rates[p.Number])
		}
		view.Rows = append(view.Rows, row)
	}
}

func (v *visit) newHeat(s *admin.Snapshot, t *admin.Topic, groups []*admin.Group) heat {
	h, seen := heat{Topic: t.Name, Active: len(t.Active()), Lag: highestLags(t, groups)}, map[string]int{}
	for _, p := range t.Partitions {
		key := fmt.Sprint(p.Leader, p.Replicas, p.ISR)
		if _, known := seen[key]; !known {
			seen[key] = len(h.Placements)
			isr := append([]int32{}, p.ISR...)
			silent := slices.DeleteFunc(slices.Clone(isr), func(id int32) bool { return !v.isSilent(id) })
			ailing := v.conditionOf(p) != inSync
			h.Placements = append(h.Placements, placement{p.Leader, p.Replicas, isr, ailing, silent})
		}
		h.Placement = append(h.Placement, seen[key])
		h.Written = append(h.Written, endOf(p))
		h.Records = append(h.Records, recordsOf(p))
		h.Bytes = append(h.Bytes, bytesOf(s, p))
	}
	return h
}

func leaderBars(t *admin.Topic) (bars []bar) {
	led, most := map[int32]int{}, 0
	for _, p := range t.Partitions {
		for _, id := range p.Replicas {
			led[id] += 0 // a broker that leads none is listed too
		}
		led[p.Leader]++
		most = max(most, led[p.Leader])
	}
	for _, id := range slices.Sorted(maps.Keys(led)) {
		b := newBar(words.Number(led[id]), led[id], most)
		b.Label = fmt.Sprint("Broker ", id)
		if id < 0 {
			b.Label, b.Tone = "No leader", bad
		}
		bars = append(bars, b)
	}
	return bars
}
