package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/kafka"
)

// step applies records as the next entry, after a trip through the encoding.
func step(t testing.TB, image *Image, records ...Record) Delta {
	t.Helper()
	entry, err := DecodeEntry(Entry{Basis: image.Index(), Records: records}.Encode())
	if err != nil {
		t.Fatal(err)
	}
	delta, err := image.Apply(image.Index()+1, entry)
	if err != nil {
		t.Fatal(err)
	}
	return delta
}

func newTopic(id int, name string, partitions int) CreateTopic {
	return CreateTopic{Topic{
		ID:         kafka.TopicID{byte(id), byte(id >> 8), byte(id >> 16)},
		Name:       name,
		Partitions: PartitionsOf(slices.Repeat([]Partition{NewPartition(1)}, partitions)...),
	}}
}

func names(image *Image, first string) string {
	var all []string
	for topic := range image.TopicsFrom(first) {
		all = append(all, topic.Name)
	}
	return strings.Join(all, " ")
}

func TestApplyLeavesTheEarlierImageAlone(t *testing.T) {
	before := step(t, Empty(), RegisterBroker{Node{ID: 1}}, SetNodeSettings{1, map[string]string{"a": "1"}},
		newTopic(1, "a.b", 2), newTopic(2, "c", 1)).After
	want := before.Snapshot()
	after := step(t, before,
		RegisterBroker{Node{ID: 1, Rack: "moved"}},
		RegisterBroker{Node{ID: 0}},
		SetNodeSettings{1, nil},
		SetPartitions{kafka.TopicID{1}, []PartitionChange{{0, NewPartition(0)}, {2, NewPartition(1)}}},
		SetTopicSettings{kafka.TopicID{1}, map[string]string{"k": "v"}},
		DeleteTopic{kafka.TopicID{2}},
		ReserveProducerIDs{1000},
	).After
	if !bytes.Equal(before.Snapshot(), want) {
		t.Error("the earlier image changed")
	}
	got := fmt.Sprintln(after.Index(), names(after, ""), after.PartitionCount(), after.Topic("a.b").Settings,
		after.NodeSettings(1), after.NextProducerID(),
		after.Nodes()[0].ID, after.Node(1).Rack, after.Node(1).Epoch, after.Node(2) == nil,
		after.TopicByID(kafka.TopicID{2}) == nil)
	if want := "2 a.b 3 map[k:v] map[] 1000 0 moved 2 true true\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDeltaNamesWhatChanged(t *testing.T) {
	before := step(t, Empty(), newTopic(1, "kept", 1), newTopic(2, "changed", 1), newTopic(3, "again", 1)).After
	changed := kafka.TopicID{2}
	delta := step(t, before, DeleteTopic{kafka.TopicID{3}}, newTopic(4, "again", 1), SetTopicSettings{changed, nil},
		SetTopicSettings{changed, nil})
	for _, d := range []Delta{delta, Diff(before, delta.After)} {
		if want := []kafka.TopicID{{3}, {4}, {2}}; !slices.Equal(d.Topics, want) || d.Settings || d.Before != before {
			t.Errorf("got topics %v and settings %v, want %v and false", d.Topics, d.Settings, want)
		}
	}
	delta = step(t, before, SetNodeSettings{kafka.NoNode, map[string]string{"k": "v"}})
	for _, d := range []Delta{delta, Diff(before, delta.After)} {
		if len(d.Topics) > 0 || !d.Settings || d.After.ClusterSettings()["k"] != "v" {
			t.Errorf("a change of settings gave %+v", d)
		}
	}
}

func TestReplicaKeepsTheIndexThatAssignedIt(t *testing.T) {
	image := step(t, Empty(), newTopic(1, "t", 1)).After
	for _, move := range []struct {
		replicas []kafka.NodeID
		want     [2]Index // for nodes 1 and 2; zero for no replica
	}{
		{[]kafka.NodeID{1}, [2]Index{1, 0}},
		{[]kafka.NodeID{2, 1}, [2]Index{1, 3}},
		{[]kafka.NodeID{2}, [2]Index{0, 3}},
		{[]kafka.NodeID{1, 2}, [2]Index{5, 3}},
	} {
		p := image.Topic("t").Partitions.At(0)
		p.Replicas = move.replicas
		var err error
		image, err = DecodeSnapshot(
			step(t, image, SetPartitions{kafka.TopicID{1}, []PartitionChange{{0, p}}}).After.Snapshot())
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range move.want {
			if got, ok := image.Topic("t").Partitions.At(0).AssignedAt(kafka.NodeID(i + 1)); got != want ||
				ok != (want != 0) {
				t.Errorf("replicas %v: node %d was assigned at %d, %v; want %d", move.replicas, i+1, got, ok, want)
			}
		}
	}
}

func TestEntryFromAnotherImageIsStale(t *testing.T) {
	image := step(t, Empty(), newTopic(1, "a", 1)).After
	for _, basis := range []Index{0, 2} {
		if _, err := image.Apply(3, Entry{Basis: basis, Records: []Record{newTopic(2, "b", 1)}}); !errors.Is(err,
			ErrStale) {
			t.Errorf("basis %d: got %v, want ErrStale", basis, err)
		}
	}
}

func TestContradictionIsAnError(t *testing.T) {
	image := step(t, Empty(), newTopic(1, "a.b", 1), ReserveProducerIDs{10}).After
	one, two := NewPartition(1).Placement(), NewPartition(2).Placement()
	for _, record := range []Record{
		newTopic(1, "other", 1),
		newTopic(2, "a.b", 1),
		newTopic(2, "a_b", 1),
		DeleteTopic{kafka.TopicID{2}},
		SetTopicSettings{Topic: kafka.TopicID{2}},
		SetPartitions{Topic: kafka.TopicID{2}},
		SetPartitions{kafka.TopicID{1}, []PartitionChange{{Number: 2}}},
		SetPartitions{kafka.TopicID{1}, []PartitionChange{{Number: -1}}},
		ReserveProducerIDs{9},
		UnregisterBroker{1},
		ReplacePlacements{Topics: []kafka.TopicID{{2}}},
		ReplacePlacements{Topics: []kafka.TopicID{{1}, {1}}},
		ReplacePlacements{nil, true, []Replacement{{From: one, To: two}}},
		ReplacePlacements{nil, true, []Replacement{{From: one, To: one}, {From: one, To: one}}},
	} {
		if _, err := image.Apply(2, Entry{Basis: 1, Records: []Record{record}}); err == nil ||
			errors.Is(err, ErrStale) {
			t.Errorf("%+v: got %v, want a contradiction", record, err)
		}
	}
	step(t, image, DeleteTopic{kafka.TopicID{1}}, newTopic(2, "a_b", 1)) // a deleted topic collides with nothing
}

func TestTopicsFromAnyName(t *testing.T) {
	if got := names(Empty(), "a"); got != "" {
		t.Errorf("the empty image has the topics %q", got)
	}
	// Enough topics for several levels of the tree, so that some seeks fall between its nodes.
	const count = 1500
	name := func(i int) string { return fmt.Sprintf("%05d", i) }
	var records []Record
	for i := range count {
		records = append(records, newTopic(i, name(2*i), 1))
	}
	image := step(t, Empty(), records...).After
	for i := range 2 * count {
		got, want := "", name(i+i%2)
		if i == 2*count-1 {
			want = ""
		}
		for topic := range image.TopicsFrom(name(i)) {
			got = topic.Name
			break
		}
		if got != want {
			t.Fatalf("from %s: the first topic is %q, want %q", name(i), got, want)
		}
	}
}

func TestLargeImagesAreCheap(t *testing.T) {
	const partitions = 100_000
	for _, topics := range []int{1, 20_000} {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		image := Empty()
		for i := range topics {
			image = step(t, image, newTopic(i, fmt.Sprint("topic-", i), partitions/topics)).After
		}
		runtime.GC()
		runtime.ReadMemStats(&after)
		if held := (int64(after.HeapAlloc) - int64(before.HeapAlloc)) / partitions; held > 200 ||
			image.PartitionCount() != partitions {
			t.Errorf("%d topics: %d partitions hold %d bytes each, want at most 200",
				topics, image.PartitionCount(), held)
		}
		// Copying a pointer to every topic would take 80 KB an entry on average, or 16 KB a partition.
		if spent := (after.TotalAlloc - before.TotalAlloc) / partitions; spent > 4000 {
			t.Errorf("%d topics: building allocated %d bytes a partition, want at most 4000", topics, spent)
		}
	}
}

func TestLevels(t *testing.T) {
	image := step(t, Empty(), RegisterBroker{Node{ID: 1, Level: 3}}, RegisterBroker{Node{ID: 2, Level: 2}}).After
	delta := step(t, image, UnregisterBroker{2})
	if got := fmt.Sprint(Empty().Level(), image.Level(), delta.After.Level(), delta.Nodes,
		Diff(image, delta.After).Nodes); got != "1 2 3 true true" {
		t.Errorf("got %s", got)
	}
	laterKinds[kindUnregisterBroker] = 2
	defer delete(laterKinds, kindUnregisterBroker)
	if got := (Entry{Records: []Record{UnregisterBroker{1}, DeleteTopic{}}}).Level(); got != 2 {
		t.Errorf("an entry with a kind of level 2 has level %d", got)
	}
}
