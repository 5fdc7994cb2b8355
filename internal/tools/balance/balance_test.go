package balance

import (
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func drawCluster(t *rapid.T, maxNodes, maxPartitions int) ([]Node, []Partition) {
	nodes := make([]Node, rapid.IntRange(1, maxNodes).Draw(t, "nodes"))
	rackNames := []string{"", "a", "b", "c"}[:rapid.IntRange(1, 4).Draw(t, "racks")]
	var ids []int32
	for i := range nodes {
		nodes[i] = Node{ID: int32(i), Rack: rapid.SampledFrom(rackNames).Draw(t, "rack")}
		ids = append(ids, int32(i))
	}
	used := ids[:rapid.IntRange(1, len(ids)).Draw(t, "used")]
	partitions := make([]Partition, rapid.IntRange(0, maxPartitions).Draw(t, "partitions"))
	for i := range partitions {
		replicas := rapid.Permutation(used).Draw(t, "replicas")[:rapid.IntRange(1, min(4, len(used))).Draw(t, "factor")]
		partitions[i] = Partition{
			Topic: rapid.SampledFrom([]string{"x", "y", "z"}).Draw(t, "topic"), Number: int32(i), Replicas: replicas,
		}
	}
	return nodes, partitions
}

// applied returns the partitions after the moves, and the copies made. Numbers must be indexes.
func applied(partitions []Partition, moves []Move) (after []Partition, copies int) {
	after = slices.Clone(partitions)
	for _, m := range moves {
		after[m.Number].Replicas = m.Target
		copies += m.Copies()
	}
	return after, copies
}

func squares[K comparable](counts map[K]int) (sum int) {
	for _, n := range counts {
		sum += n * n
	}
	return sum
}

func crowding(nodes []Node, replicas []int32) int {
	perRack := map[string]int{}
	for _, id := range replicas {
		perRack[nodes[id].Rack]++
	}
	return squares(perRack)
}

// leastCrowded tries every set of the given size that is acceptable.
func leastCrowded(nodes []Node, size int, acceptable func([]int32) bool) (best [][]int32) {
	for mask := range uint(1) << len(nodes) {
		var set []int32
		for rest := mask; rest != 0; rest &= rest - 1 {
			set = append(set, int32(bits.TrailingZeros(rest)))
		}
		switch {
		case len(set) != size || !acceptable(set):
		case best == nil || crowding(nodes, set) < crowding(nodes, best[0]):
			best = [][]int32{set}
		case crowding(nodes, set) == crowding(nodes, best[0]):
			best = append(best, set)
		}
	}
	return best
}

// score is the unevenness of a choice of sets, then how many of their members are new.
func score(before, after [][]int32) []int {
	load, added := map[int32]int{}, 0
	for i, set := range after {
		for _, id := range set {
			load[id]++
		}
		added += Move{Partition{Replicas: before[i]}, set}.Copies()
	}
	return []int{squares(load), added}
}

func bestScore(before [][]int32, choices [][][]int32, chosen [][]int32) (best []int) {
	if len(chosen) == len(choices) {
		return score(before, chosen)
	}
	for _, set := range choices[len(chosen)] {
		if s := bestScore(before, choices, append(chosen, set)); best == nil || slices.Compare(s, best) < 0 {
			best = s
		}
	}
	return best
}

func wantOptimal(t *rapid.T, what string, before, after [][]int32, choices [][][]int32) {
	for i, set := range after {
		if !slices.ContainsFunc(choices[i], func(choice []int32) bool {
			return slices.Equal(choice, slices.Sorted(slices.Values(set)))
		}) {
			t.Fatalf("%s of partition %d are %v, not one of %v", what, i, set, choices[i])
		}
	}
	if got, want := score(before, after), bestScore(before, choices, nil); !slices.Equal(got, want) {
		t.Fatalf("%s %v score %v, but %v is possible", what, after, got, want)
	}
}

func first(n int, partitions []Partition) (sets [][]int32) {
	for _, p := range partitions {
		sets = append(sets, p.Replicas[:min(n, len(p.Replicas))])
	}
	return sets
}

func TestEvenMatchesAnExhaustiveSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, before := drawCluster(t, 5, 5)
		minReplicas := rapid.IntRange(0, len(nodes)).Draw(t, "minReplicas")
		moves, err := Even(nodes, before, minReplicas)
		if err != nil {
			t.Fatal(err)
		}
		after, _ := applied(before, moves)
		sets, leaders := make([][][]int32, len(before)), make([][][]int32, len(before))
		for i, p := range before {
			sets[i] = leastCrowded(nodes, max(len(p.Replicas), minReplicas), func([]int32) bool { return true })
			leaders[i] = slices.Collect(slices.Chunk(after[i].Replicas, 1))
		}
		wantOptimal(t, "replicas", first(len(nodes), before), first(len(nodes), after), sets)
		wantOptimal(t, "leaders", first(1, before), first(1, after), leaders)
	})
}

func TestDrainMatchesAnExhaustiveSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, before := drawCluster(t, 6, 7)
		nodes[rapid.IntRange(0, len(nodes)-1).Draw(t, "down")].Down = rapid.Bool().Draw(t, "isDown")
		leaving := rapid.SampledFrom(nodes).Draw(t, "leaving").ID
		sets := make([][][]int32, len(before))
		for i, p := range before {
			sets[i] = leastCrowded(nodes, len(p.Replicas), func(set []int32) bool {
				return !slices.ContainsFunc(nodes, func(n Node) bool {
					was, is := slices.Contains(p.Replicas, n.ID), slices.Contains(set, n.ID)
					return n.ID == leaving && is || n.ID != leaving && was && !is || n.Down && is && !was
				})
			})
		}
		moves, err := Drain(nodes, before, leaving)
		_, refused := errors.AsType[*TooFewNodes](err)
		if impossible := slices.ContainsFunc(sets, func(s [][]int32) bool { return s == nil }); refused != impossible {
			t.Fatalf("got the error %v, while impossible is %t", err, impossible)
		}
		if refused {
			return
		}
		for _, m := range moves {
			if m.Copies() != 1 || m.Replicas[0] != leaving && m.Target[0] != m.Replicas[0] {
				t.Fatalf("needless move %v", m)
			}
		}
		after, _ := applied(before, moves)
		wantOptimal(t, "replicas", first(len(nodes), before), first(len(nodes), after), sets)
	})
}

func TestEvenLeavesNothingToDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, before := drawCluster(t, 9, 200)
		minReplicas := rapid.IntRange(0, min(3, len(nodes))).Draw(t, "minReplicas")
		moves, _ := Even(nodes, before, minReplicas)
		after, copies := applied(before, moves)
		if again, err := Even(nodes, after, minReplicas); len(again) > 0 || err != nil {
			t.Fatalf("a second plan has %v, %v", again, err)
		}
		// A run that was interrupted and repeated copies no more in all.
		partly, early := applied(before, moves[:rapid.IntRange(0, len(moves)).Draw(t, "done")])
		rest, _ := Even(nodes, partly, minReplicas)
		if _, late := applied(partly, rest); early+late != copies {
			t.Fatalf("%d and then %d copies, but %d in one go", early, late, copies)
		}
	})
}

// striped makes topics of equal size on the first used of the nodes.
func striped(nodeCount, used, rackCount, topics, size, factor int) (nodes []Node, partitions []Partition) {
	for i := range nodeCount {
		nodes = append(nodes, Node{ID: int32(i), Rack: fmt.Sprint(i % rackCount)})
	}
	for i := range topics * size {
		p := Partition{Topic: fmt.Sprint(i / size), Number: int32(i)}
		for r := range factor {
			p.Replicas = append(p.Replicas, int32((i+r)%used))
		}
		partitions = append(partitions, p)
	}
	return nodes, partitions
}

// gap is the difference between the most and the least loaded node, counting each partition's first n replicas.
func gap(nodes []Node, n int, partitions []Partition) int {
	load := map[int32]int{}
	for _, node := range nodes {
		load[node.ID] = 0
	}
	for _, id := range slices.Concat(first(n, partitions)...) {
		load[id]++
	}
	counts := slices.Collect(maps.Values(load))
	return slices.Max(counts) - slices.Min(counts)
}

func TestGrowingClusters(t *testing.T) {
	for name, c := range map[string]struct{ nodes, used, racks, topics, size, factor, raise, copies, topicGap int }{
		"one node to three":       {3, 1, 1, 10, 12, 1, 3, 240, 0},
		"one to three, unraised":  {3, 1, 1, 10, 12, 1, 0, 80, 0},
		"a fourth node":           {4, 3, 1, 10, 12, 3, 0, 90, 0},
		"small topics":            {4, 3, 1, 100, 3, 3, 0, 225, 1},
		"a second node each rack": {6, 3, 3, 10, 12, 3, 0, 180, 0},
		"100,000 partitions":      {12, 6, 3, 1000, 100, 3, 0, 150_000, 2},
	} {
		t.Run(name, func(t *testing.T) {
			nodes, before := striped(c.nodes, c.used, c.racks, c.topics, c.size, c.factor)
			moves, err := Even(nodes, before, c.raise)
			after, copies := applied(before, moves)
			if err != nil || copies != c.copies || gap(nodes, c.nodes, after) > 1 || gap(nodes, 1, after) > 1 {
				t.Fatalf("%d copies, replicas %d apart, leaders %d apart, error %v",
					copies, gap(nodes, c.nodes, after), gap(nodes, 1, after), err)
			}
			for topic := range slices.Chunk(after, c.size) {
				if replicas, leaders := gap(nodes, c.nodes, topic), gap(nodes, 1, topic); replicas > c.topicGap ||
					leaders > 2 {
					t.Fatalf("topic %s has replicas %d apart and leaders %d apart", topic[0].Topic, replicas, leaders)
				}
			}
		})
	}
}

func BenchmarkEven(b *testing.B) {
	for _, c := range []struct{ nodes, used, racks, topics, factor int }{
		{3, 1, 1, 1, 1}, {4, 3, 1, 100_000, 3}, {10, 7, 3, 1000, 3}, {50, 40, 3, 1000, 3}, {50, 5, 1, 1000, 1},
	} {
		nodes, partitions := striped(c.nodes, c.used, c.racks, c.topics, 100_000/c.topics, c.factor)
		b.Run(fmt.Sprintf("%+v", c), func(b *testing.B) {
			for b.Loop() {
				if _, err := Even(nodes, partitions, 3); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
