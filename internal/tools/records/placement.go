package records

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/kafka/partitioner"
)

const (
	// A rule is believed if luck would make any of the candidates fit as well less often than this.
	luck = 1e-4
	// mostRules is more than a topic that is placed by hashes has.
	mostRules = 16
	// judgedSightings bounds the work of choosing one rule. All sightings must still be explained in the end.
	judgedSightings = 1000
	mostHashes      = 8 // the bits of a partitioner.Set
)

// sighting is a key, as its sum by each hash, and the partition that it was seen in.
type sighting struct {
	sums      [mostHashes]uint32
	partition int32
}

func sightingOf(key []byte, partition int32) sighting {
	s := sighting{partition: partition}
	for hash := range partitioner.All.Hashes() {
		s.sums[hash] = hash.Sum(key)
	}
	return s
}

// rule is how some producer has placed keys.
type rule struct {
	hash  partitioner.Hash
	count int32
}

func (r rule) explains(s sighting) bool { return s.sums[r.hash]%uint32(r.count) == uint32(s.partition) }

// explain returns rules that account for every sighting, or none if there are no such rules that chance would not
// have given too. Without the counts that a topic has had, it tries each up to the present one.
func explain(sightings []sighting, present int32, counts []int32) (rules []rule) {
	if counts == nil {
		for count := range present {
			counts = append(counts, count+1)
		}
	}
	enough := math.Log(float64(len(counts)*partitioner.All.Len()) / luck)
	for left := slices.Clone(sightings); len(left) > 0; {
		if len(rules) > 0 && !slices.ContainsFunc(left, func(s sighting) bool { return s.partition > 0 }) {
			return append(rules, rule{rules[0].hash, 1}) // no evidence can favour a count of 1, and none is needed
		}
		var judged []sighting
		for i := 0; i < len(left); i += len(left)/judgedSightings + 1 {
			judged = append(judged, left[i])
		}
		best, most := rule{}, 0.0
		for _, count := range counts {
			for hash := range partitioner.All.Hashes() {
				if weight := (rule{hash, count}).weigh(judged); weight > most {
					best, most = rule{hash, count}, weight
				}
			}
		}
		if most < enough || len(rules) == mostRules {
			return nil
		}
		rules, left = append(rules, best), slices.DeleteFunc(left, best.explains)
	}
	return rules
}

// weigh returns minus the logarithm of Chernoff's bound on the odds that a rule explains so many sightings by luck.
func (r rule) weigh(sightings []sighting) float64 {
	var tries, hits float64
	for i := range sightings {
		if sightings[i].partition < r.count {
			tries++
			if r.explains(sightings[i]) {
				hits++
			}
		}
	}
	chance := 1 / float64(r.count)
	if hits <= tries*chance {
		return 0
	}
	weight := hits * math.Log(hits/tries/chance)
	if misses := tries - hits; misses > 0 {
		weight += misses * math.Log(misses/tries/(1-chance))
	}
	return weight
}

// homesOf returns the partitions where the rules put some keys. A producer that was seen at one count may have
// written at any other, so each hash is taken with every count that is known, by the rules or by history.
func homesOf(keys [][]byte, rules []rule, present int32, history []int32) map[int32]bool {
	counts := append([]int32{present}, history...)
	for _, r := range rules {
		counts = append(counts, r.count)
	}
	homes := map[int32]bool{}
	var add func(partition int32)
	add = func(partition int32) {
		if homes[partition] {
			return
		}
		homes[partition] = true
		for _, count := range history { // what is sent to a retired partition is stored in a lower one
			add(partition % count)
		}
	}
	for _, key := range keys {
		for _, r := range rules {
			for _, count := range counts {
				add(r.hash.Partition(key, count))
			}
		}
	}
	return homes
}

// describeRules writes "murmur2 over 6 or 12 partitions, and crc32 over 12 partitions".
func describeRules(rules []rule) string {
	var phrases []string
	for hash := range partitioner.All.Hashes() {
		var counts []int32
		for _, r := range rules {
			if r.hash == hash {
				counts = append(counts, r.count)
			}
		}
		slices.Sort(counts)
		if len(counts) > 0 {
			list := strings.ReplaceAll(strings.Trim(fmt.Sprint(counts), "[]"), " ", " or ")
			phrases = append(phrases, fmt.Sprintf("%v over %s partitions", hash, list))
		}
	}
	return strings.Join(phrases, ", and ")
}
