package doctor

import (
	"cmp"
	"math"
	"slices"

	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
)

const (
	// enough is the share of keys that an explanation must fit.
	enough = 0.95
	// minStrayKeys is the fewest keys that show a second hash or an earlier count.
	minStrayKeys = 20
	maxLayers    = 6
	// maxTrials bounds the search for earlier counts, in keys times counts.
	maxTrials = 1 << 18
)

// placement is a key in a partition. A key that is in two partitions has two.
type placement struct {
	*admin.SampledKey
	partition int32
}

func (p placement) fits(h partitioner.Hash, count int) bool {
	return p.Sums[h]%uint32(count) == uint32(p.partition)
}

// layer is a set of keys that one hash placed when the topic had a certain count.
type layer struct {
	hashes partitioner.Set // all that fit each of the keys: some hashes agree at some counts
	count  int
	keys   int
}

func (l layer) hash() partitioner.Hash { return first(l.hashes) }

// first returns the most widely used of some hashes.
func first(hashes partitioner.Set) (none partitioner.Hash) {
	for h := range hashes.Hashes() {
		return h
	}
	return none
}

// identify explains where keys are, by peeling off the best-fitting hash and
// count until nothing fits better than chance. It returns the layers, the
// largest first, and how many keys none of them explains.
func identify(keys []placement, count int) (layers []layer, unexplained int) {
	keys = slices.Clone(keys)
	for len(keys) > 0 && len(layers) < maxLayers {
		h, n := bestFit(keys, count)
		fitting, chance := score(keys, h, n)
		if !significant(fitting, len(keys), chance, n) {
			break
		}
		found := layer{hashes: partitioner.All, count: n, keys: fitting}
		keys = slices.DeleteFunc(keys, func(key placement) bool {
			if !key.fits(h, n) {
				return false
			}
			for other := range found.hashes.Hashes() {
				if !key.fits(other, n) {
					found.hashes &^= partitioner.SetOf(other)
				}
			}
			return true
		})
		layers = append(layers, found)
	}
	// At a count of one every hash agrees, so only what is left over can show it.
	if lowest, _ := score(keys, partitioner.Murmur2, 1); len(layers) > 0 && len(keys) > 0 &&
		ratio(lowest, len(keys)) >= enough {
		return append(layers, layer{hashes: partitioner.All, count: 1, keys: lowest}), len(keys) - lowest
	}
	return layers, len(keys)
}

// fittingAll returns the hashes that put every key where it is, by one of some counts.
func fittingAll(keys []placement, counts ...int) (hashes partitioner.Set) {
	for h := range partitioner.All.Hashes() {
		if !slices.ContainsFunc(keys, func(key placement) bool {
			return !slices.ContainsFunc(counts, func(count int) bool { return key.fits(h, count) })
		}) {
			hashes |= partitioner.SetOf(h)
		}
	}
	return hashes
}

// identifyRise explains keys that are too few for identify, or that lie where a single partition had them: by one
// hash, the present count and one earlier. That must fit every key, which chance would do for one topic in a hundred.
func identifyRise(keys []placement, count int) (found layer) {
	most := math.Log(100 * float64(partitioner.All.Len()*count))
	for n := count - 1; n > 0; n-- {
		hashes := fittingAll(keys, count, n)
		if hashes == 0 {
			continue
		}
		evidence := 0.0
		for _, key := range keys {
			chance := 1 / float64(count)
			if int(key.partition) < n {
				chance = min(chance+1/float64(n), 1)
			}
			evidence -= math.Log(chance)
		}
		lowest, _ := score(keys, partitioner.Murmur2, 1)
		if crowded := n == 1 && ratio(lowest, len(keys)) >= enough; evidence > most || crowded && found.keys == 0 {
			found, most = layer{hashes: hashes, count: n, keys: len(keys)}, evidence
		}
	}
	return found
}

// score counts the keys that a hash and count place where they are, and how many a wrong hash would.
func score(keys []placement, h partitioner.Hash, count int) (fitting int, chance float64) {
	possible := 0
	for _, key := range keys {
		if int(key.partition) < count {
			possible++
			if key.fits(h, count) {
				fitting++
			}
		}
	}
	return fitting, ratio(possible, count)
}

// significant reports whether so many fits would come by chance less than about once in a million.
func significant(fitting, keys int, chance float64, count int) bool {
	if ratio(fitting, keys) >= enough && float64(fitting)*math.Log(float64(count)) >= 14 {
		return true
	}
	return fitting >= minStrayKeys && float64(fitting) >= chance+6*math.Sqrt(chance)
}

// bestFit returns the hash and count that beat chance by most.
// Keys are in the order of their digests, so the first are a fair sample.
func bestFit(keys []placement, count int) (best partitioner.Hash, bestCount int) {
	keys = keys[:min(len(keys), max(maxTrials/count, 100))]
	most := math.Inf(-1)
	for n := count; n > 1; n-- {
		for h := range partitioner.All.Hashes() {
			fitting, chance := score(keys, h, n)
			if fitting == len(keys) && n == count {
				return h, n
			}
			if excess := float64(fitting) - chance; excess > most {
				best = h
				bestCount = n
				most = excess
			}
		}
	}
	return best, bestCount
}

// topicKeys is what the samples of a topic's partitions show.
type topicKeys struct {
	records, keyless int
	distinct         int
	whole            bool        // every record was read
	placements       []placement // by digest, then partition
	writers          []layer     // one for each hash, the most keys first; their counts mean nothing
	earlierCounts    []int
	unexplained      int
	fitting          partitioner.Set // the hashes that put every key where it is, even if chance could explain that
}

func (a *audit) indexKeys() {
	a.keys = map[*admin.Topic]*topicKeys{}
	for _, t := range a.Topics {
		if k := analyse(t); k.records > 0 {
			a.keys[t] = k
		}
	}
}

func analyse(t *admin.Topic) *topicKeys {
	k := &topicKeys{whole: true}
	for _, p := range t.Partitions {
		k.whole = k.whole && p.Sample != nil && p.Sample.Whole
		if p.Sample == nil {
			continue
		}
		k.records, k.keyless = k.records+p.Sample.Records, k.keyless+p.Sample.Keyless
		for _, key := range p.Sample.Keys {
			k.placements = append(k.placements, placement{key, p.Number})
		}
	}
	slices.SortFunc(k.placements, func(x, y placement) int {
		return cmp.Or(cmp.Compare(x.Digest, y.Digest), cmp.Compare(x.partition, y.partition))
	})
	for i, key := range k.placements {
		if i == 0 || key.Digest != k.placements[i-1].Digest {
			k.distinct++
		}
	}
	k.fitting = fittingAll(k.placements, len(t.Active()))
	if len(t.Partitions) < 2 {
		return k
	}
	var layers []layer
	layers, k.unexplained = identify(k.placements, len(t.Partitions))
	if k.fitting == 0 && 2*k.unexplained > len(k.placements) {
		if rise := identifyRise(k.placements, len(t.Active())); rise.keys > 0 {
			layers, k.unexplained = []layer{rise}, 0
		}
	}
	for _, l := range layers {
		if l.count != len(t.Active()) {
			k.earlierCounts = distinct(append(k.earlierCounts, l.count))
		}
		if i := slices.IndexFunc(k.writers, func(w layer) bool { return w.hashes&l.hashes != 0 }); i >= 0 {
			k.writers[i].hashes &= l.hashes
			k.writers[i].keys += l.keys
		} else {
			k.writers = append(k.writers, l)
		}
	}
	slices.SortStableFunc(k.writers, func(x, y layer) int { return y.keys - x.keys })
	return k
}

// strays counts the keys that the main hash does not explain.
func (k *topicKeys) strays() int { return len(k.placements) - k.writers[0].keys }

func (k *topicKeys) mixed() bool {
	return len(k.writers) > 1 && k.strays() >= minStrayKeys && ratio(k.strays()-k.unexplained, k.strays()) >= enough
}

// hashes returns those that could have written the topic, if one did.
func (k *topicKeys) hashes() partitioner.Set {
	if k == nil || len(k.writers) == 0 || ratio(k.writers[0].keys, len(k.placements)) < enough {
		return 0
	}
	return k.writers[0].hashes
}

// candidates returns the hashes by which the topic's keys belong in a partition: those that fit all, or else most.
func (k *topicKeys) candidates() partitioner.Set {
	switch {
	case k == nil || k.distinct == 0:
		return 0
	case k.fitting != 0:
		return k.fitting
	case len(k.writers) > 0 && 2*k.unexplained <= len(k.placements):
		return k.writers[0].hashes
	}
	return 0
}
