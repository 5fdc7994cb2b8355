package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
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
		for _, w := range k.writers {
			shares = append(shares,
				fmt.Sprintf("%s by %s (%s)", percent(ratio(w.keys, len(k.placements))), w.hash(), w.hash().Clients()))
		}
		f := Finding{
			Severity: Warning, Subject: about(t), Confidence: Likely,
			Summary: fmt.Sprintf("Its producers disagree on where a key goes. Of %s sampled, %s.",
				words.Count(k.distinct, "key"),
				strings.Replace(words.Some(shares, maxLayers), " by ", " were placed by ", 1)),
			Measure:     measure(k.strays(), minStrayKeys, "keys that miss the main hash"),
			Consequence: "A key that both write lands in two partitions, so its records are read out of order.",
			Fix:         a.unmix(t),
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

// unmix is the fix for producers that disagree. They all take the hash of the topic's partners, or else murmur2.
func (a *audit) unmix(t *admin.Topic) Fix {
	partners := a.existing(a.config.partners(t.Name))
	_, apps := a.tiedTo([]*admin.Topic{t})
	l := layout{count: len(t.Active()), hashes: a.joinHashes(partners), misplaced: []*admin.Topic{t}, broken: true}
	l.hashes = partitioner.SetOf(first(cmp.Or(l.hashes, partitioner.All)))
	advice := a.howToAdopt(first(l.hashes), t)
	if !t.Compacted() && len(partners)+len(apps) == 0 {
		return Fix{Risk: Irreversible, Advice: advice + " That moves the keys of the producers that change, " +
			"so stop them until every group has read their records."}
	}
	fix := a.rearrange(l, t)
	fix.Advice = advice + " That alone leaves their older records behind. " + fix.Advice +
		" Where two producers wrote a key, the later timestamp wins."
	return fix
}

// howToAdopt says how the producers of some topics come to use a hash.
func (a *audit) howToAdopt(h partitioner.Hash, topics ...*admin.Topic) string {
	advice := []string{fmt.Sprintf("Give every producer the hash %s (%s)", h, h.Clients())}
	for _, t := range topics {
		for _, w := range a.keys[t].writers {
			if how := adopt[w.hash()]; h == partitioner.Murmur2 && how != "" && !slices.Contains(advice, how) {
				advice = append(advice, how)
			}
		}
	}
	return strings.Join(advice, ". ") + "."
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
