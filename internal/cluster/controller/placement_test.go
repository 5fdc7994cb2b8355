package controller

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
)

// decided returns the image after one decision.
func decided(t testing.TB, image *metadata.Image, settings *config.Broker, decide func(*decision)) *metadata.Image {
	t.Helper()
	d := &decision{image: image, settings: settings, newID: kafka.NewUUID}
	decide(d)
	return applied(t, image, d.entry())
}

// clusterOf has a node for each letter of racks, and a topic t.
func clusterOf(t testing.TB, racks string, partitions, factor int) *metadata.Image {
	t.Helper()
	settings := brokerSettings(t)
	image := decided(t, metadata.Empty(), settings, func(d *decision) {
		for id, rack := range racks {
			testutil.Must(t, d.registerBroker(metadata.Node{ID: kafka.NodeID(id), Rack: string(rack)}, false))
		}
	})
	return decided(t, image, settings, func(d *decision) {
		if err := d.createTopics([]NewTopic{
			{Name: "t", Partitions: int32(partitions), ReplicationFactor: int16(factor)},
		})[0].Err; err != nil {
			t.Fatal(err)
		}
	})
}

func spread(counts map[kafka.NodeID]int) int {
	all := slices.Collect(maps.Values(counts))
	return slices.Max(all) - slices.Min(all)
}

func TestPlacementIsEvenAndRackAware(t *testing.T) {
	for _, c := range []struct {
		racks                 string
		factor, distinctRacks int
		candidates            int // of node 0's leaderships
		evenReplicas          bool
	}{
		{"aaa", 3, 1, 2, true},
		{"aaaaa", 2, 1, 4, true},
		{"aaaaaaa", 3, 1, 6, true},
		{"aabbcc", 3, 3, 4, true},
		{"aaabbb", 3, 2, 3, true},
		{"abcd", 3, 3, 3, true},
		{"aabbc", 3, 3, 3, false},
		{"aaab", 2, 2, 1, false},
	} {
		t.Run(fmt.Sprint(c.racks, c.factor), func(t *testing.T) {
			before := clusterOf(t, c.racks, 100*len(c.racks), c.factor)
			after := decided(t, before, brokerSettings(t), func(d *decision) {
				d.updateFencing([]fencingChange{{node: 0, epoch: 1, fenced: true}})
			})
			leaders := map[kafka.NodeID]int{}
			replicas := map[kafka.NodeID]int{}
			candidates := map[kafka.NodeID]int{}
			for number, p := range before.Topic("t").Partitions.All() {
				leaders[p.Leader]++
				if p.Leader == 0 {
					candidates[after.Topic("t").Partitions.At(number).Leader]++
				}
				racks := map[byte]bool{}
				for _, id := range p.Replicas {
					replicas[id]++
					racks[c.racks[id]] = true
				}
				if len(racks) != c.distinctRacks ||
					len(slices.Compact(slices.Sorted(slices.Values(p.Replicas)))) != c.factor {
					t.Fatalf("partition %d is on %v", number, p.Replicas)
				}
			}
			if len(leaders) != len(c.racks) || spread(leaders) > 0 || c.evenReplicas && spread(replicas) > 0 {
				t.Errorf("leaders %v, replicas %v", leaders, replicas)
			}
			if len(candidates) != c.candidates || spread(candidates) > 1 {
				t.Errorf("node 0's partitions went to %v", candidates)
			}
		})
	}
}

func BenchmarkFailover(b *testing.B) {
	image, settings := clusterOf(b, "aaa", 10_000, 3), brokerSettings(b)
	for b.Loop() {
		decided(b, image, settings, func(d *decision) {
			d.updateFencing([]fencingChange{{node: 0, epoch: 1, fenced: true}})
		})
	}
}
