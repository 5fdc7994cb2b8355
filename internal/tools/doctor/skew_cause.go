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
	minKeysForEach = 20
	// A key with this share of a topic is worth a word even where the partitions are too few for one to be hot.
	dominantShare = 1.0 / 3
	// minParityCount is the fewest partitions among which every other one is a pattern.
	minParityCount = 4
)

// explanation is why a topic is skewed. Its summary is empty if that is unknown.
type explanation struct {
	summary string
	measure Measure
	fix     Fix
	grave   bool
}

func (a *audit) skewCause(t *admin.Topic, s *skew) explanation {
	if s.inBytes {
		p := s.busiest(t)
		return explanation{fix: Fix{Advice: fmt.Sprintf("The counts of records do not explain it: those of "+
			"partition %d average %s as stored. Look for a key or a producer with large or uncompressed records.",
			p.Number, size(p.RecordBytes()))}}
	}
	for _, explain := range []func(*admin.Topic, *skew) explanation{a.hotKey, a.fewKeys, a.parity} {
		if why := explain(t, s); why.summary != "" {
			why.fix.Advice += a.warnOfRekeying(t)
			return why
		}
	}
	switch keys := a.keys[t]; {
	case keys == nil:
		return explanation{fix: Fix{
			Advice: "Sample it, to learn whether a hot key, too few keys or the producer is the cause. " +
				"More partitions help with none of those.",
			Commands: []string{a.partita("doctor", "", "--topic="+t.Name, "--sample")},
		}}
	case 2*keys.keyless >= keys.records:
		return explanation{fix: Fix{Advice: "Most records have no key, so their producer chose the partitions. " +
			"If it names one, leave that to the partitioner. A short bulk load evens out with later writes."}}
	}
	return explanation{fix: Fix{Advice: "No single key explains it. Look for a producer that chooses partitions " +
		"itself, or for several large keys that share one."}}
}

// hotKey looks for a key that fills a partition's fair share by itself, and is not just one of a few that are alike.
func (a *audit) hotKey(t *admin.Topic, s *skew) explanation {
	sample := s.busiest(t).Sample
	if sample == nil || len(sample.Keys) == 0 {
		return explanation{}
	}
	top := slices.MaxFunc(slices.Collect(maps.Values(sample.Keys)), func(x, y *admin.SampledKey) int {
		return cmp.Or(x.Records-y.Records, cmp.Compare(x.Digest, y.Digest))
	})
	records := ratio(top.Records, sample.Records) * s.most
	share, limit := records/s.total, 1/float64(len(s.amounts))
	if !s.found {
		limit = max(limit, dominantShare)
	}
	keys := a.keys[t].distinct
	standsOut := keys == 1 || share >= min(hotRatio/float64(keys), hotShare)
	if share < limit || !standsOut || records < minLumps*keyedLump {
		return explanation{}
	}
	return explanation{
		summary: fmt.Sprintf("One key, %s, has %s of the records.", top, percent(share)),
		measure: measure(100*share, 100*limit, "percent of records with one key"),
		grave:   s.found,
		fix: Fix{Advice: "More partitions cannot help, since a key stays in one. Use a finer key, " +
			"add a suffix to this one if its order does not matter, or give it a topic of its own."},
	}
}

func (a *audit) fewKeys(t *admin.Topic, s *skew) explanation {
	keys, count := a.keys[t], len(t.Active())
	if !s.found || keys == nil {
		return explanation{}
	}
	// The keys must repeat, or the sample is only too small to show more of them.
	keyed := keys.records - keys.keyless
	if keys.distinct >= minKeysForEach*count || keyed < 5*keys.distinct || keyed <= keys.keyless {
		return explanation{}
	}
	return explanation{
		summary: fmt.Sprintf("There are only %s for %s, too few to hash evenly.",
			words.Count(keys.distinct, "key"), words.Count(count, "partition")),
		measure: measure(ratio(keys.distinct, count), minKeysForEach, "keys for each partition"),
		fix:     Fix{Advice: "More partitions cannot help. Use a key with more values, 20 or more for each partition."},
	}
}

// parity looks whether the odd or the even partitions take at least twice as much as the others, all of them alike.
func (a *audit) parity(t *admin.Topic, s *skew) explanation {
	if len(s.amounts) < minParityCount {
		return explanation{}
	}
	var halves [2][]float64
	for i, records := range s.amounts {
		side := (s.first + i) % 2
		halves[side] = append(halves[side], records)
	}
	for i, side := range []string{"even", "odd"} {
		heavy, light := sharesOf(halves[i]), sharesOf(halves[1-i])
		if slices.Min(heavy.amounts) < hotRatio*max(light.most, 1) || heavy.uneven() ||
			!s.beyondChance(min(a.lump(t, s.shares, false), stickyRun(t))) {
			continue
		}
		return explanation{
			summary: fmt.Sprintf("The %s partitions take %s of the traffic.", side, percent(heavy.total/s.total)),
			measure: measure(min(heavy.total/max(light.total, 1), 1000), hotRatio, "times the other partitions"),
			fix: Fix{Advice: "Look for a producer with RoundRobinPartitioner, which skips every other partition, " +
				"or one that takes a number modulo the count. Use the default partitioner."},
		}
	}
	return explanation{}
}

func checkSkewCause(a *audit) {
	for t, s := range a.judgedSkews {
		why := a.skewCause(t, s)
		if why.summary == "" {
			if s.found && !s.inBytes {
				a.cannotJudge(about(t), "the sample shows no cause of its skew (look at its producers)")
			}
			continue
		}
		f := Finding{
			Severity: Info, Subject: about(t), Confidence: Likely, Summary: why.summary, Measure: why.measure,
			Chart: s.chart(), Consequence: "Some consumers and brokers do much more work than others.", Fix: why.fix,
			causes: []cause{{HotPartition, about(t)}},
		}
		if why.grave {
			f.Severity = Warning
		}
		a.report(f)
	}
}
