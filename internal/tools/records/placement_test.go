package records

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/partita-log/partita/internal/kafka/partitioner"
)

// A guess must have every place where some era put a key, and there must be none for a topic that is dealt at random.
func TestGuessesCoverEveryEra(t *testing.T) {
	hashes := slices.Collect(partitioner.All.Hashes())
	guesses := 0
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var eras []rule
		var sightings, dealt []sighting
		count := int32(0)
		for era := range 1 + random.IntN(3) {
			count += 1 + random.Int32N(12)
			eras = append(eras, rule{hashes[random.IntN(len(hashes))], count})
			for i := range 40 * count {
				key := fmt.Append(nil, "key-", era, "-", i)
				sightings = append(sightings, sightingOf(key, eras[era].hash.Partition(key, count)))
				dealt = append(dealt, sightingOf(key, random.Int32N(count)))
			}
		}
		if rules := explain(dealt, count, nil); len(rules) > 0 {
			t.Errorf("seed %d: %v is said to explain random partitions", seed, rules)
		}
		rules := explain(sightings, count, nil)
		if len(rules) == 0 {
			continue
		}
		guesses++
		for i := range 20 {
			key := fmt.Append(nil, "wanted-", i)
			homes := homesOf([][]byte{key}, rules, count, nil)
			for _, era := range eras {
				if !homes[era.hash.Partition(key, era.count)] {
					t.Fatalf("seed %d: %v was taken for %v, which misses %s", seed, eras, rules, key)
				}
			}
		}
	}
	if guesses < 180 {
		t.Errorf("only %d of 200 topics were explained", guesses)
	}
}

func TestRetiredPartitionLeadsToItsSurvivor(t *testing.T) {
	// An old client sends to 12 partitions a topic that has gone to 4 and then to 8.
	for i := range 50 {
		key := fmt.Append(nil, i)
		sent := partitioner.CRC32.Partition(key, 12)
		homes := homesOf([][]byte{key}, []rule{{partitioner.CRC32, 8}}, 8, []int32{4, 8, 12})
		if !homes[sent] || !homes[sent%4] || !homes[sent%8] || len(homes) > 3 {
			t.Errorf("%s was sent to %d, and is sought in %v", key, sent, homes)
		}
	}
}
