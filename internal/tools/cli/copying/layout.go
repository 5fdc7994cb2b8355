package copying

import (
	"math"
	"slices"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/keyorder"
)

const (
	// keylessRun is how many offsets in a row go to one partition when records without a key are spread.
	keylessRun = 16
	// proofBits is how unlikely it must be that keys fit a hash by chance, when other keys do not fit it.
	proofBits = 24
)

// layout says where a record goes. It never changes once it has hashes, so that a round can be dealt again.
type layout struct {
	// Hash places keys in the target, and Follows is the one that placed them in the source.
	// Both are nil until the source has a key.
	Hash    *partitioner.Hash `json:"hash"`
	Follows *partitioner.Hash `json:"follows"`
	// Spread is false if the target's count divides the source's. Records without a key then stay together.
	Spread bool `json:"spread"`
}

func (l layout) keyless(partition int, offset kafka.Offset, partitions int) int {
	if l.Spread {
		return int((kafka.Offset(partition) + offset/keylessRun) % kafka.Offset(partitions))
	}
	return partition % partitions
}

// counts are the partition counts that may have placed a key without putting its order in doubt.
type counts []uint32

// orderedCounts returns the present count, and the earlier ones whose keys the gates keep in order.
func orderedCounts(steps keyorder.Steps, shown int) counts {
	if len(steps) == 0 {
		return counts{uint32(shown)}
	}
	found := counts{uint32(steps[len(steps)-1].To)}
	for _, step := range slices.Backward(steps) {
		if !step.Ordered {
			// A fold brings a count back, so a key that lies by that count may be older than this step.
			if slices.ContainsFunc(steps, func(s ext.Growth) bool { return s.To < s.From }) {
				return nil
			}
			break
		}
		found = append(found, uint32(step.From))
	}
	return found
}

// place reports whether one of the counts puts a key with this sum in a partition. Otherwise its record is a stray.
func (c counts) place(sum uint32, partition int) bool {
	for _, count := range c {
		if sum%count == uint32(partition) {
			return true
		}
	}
	return false
}

// fitting returns the hashes that put every key of a partition's sample there.
func (c counts) fitting(sample *admin.Sample, partition int, hashes partitioner.Set) partitioner.Set {
	for _, key := range sample.Keys {
		for h := range hashes.Hashes() {
			if !c.place(key.Sums[h], partition) {
				hashes &^= partitioner.SetOf(h)
			}
		}
		if hashes == 0 {
			break
		}
	}
	return hashes
}

// sinceTheLastRise returns the hashes that explain the highest partitions with keys beyond chance. If the count has
// been raised, only the latest count that was used can have placed those.
func sinceTheLastRise(samples []*admin.Sample, highest int) partitioner.Set {
	if highest == 0 {
		return partitioner.All
	}
	for count := len(samples); count > highest; count-- {
		hashes, bits := partitioner.All, 0.0
		for partition := highest; partition >= 0 && hashes != 0; partition-- {
			hashes = counts{uint32(count)}.fitting(samples[partition], partition, hashes)
			bits += float64(len(samples[partition].Keys)) * math.Log2(float64(count))
			if hashes != 0 && bits >= proofBits {
				return hashes
			}
		}
	}
	return 0
}

// explaining returns the hashes that the samples of a topic's partitions follow, and whether there is a key at all.
func explaining(samples []*admin.Sample, known counts) (hashes partitioner.Set, keyed bool) {
	hashes, highest := partitioner.All, 0
	for partition, sample := range samples {
		hashes = known.fitting(sample, partition, hashes)
		if len(sample.Keys) > 0 {
			highest, keyed = partition, true
		}
	}
	if hashes == 0 {
		hashes = sinceTheLastRise(samples, highest)
	}
	// These two agree whenever the count is a power of two, and no client uses the second.
	if hashes.Has(partitioner.Murmur2) {
		hashes &^= partitioner.SetOf(partitioner.Murmur2Unmasked)
	}
	return hashes, keyed
}

// choose settles the hashes, given those that explain the source's keys, and the one that the user has named, if any.
// agree means that they would all put a key in the same partition of the target.
func (l *layout) choose(source string, fitting partitioner.Set, named *partitioner.Hash, agree bool) error {
	candidates := slices.Collect(fitting.Hashes())
	switch {
	case named != nil && (fitting == 0 || fitting.Has(*named)):
		l.Hash, l.Follows = named, named
	case named != nil:
		l.Hash, l.Follows = named, &candidates[0]
	case fitting == 0:
		return render.Invalid("no one known hash explains where the keys of topic %q lie, so its producers choose "+
			"partitions themselves or disagree; name with --hash the one that will write to the new topic: %s",
			source, describeHashes(partitioner.All))
	case len(candidates) > 1 && !agree:
		return render.Invalid("the keys of topic %q lie where %s would put them; name its producers' with --hash: %s",
			source, words.Count(len(candidates), "known algorithm"), describeHashes(fitting))
	default:
		l.Hash, l.Follows = &candidates[0], &candidates[0]
	}
	return nil
}

func describeHashes(hashes partitioner.Set) string {
	var described []string
	for h := range hashes.Hashes() {
		described = append(described, h.String()+" ("+h.Clients()+")")
	}
	return words.Some(described, len(described))
}
