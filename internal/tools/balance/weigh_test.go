package balance

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const megabyte = 1_000_000

// loads returns each node's replicas, bytes, and traffic that it leads.
func loads(nodes int, partitions []Partition) (counts, bytes, traffic []int64) {
	counts, bytes, traffic = make([]int64, nodes), make([]int64, nodes), make([]int64, nodes)
	for _, p := range partitions {
		traffic[p.Replicas[0]] += p.Traffic
		for _, id := range p.Replicas {
			counts[id]++
			bytes[id] += p.Bytes
		}
	}
	return counts, bytes, traffic
}

// lopsided deals count partitions out to three nodes. Those that node 0 leads have the size large.
func lopsided(count, replicas int, large, small int64) (nodes []Node, partitions []Partition) {
	for i := range int32(count) {
		p := Partition{Topic: "t", Number: i, Replicas: []int32{i % 3, (i + 1) % 3, (i + 2) % 3}[:replicas]}
		p.Bytes = []int64{large, small, small}[i%3]
		p.Traffic = p.Bytes
		partitions = append(partitions, p)
	}
	return []Node{{ID: 0}, {ID: 1}, {ID: 2}}, partitions
}

func TestBytesAreEvenedOut(t *testing.T) {
	for _, count := range []int{9, 18, 30_000} {
		nodes, partitions := lopsided(count, 1, 56*megabyte, 8*megabyte)
		moves, _ := Even(nodes, partitions, 0)
		after, copies := applied(partitions, moves)
		counts, bytes, _ := loads(3, after)
		if mean := int64(count) * 8 * megabyte; slices.Max(bytes) > mean+mean/10 || copies > count*4/9+1 ||
			slices.Max(counts) != slices.Min(counts) {
			t.Errorf("%d copies leave %v replicas with %v bytes", copies, counts, bytes)
		}
	}
}

func TestLeadersFollowTraffic(t *testing.T) {
	nodes, partitions := lopsided(9, 3, 56*megabyte, 8*megabyte)
	moves, _ := Even(nodes, partitions, 0)
	after, copies := applied(partitions, moves)
	if _, _, traffic := loads(3, after); copies > 0 || slices.Max(traffic) != 72*megabyte {
		t.Errorf("%d copies leave the leaders with %v", copies, traffic)
	}
}

func TestSmallDifferencesMoveNothing(t *testing.T) {
	for large, small := range map[int64]int64{1100 * megabyte: 1000 * megabyte, megabyte: 0} {
		nodes, partitions := lopsided(9, 1, large, small)
		if moves, _ := Even(nodes, partitions, 0); len(moves) > 0 {
			t.Errorf("sizes of %d and %d cause %v", large, small, moves)
		}
	}
}

func TestWeighingKeepsTheOtherAims(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, partitions := drawCluster(t, 6, 30)
		byCount, _ := Even(nodes, partitions, 0)
		for i := range partitions {
			partitions[i].Bytes = rapid.Int64Range(0, 1000).Draw(t, "size") * megabyte
			partitions[i].Traffic = rapid.Int64Range(0, 1000).Draw(t, "traffic") * megabyte
		}
		moves, _ := Even(nodes, partitions, 0)
		plain, _ := applied(partitions, byCount)
		weighed, _ := applied(partitions, moves)
		for i, p := range weighed {
			if crowding(nodes, p.Replicas) != crowding(nodes, plain[i].Replicas) {
				t.Fatalf("partition %d is on %v, in fewer racks than on %v", i, p.Replicas, plain[i].Replicas)
			}
		}
		plainCounts, plainBytes, _ := loads(len(nodes), plain)
		counts, bytes, _ := loads(len(nodes), weighed)
		slices.Sort(plainCounts)
		slices.Sort(counts)
		if !slices.Equal(counts, plainCounts) || slices.Max(bytes) > slices.Max(plainBytes) {
			t.Fatalf("got %v and %v, and by counts alone %v and %v", counts, bytes, plainCounts, plainBytes)
		}
		if again, _ := Even(nodes, weighed, 0); len(again) > 0 {
			t.Fatalf("a second run would still make %v", again)
		}
	})
}
