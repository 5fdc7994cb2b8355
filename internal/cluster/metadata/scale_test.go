package metadata

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
)

// measure returns the bytes that some work allocates, and those that stay in use.
func measure(work func()) (allocated, held int) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	work()
	runtime.GC()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc), int(after.HeapAlloc) - int(before.HeapAlloc)
}

func wantAtMost(t *testing.T, what string, got, limit int) {
	t.Helper()
	t.Log(what, got)
	if got > limit {
		t.Errorf("%s: %d, want at most %d", what, got, limit)
	}
}

// dealt returns an image with three replicas of each partition on five nodes, and an entry for each topic.
func dealt(t *testing.T, topics, each int, level Level) *Image {
	image := step(t, Empty(), RegisterBroker{Node{Level: level}}).After
	for i := range topics {
		record := newTopic(i, fmt.Sprint("topic-", i), 0)
		record.Topic.Partitions = MakePartitions(each, func(n kafka.Partition) Partition {
			return NewPartition(kafka.NodeID(n%5), kafka.NodeID((n+1)%5), kafka.NodeID((n+2)%5))
		})
		image = step(t, image, record.For(level)).After
	}
	return image
}

func TestAPartitionTakesAFewBytes(t *testing.T) {
	const partitions = 200_000
	// The allocator rounds a chunk up by a ninth, and a topic itself takes some 300 bytes.
	for _, c := range []struct{ each, held, stored int }{{10_000, 28, 1}, {100, 31, 2}} {
		for _, level := range []Level{firstLevel, SecondLevel} {
			t.Run(fmt.Sprintf("each=%d,level=%d", c.each, level), func(t *testing.T) {
				var image, loaded *Image
				_, held := measure(func() { image = dealt(t, partitions/c.each, c.each, level) })
				wantAtMost(t, "bytes held after the entries", held/partitions, c.held)
				snapshot := image.Snapshot()
				allocated, held := measure(func() {
					var err error
					loaded, err = DecodeSnapshot(snapshot)
					testutil.Must(t, err)
				})
				wantAtMost(t, "bytes held after a snapshot", held/partitions, c.held)
				if level == SecondLevel {
					wantAtMost(t, "bytes in the snapshot", len(snapshot)/partitions, c.stored)
					wantAtMost(t, "bytes allocated to load it", allocated/partitions, 160)
				}
				testutil.Equal(t, string(loaded.Snapshot()) == string(snapshot), true)
				runtime.KeepAlive(image)
			})
		}
	}
}

func TestOneChangeCopiesOneChunk(t *testing.T) {
	image := dealt(t, 1, 100_000, SecondLevel)
	topic := image.Topic("topic-0")
	p := topic.Partitions.At(54_321)
	p.ISR = p.ISR[:2]
	p.PartitionEpoch++
	allocated, _ := measure(func() { step(t, image, SetPartitions{topic.ID, []PartitionChange{{54_321, p}}}) })
	wantAtMost(t, "bytes allocated", allocated, 40<<10)
}

func TestCreatingATopicCopiesNoOthers(t *testing.T) {
	image := dealt(t, 20_000, 1, SecondLevel)
	allocated, _ := measure(func() { step(t, image, newTopic(20_000, "new", 1)) })
	wantAtMost(t, "bytes allocated", allocated, 16<<10)
}
