package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

const (
	minMeanRecords = 10_000
	hotRatio       = 2.0
	// With fewer than narrowCount partitions, twice the mean is out of reach or nearly, so the share counts.
	narrowCount    = 4
	hotShare       = 0.8
	harmfulRate    = 1e6 // bytes a second
	minKeysForEach = 20
)

// skew is how a topic's traffic spreads over the partitions that can be compared.
type skew struct {
	traffic
	count   int              // of those partitions; 0 if there is too little traffic to judge
	hottest *admin.Partition // nil unless it is hot
}

func (a *audit) skew(t *admin.Topic) skew {
	tr, ok := a.traffic(t)
	if !ok {
		return skew{}
	}
	s := skew{traffic: tr, count: a.established(t, tr.window)}
	s.total = 0
	for _, records := range s.records[:s.count] {
		s.total += records
	}
	if s.count < 2 || s.mean() < minMeanRecords {
		return skew{}
	}
	most := slices.Max(s.records[:s.count])
	if s.count >= narrowCount && most >= hotRatio*s.mean() || s.count < narrowCount && most >= hotShare*s.total {
		s.hottest = t.Partitions[slices.Index(s.records, most)]
	}
	return s
}

func (s skew) mean() float64 { return s.total / float64(s.count) }

func (s skew) chart() *Chart {
	chart := &Chart{Title: "records in the last " + span(s.window), Label: "partition"}
	for i, records := range s.records {
		chart.Bars = append(chart.Bars, Bar{int32(i), int64(records), s.hottest != nil && s.hottest.Number == int32(i)})
	}
	return chart
}

func checkHotPartitions(a *audit) {
	for t := range a.topics() {
		s := a.skew(t)
		if s.count > 0 {
			a.judged()
		}
		if s.hottest == nil {
			continue
		}
		records := s.records[s.hottest.Number]
		f := Finding{
			Severity: Info, Subject: about(t), Confidence: Likely, Chart: s.chart(),
			Summary: fmt.Sprintf("Partition %d takes %s of the traffic, %.1f times the mean.",
				s.hottest.Number, percent(records/s.total), records/s.mean()),
			Measure:     measure(records/s.mean(), hotRatio, "times the mean"),
			Consequence: "That does no harm yet, but one consumer has to keep up with it alone.",
			Fix:         Fix{Advice: a.skewCause(t, s).advice},
		}
		if s.count < narrowCount {
			f.Measure = measure(100*records/s.total, 100*hotShare, "percent of the traffic")
		}
		var late []string
		for _, r := range a.readers[t] {
			if r.late(s.hottest) && !r.group.Shares() {
				late = append(late, r.group.Name)
			}
		}
		if rate := records * s.hottest.RecordBytes() / s.window.Seconds(); len(late) > 0 {
			f.Severity = Warning
			f.Consequence = fmt.Sprintf("One consumer has to read it alone, and %s %s over 5 minutes behind there.",
				listed("group", late), agree(len(late), "is", "are"))
		} else if rate >= harmfulRate {
			f.Severity = Warning
			f.Consequence = fmt.Sprintf("One broker and one consumer have to take its %s/s alone.", size(rate))
		}
		a.report(f)
	}
}

// explanation is why a topic is skewed. Its summary is empty if that is unknown.
type explanation struct {
	summary, advice string
	measure         Measure
}

func (a *audit) skewCause(t *admin.Topic, s skew) explanation {
	keys, count := a.keys[t], len(t.Active())
	if s.hottest != nil && s.hottest.Sample != nil && len(s.hottest.Sample.Keys) > 0 {
		sample := s.hottest.Sample
		top := slices.MaxFunc(slices.Collect(maps.Values(sample.Keys)), func(x, y *admin.SampledKey) int {
			return cmp.Or(x.Records-y.Records, cmp.Compare(x.Digest, y.Digest))
		})
		limit := min(hotRatio/float64(s.count), 0.5)
		if share := ratio(top.Records, sample.Records) * s.records[s.hottest.Number] / s.total; share >= limit {
			return explanation{
				fmt.Sprintf("One key, %s, has %s of the topic's records.", top, percent(share)),
				"More partitions cannot help, since a key stays in one. Use a finer key, " +
					"add a suffix to this one if its order does not matter, or give it a topic of its own.",
				measure(100*share, 100*limit, "percent of records with one key"),
			}
		}
		// The keys must repeat, or the sample is only too small to show more of them.
		if keyed := keys.records - keys.keyless; keys.distinct < minKeysForEach*count && keyed >= 5*keys.distinct &&
			keyed > keys.keyless {
			return explanation{
				fmt.Sprintf("There are only %s for %s, too few to hash evenly.",
					words.Count(keys.distinct, "key"), words.Count(count, "partition")),
				"More partitions cannot help. Use a key with more values, 20 or more for each partition.",
				measure(ratio(keys.distinct, count), minKeysForEach, "keys for each partition"),
			}
		}
	}
	if times, side := s.parity(); side != "" {
		return explanation{
			fmt.Sprintf("The %s partitions take %s of the traffic.", side, percent(times/(1+times))),
			"Look for a producer with RoundRobinPartitioner, which skips every other partition, " +
				"or one that takes a number modulo the count. Use the default partitioner.",
			measure(times, hotRatio, "times the other partitions"),
		}
	}
	if keys == nil {
		return explanation{
			advice: "Run again with --sample to learn whether a hot key or too few keys is the cause. " +
				"More partitions help with neither.",
		}
	}
	return explanation{
		advice: "No single key explains it. Look for a producer that chooses partitions itself, " +
			"or for several large keys that share this one.",
	}
}

// parity reports whether the odd or the even partitions take at least twice as much as the others, all of them alike.
func (s skew) parity() (times float64, side string) {
	if s.count < narrowCount {
		return 0, ""
	}
	var halves [2][]float64
	var sums [2]float64
	for i, records := range s.records[:s.count] {
		halves[i%2], sums[i%2] = append(halves[i%2], records), sums[i%2]+records
	}
	for i, side := range []string{"even", "odd"} {
		if slices.Min(halves[i]) >= hotRatio*max(slices.Max(halves[1-i]), 1) {
			return min(sums[i]/max(sums[1-i], 1), 1000), side
		}
	}
	return 0, ""
}

func checkSkewCause(a *audit) {
	for t := range a.topics() {
		s := a.skew(t)
		if why := a.skewCause(t, s); why.summary != "" {
			a.report(Finding{
				Severity: Info, Subject: about(t), Confidence: Likely, Summary: why.summary, Measure: why.measure,
				Chart:       s.chart(),
				Consequence: "Some consumers and brokers do much more work than others.",
				Fix:         Fix{Advice: why.advice},
				causes:      []cause{{HotPartition, about(t)}},
			})
		}
	}
}
