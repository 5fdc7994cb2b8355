package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/narrate"
)

// TopicKeys is what a sample says about who wrote a topic.
type TopicKeys struct {
	Topic    string  `json:"topic"`
	Records  int     `json:"records"`
	Keyless  int     `json:"keyless_records"`
	Distinct int     `json:"distinct_keys"`
	Verdict  Verdict `json:"verdict"`
	// Hashes are those that fit more keys than chance would, the most keys first.
	Hashes []HashShare `json:"hashes"`
	// EarlierCounts are the partition counts that some keys were placed under.
	EarlierCounts []int `json:"earlier_counts"`
}

// HashShare is how many sampled keys a hash placed.
type HashShare struct {
	Hash    partitioner.Hash `json:"hash"`
	Clients string           `json:"clients"`
	Keys    int              `json:"keys"`
}

// Verdict sums up which hashes wrote a topic.
type Verdict string

// The verdicts. Only Mixed is a fault.
const (
	OneHash      Verdict = "one hash"
	Mixed        Verdict = "mixed"
	UnknownHash  Verdict = "custom or unknown"
	TooFewKeys   Verdict = "too few keys"
	NoKeys       Verdict = "no keys"
	OnePartition Verdict = "one partition"
)

func (a *audit) keyReports() []TopicKeys {
	reports := []TopicKeys{}
	for _, t := range a.Topics {
		k := a.keys[t]
		if k == nil {
			continue
		}
		r := TopicKeys{t.Name, k.records, k.keyless, k.distinct, UnknownHash, []HashShare{}, filled(k.earlierCounts)}
		for _, w := range k.writers {
			r.Hashes = append(r.Hashes, HashShare{w.hash(), w.hash().Clients(), w.keys})
		}
		switch {
		case k.distinct == 0:
			r.Verdict = NoKeys
		case len(t.Partitions) == 1:
			r.Verdict = OnePartition
		case k.mixed():
			r.Verdict = Mixed
		case k.hashes() != 0:
			r.Verdict = OneHash
		case k.distinct <= minStrayKeys:
			r.Verdict = TooFewKeys
		}
		reports = append(reports, r)
	}
	return reports
}

func (a *audit) sampledTopics() []*admin.Topic {
	topics := a.topicsWhere(func(t *admin.Topic) bool { return a.keys[t] != nil })
	a.applies(len(topics) > 0, "no topic has records to sample")
	return topics
}

// adopt says how to make other clients hash as Java does.
var adopt = map[partitioner.Hash]string{
	partitioner.CRC32:         "In librdkafka and kcat, set partitioner=murmur2_random",
	partitioner.FNV1a:         "In kafka-go, use Murmur2Balancer; in sarama, a custom partitioner",
	partitioner.FNV1aMasked:   "In kafka-go, use Murmur2Balancer; in sarama, a custom partitioner",
	partitioner.KafkaJSLegacy: "In kafkajs 2, use Partitioners.DefaultPartitioner",
}

func checkMixedHashes(a *audit) {
	for _, t := range a.sampledTopics() {
		k := a.keys[t]
		switch {
		case k.distinct == 0 || len(t.Partitions) == 1:
			a.applies(false, "no topic with several partitions has keys in its sample")
		case k.mixed() || k.hashes() != 0:
			a.judged()
		default:
			a.cannotJudge(about(t), "the sampled keys are too few, or fit no known hash (compare the producers)")
		}
		if !k.mixed() {
			continue
		}
		var shares []string
		advice := []string{"Give every producer the same hash; murmur2 is the usual choice"}
		for _, w := range k.writers {
			shares = append(shares,
				fmt.Sprintf("%s by %s (%s)", percent(ratio(w.keys, len(k.placements))), w.hash(), w.hash().Clients()))
			if how := adopt[w.hash()]; how != "" && !slices.Contains(advice, how) {
				advice = append(advice, how)
			}
		}
		f := Finding{
			Severity: Warning, Subject: about(t), Confidence: Likely,
			Summary: fmt.Sprintf("Its producers disagree on where a key goes. Of %s sampled, %s.",
				words.Count(k.distinct, "key"),
				strings.Replace(words.Some(shares, maxLayers), " by ", " were placed by ", 1)),
			Measure:     measure(k.strays(), minStrayKeys, "keys that miss the main hash"),
			Consequence: "A key that both write lands in two partitions, so its records are read out of order.",
			Fix: Fix{
				Risk: Irreversible,
				Advice: strings.Join(advice, ". ") +
					". The keys of the producers that change move once, and records already written stay.",
			},
		}
		switch partners := a.config.partners(t.Name); {
		case t.Compacted():
			f.Severity = Error
			f.Consequence = "A key that both write has a value in two partitions, " +
				"and compaction and tombstones reach only one."
		case len(partners) > 0:
			f.Severity = Error
			f.Consequence = "The join with " + words.Some(partners, maxNames) +
				" silently misses the keys that one of them wrote."
		}
		a.report(f)
	}
}

func checkSplitKeys(a *audit) {
	topics := slices.DeleteFunc(a.sampledTopics(), func(t *admin.Topic) bool {
		// While a resize moves keys, each has a value in two partitions, and the broker removes the old one.
		moving := t.Resizing != nil && narrate.Carrying(*t.Resizing) != nil
		return !t.Compacted() || moving || a.config.planned(t.Name).CustomPartitioner
	})
	a.applies(len(topics) > 0, "no compacted topic with hashed keys was sampled")
	for _, t := range topics {
		a.judged()
		k := a.keys[t]
		live := slices.DeleteFunc(slices.Clone(k.placements), func(p placement) bool { return p.Deleted })
		split, example := 0, ""
		for i := 1; i < len(live); i++ {
			if live[i].Digest == live[i-1].Digest && (i < 2 || live[i].Digest != live[i-2].Digest) {
				split++
				if split == 1 {
					example = fmt.Sprintf("%s in %d and %d", live[i].SampledKey, live[i-1].partition, live[i].partition)
				}
			}
		}
		if split == 0 {
			continue
		}
		f := Finding{
			Severity: Warning, Subject: about(t), Confidence: Likely,
			Summary: fmt.Sprintf("%s %s a value in more than one partition, such as %s.",
				words.Count(split, "sampled key"), agree(split, "has", "have"), example),
			Measure: measure(split, 0, "split keys"),
			Consequence: "Compaction works within a partition, so the stale value stays, " +
				"and a reader may end up with either.",
			Fix: Fix{
				Risk:   Irreversible,
				Advice: "Write a tombstone for each such key to the partition that it no longer belongs in.",
			},
			causes: []cause{{MixedHashes, about(t)}},
		}
		if len(k.earlierCounts) > 0 {
			f.Summary += fmt.Sprintf(" The topic once had %s.", words.Count(k.earlierCounts[0], "partition"))
		}
		if k.whole {
			f.Confidence = Certain
		}
		a.report(f)
	}
}

func checkKeyless(a *audit) {
	for _, t := range a.sampledTopics() {
		a.judged()
		k := a.keys[t]
		if k.keyless == 0 {
			continue
		}
		share := ratio(k.keyless, k.records)
		f := Finding{
			Severity: Info, Subject: about(t), Confidence: Likely,
			Summary:     fmt.Sprintf("%s of %s have no key.", percent(share), words.Count(k.records, "sampled record")),
			Measure:     measure(100*share, 0, "percent without a key"),
			Consequence: "Producers put them in any partition, so they have no order among themselves.",
			Fix:         Fix{Advice: "Give records a key if their order matters."},
		}
		if a.config.planned(t.Name).Ordered {
			f.Severity, f.Fix.Advice = Warning, "The plan requires order, so give every record a key."
		}
		a.report(f)
	}
}
