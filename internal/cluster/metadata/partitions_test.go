package metadata

import (
	"bytes"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/kafka"
)

// wantTrueCounts compares the image's counts of placements with its partitions.
func wantTrueCounts(t interface{ Fatalf(string, ...any) }, image *Image) {
	counted := map[*Placement]int{}
	for topic := range image.Topics() {
		for _, c := range topic.Partitions.cells() {
			counted[c.placement]++
		}
	}
	if kept := maps.Collect(image.Placements()); !maps.Equal(kept, counted) {
		t.Fatalf("the image counts %v, and has %v", kept, counted)
	}
}

func TestChunksBehaveAsOneList(t *testing.T) {
	id := kafka.TopicID{1}
	rapid.Check(t, func(r *rapid.T) {
		count := rapid.SampledFrom([]int{1, chunkSize - 1, chunkSize, 2*chunkSize + 1}).Draw(r, "count")
		image, leaders := step(t, Empty(), newTopic(1, "t", count)).After, slices.Repeat([]kafka.NodeID{1}, count)
		for range 4 {
			before, changed := image.Snapshot(), map[kafka.Partition]bool{}
			record := SetPartitions{Topic: id}
			for _, back := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 2, chunkSize}), 0, 5).Draw(r, "back") {
				number, p := max(0, len(leaders)-back), NewPartition(kafka.NodeID(rapid.IntRange(1, 3).Draw(r, "node")))
				p.PartitionEpoch = PartitionEpoch(image.Index())
				leaders = slices.Replace(leaders, number, min(number+1, len(leaders)), p.Leader)
				record.Changes = append(record.Changes, PartitionChange{kafka.Partition(number), p})
				changed[kafka.Partition(number)] = true
			}
			delta := step(t, image, record)
			loaded, err := DecodeSnapshot(delta.After.Snapshot())
			if err != nil || !bytes.Equal(image.Snapshot(), before) {
				r.Fatalf("the earlier image changed, or %v", err)
			}
			for _, d := range []Delta{delta, Diff(image, loaded)} {
				want := slices.Sorted(maps.Keys(changed))
				if got := slices.Collect(d.ChangedPartitions(id)); !slices.Equal(got, want) {
					r.Fatalf("the delta names %v, want %v", got, want)
				}
				var got []kafka.NodeID
				for number := range d.After.Topic("t").Partitions.Numbers() {
					got = append(got, d.After.Topic("t").Partitions.At(number).Leader)
				}
				if !slices.Equal(got, leaders) || d.After.PartitionCount() != len(leaders) {
					r.Fatalf("the leaders are %v, want %v", got, leaders)
				}
				wantTrueCounts(r, d.After)
			}
			image = delta.After
		}
		wantTrueCounts(r, step(t, image, DeleteTopic{id}).After)
	})
}
