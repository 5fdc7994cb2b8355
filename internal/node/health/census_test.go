package health

import (
	"reflect"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

func TestCensusOfAShrunkTopic(t *testing.T) {
	led := metadata.Partition{Leader: 1, MinISR: 1, Replicas: []kafka.NodeID{1}, ISR: []kafka.NodeID{1}}
	offline := metadata.Partition{Leader: kafka.NoNode, MinISR: 1, Replicas: []kafka.NodeID{1}}
	topic := metadata.Topic{
		Name: "orders", ID: kafka.TopicID{1},
		Partitions: metadata.PartitionsOf(led, led, led, led, led, led, offline, offline),
	}
	since := time.UnixMilli(1_000_000)
	for name, c := range map[string]struct {
		resize metadata.Resize
		want   Census
	}{
		"on its way": {
			metadata.Resize{Count: 8, Shown: 8, Width: 8, Goal: &metadata.Goal{To: 4, Since: since}},
			Census{Partitions: 8, Leading: 6, Offline: 2, Resizing: 1, OldestResize: since},
		},
		"retired": {
			metadata.Resize{Count: 4, Shown: 8, Width: 8}, Census{Partitions: 8, Leading: 6, Offline: 2, Retired: 4},
		},
		"an old client": {
			metadata.Resize{Count: 4, Shown: 4, Width: 8, Wide: make([]metadata.WideClient, 1)},
			Census{Partitions: 8, Leading: 6, Offline: 2, OldClients: 1},
		},
		"dormant": {metadata.Resize{Count: 4, Shown: 4, Width: 4}, Census{Partitions: 4, Leading: 4}},
	} {
		image := testutil.Get(metadata.Empty().Apply(1, metadata.Entry{Records: []metadata.Record{
			metadata.RegisterBroker{Node: metadata.Node{ID: 1}}, metadata.CreateTopic{Topic: topic},
			metadata.SetResize{Topic: topic.ID, Resize: c.resize},
		}})).After
		c.want.Nodes, c.want.Topics, c.want.Replicas = 1, 1, 8
		if got := takeCensus(image, 1); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, c.want)
		}
	}
}

func TestADoubtCountsOnlyWhereItWithholdsAPartition(t *testing.T) {
	type ids = []kafka.NodeID
	alone := metadata.Partition{Leader: 1, MinISR: 1, Replicas: ids{1, 2}, ISR: ids{1}}
	followed := metadata.Partition{Leader: 1, MinISR: 1, Replicas: ids{1, 2}, ISR: ids{1, 2}}
	id := kafka.TopicID{1}
	topic := metadata.Topic{Name: "orders", ID: id, Partitions: metadata.PartitionsOf(alone, followed)}
	for doubt, want := range map[metadata.Doubt]int{
		{Node: 1}: 1, {Node: 1, Topic: id}: 1, {Node: 1, Topic: kafka.TopicID{2}}: 0, {Node: 2}: 0,
	} {
		image := testutil.Get(metadata.Empty().Apply(1, metadata.Entry{Records: []metadata.Record{
			metadata.RegisterBroker{Node: metadata.Node{ID: 1}}, metadata.RegisterBroker{Node: metadata.Node{ID: 2}},
			metadata.CreateTopic{Topic: topic},
			metadata.SetBucket{Bucket: metadata.Bucket{Doubts: []metadata.Doubt{doubt}}},
		}})).After
		testutil.Equal(t, withheld(image, 1), want)
		testutil.Equal(t, readiness(image, 1, ids{1, 2}, ids{1}) == nil, want == 0)
	}
}
