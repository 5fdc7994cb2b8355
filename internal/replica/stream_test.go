package replica

import (
	"testing"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/store"
)

func TestStreamsFollowTheCoresUpToALimit(t *testing.T) {
	for _, c := range []struct{ cores, nodes, want int }{
		{1, 3, 1}, {2, 3, 1}, {8, 3, 4}, {32, 3, 8}, {32, 0, 8}, {32, 9, 4}, {32, 128, 1},
	} {
		if got := streamsPerLeader(c.cores, c.nodes); got != c.want {
			t.Errorf("got %d streams for %+v", got, c)
		}
	}
}

func TestALeadersPartitionsSpreadOverItsStreams(t *testing.T) {
	const each = 100
	for streams := 1; streams <= maxStreamsPerLeader; streams++ {
		for nodes := 2; nodes <= 8; nodes++ { // it leads every nth partition
			load := make([]int, streams)
			for i := range each * streams {
				load[streamOf(store.ReplicaID{Topic: testTopicID, Partition: kafka.Partition(i * nodes)}, streams)]++
			}
			for _, got := range load {
				if got < each*9/10 || got > each*11/10 {
					t.Fatalf("with %d nodes the streams have %v partitions", nodes, load)
				}
			}
		}
	}
}

func TestEachStreamCarriesItsOwnPartitions(t *testing.T) {
	const partitions = 50
	run(t, partitions, func(c *cluster) {
		c.nodes[0].sweep(partitions)
		c.mu.Lock()
		streams := c.streams
		c.mu.Unlock()
		if len(streams) != 2*testStreams {
			t.Fatalf("two followers have opened %d streams", len(streams))
		}
		c.must(streams[0].Close())
		acknowledged := 0
		var required []RequiredOffset
		for index := range kafka.Partition(partitions) {
			info, err := c.nodes[0].writeTo(index, oneRecord(), nil)
			c.must(err)
			required = append(required, info.RequiredOffset)
		}
		c.pass(minRedial / 2)
		for _, r := range required {
			if r.Outcome() == nil {
				acknowledged++
			}
		}
		if acknowledged < partitions/3 || acknowledged > 2*partitions/3 {
			t.Fatalf("%d of %d were acknowledged while one of two streams was down", acknowledged, partitions)
		}
		c.pass(maxRedial)
		for _, r := range required {
			c.must(r.Outcome())
		}
	})
}
