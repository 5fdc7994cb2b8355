package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/narrate"
)

// stranded returns the sampled keys that have a value where their hash no longer points, whether or not they
// have been written since. There are none while a resize moves keys, since the broker removes the old values.
func (a *audit) stranded(t *admin.Topic) []placement {
	k := a.keys[t]
	if k.candidates() == 0 || isCarrying(t) {
		return nil
	}
	h := first(a.hashesOf(t))
	return keep(k.placements, func(p placement) bool { return !p.Deleted && !p.fits(h, len(t.Active())) })
}

// hashesOf returns those by which a topic's keys belong in a partition. Where several fit, its partners' decide.
func (a *audit) hashesOf(t *admin.Topic) partitioner.Set {
	own := a.keys[t].candidates()
	if len(t.Partitions) == 1 && !a.keyless(t) {
		own = partitioner.All
	}
	return cmp.Or(own&a.joinHashes(a.existing(a.config.partners(t.Name))), own)
}

func isCarrying(t *admin.Topic) bool {
	return t.Resizing != nil && narrate.Carrying(*t.Resizing) != nil
}

// twice returns, for each key that has a value in several partitions, the first two.
func (k *topicKeys) twice() (pairs [][2]placement) {
	live := keep(k.placements, func(p placement) bool { return !p.Deleted })
	for i := 1; i < len(live); i++ {
		if live[i].Digest == live[i-1].Digest && (i < 2 || live[i].Digest != live[i-2].Digest) {
			pairs = append(pairs, [2]placement{live[i-1], live[i]})
		}
	}
	return pairs
}

func countKeys(byDigest []placement) int {
	return len(slices.CompactFunc(slices.Clone(byDigest), func(x, y placement) bool { return x.Digest == y.Digest }))
}

func checkSplitKeys(a *audit) {
	topics := keep(a.sampledTopics(), func(t *admin.Topic) bool {
		// Each task of an application has a store of its own, with any keys that it likes.
		hashed := !isManaged(t) || len(a.keys[t].writers) > 0 && a.keys[t].candidates() != partitioner.All
		return t.Compacted() && hashed && !isCarrying(t) && !a.config.planned(t.Name).CustomPartitioner
	})
	a.applies(len(topics) > 0, "no compacted topic with hashed keys was sampled")
	for _, t := range topics {
		k := a.keys[t]
		f := Finding{
			Severity: Warning, Subject: about(t), Confidence: Likely,
			Consequence: "Compaction and tombstones work within a partition, so such a value is never replaced or " +
				"deleted. A reader of the key's own partition misses it, and one of all may take it for the latest.",
			causes: []cause{{MixedHashes, about(t)}},
		}
		switch strays, twice := a.stranded(t), k.twice(); {
		case len(strays) > 0:
			f.Summary, f.Measure = a.describeStrays(t, strays), measure(countKeys(strays), 0, "stranded keys")
			if len(twice) > 0 {
				f.Summary += fmt.Sprintf(" %s of them %s a value in more than one partition.",
					words.Number(len(twice)), agree(len(twice), "has", "have"))
			}
		case len(twice) > 0:
			f.Summary = fmt.Sprintf("%s %s a value in more than one partition, such as %s in %d and %d.",
				words.Count(len(twice), "sampled key"), agree(len(twice), "has", "have"),
				twice[0][0].SampledKey, twice[0][0].partition, twice[0][1].partition)
			f.Measure = measure(len(twice), 0, "split keys")
		case k.distinct > 0 && k.candidates() == 0:
			a.cannotJudge(about(t), "its keys fit no known hash (declare a custom partitioner in the plan)")
			continue
		default:
			a.judged()
			continue
		}
		a.judged()
		if k.whole && k.hashes() != 0 && k.hashes() != partitioner.All {
			f.Confidence = Certain
		}
		f.Fix = a.gather(t)
		a.report(f)
	}
}

func (a *audit) describeStrays(t *admin.Topic, strays []placement) string {
	k, h, keys := a.keys[t], first(a.hashesOf(t)), countKeys(strays)
	text := fmt.Sprintf("%s of %s %s a value outside the partition that %s gives, such as %s in %d and not %d.",
		words.Number(keys), words.Count(k.distinct, "sampled key"), agree(keys, "has", "have"), h,
		strays[0].SampledKey, strays[0].partition, strays[0].Sums[h]%uint32(len(t.Active())))
	if len(k.earlierCounts) > 0 {
		text += fmt.Sprintf(" The topic once had %s.", words.Count(k.earlierCounts[0], "partition"))
	}
	return text
}

// gather is the fix for keys in the wrong partition. It cannot be made in place: a tombstone in the wrong one
// deletes the key for a reader of all partitions that meets it last, and for everybody if no other has a value.
func (a *audit) gather(t *admin.Topic) Fix {
	l := layout{count: len(t.Active()), misplaced: []*admin.Topic{t}, broken: true}
	for _, one := range a.apps {
		if slices.Contains(one.changelogs, t) && len(one.inputs) > 0 {
			fix := a.rearrange(l, one.inputs...)
			fix.Advice += " What it has stored for such a key since the count changed lacks the older state."
			return fix
		}
	}
	if isManaged(t) {
		return Fix{Advice: "Only the program that owns this topic can move its keys. Write no tombstones to it."}
	}
	fix := a.rearrange(l, t)
	fix.Advice += " Do not mend it with tombstones, which would delete live keys."
	return fix
}
