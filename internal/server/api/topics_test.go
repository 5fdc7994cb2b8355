package api

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

// topicFixture is a server with a real control plane and nothing else.
type topicFixture struct {
	*Server
	t  *testing.T
	fs *disktest.FS
}

func newTopicFixture(t *testing.T, settings ...config.Assignment) topicFixture {
	t.Helper()
	static, err := config.Load(config.Sources{Flags: settings})
	if err != nil {
		t.Fatal(err)
	}
	fs := disktest.New()
	logger := slog.New(slog.DiscardHandler)
	broker := static.Resolve(nil, nil)
	if err := quorum.Found(fs, 1); err != nil {
		t.Fatal(err)
	}
	q, err := quorum.Open(quorum.Options{
		FS: fs, NodeID: 1, RaftID: 1, Logger: logger, OnDelta: func(metadata.Delta) {}, OnFull: func() {},
		OnFault: func(err error) { t.Error(err) },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = q.Close() })
	options := Options{
		NodeID: 1, ClusterID: kafka.NewUUID(), Logger: logger, Image: q.Image,
		Settings: func() *config.Broker { return broker },
	}
	options.Controller = controller.New(controller.Options{Quorum: q, Settings: options.Settings, Logger: logger})
	if err := options.Controller.RegisterBroker(t.Context(), metadata.Node{
		ID: 1, Endpoints: metadata.Endpoints{{Host: "one.example", Port: 9092}},
	}); err != nil {
		t.Fatal(err)
	}
	return topicFixture{&Server{Options: options}, t, fs}
}

func (f topicFixture) add(name string, partitions int32) kafka.TopicID {
	f.t.Helper()
	result := f.createTopics(f.t.Context(), nil, &kmsg.CreateTopicsRequest{
		Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}},
	}).Topics[0]
	if result.ErrorCode != 0 {
		f.t.Fatalf("create %s: %s", name, *result.ErrorMessage)
	}
	return result.TopicID
}

// want compares what a reply says of each topic.
func (f topicFixture) want(got []string, want ...string) {
	f.t.Helper()
	if !slices.Equal(got, want) {
		f.t.Errorf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func topicResult(name *string, code int16) string {
	if name == nil {
		name = new("(null)")
	}
	if code == 0 {
		return *name + " ok"
	}
	return *name + " " + kerr.TypedErrorForCode(code).Message
}

func TestCreateTopicsDescribesWhatItMade(t *testing.T) {
	f := newTopicFixture(t)
	resp := f.createTopics(t.Context(), nil, &kmsg.CreateTopicsRequest{
		Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{
			{
				Topic: "a", NumPartitions: -1, ReplicationFactor: -1,
				ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{
					{Partition: 1, Replicas: []int32{1}}, {Partition: 0, Replicas: []int32{1}},
				},
				Configs: []kmsg.CreateTopicsRequestTopicConfig{
					{Name: "retention.ms", Value: new("overruled")}, {Name: "retention.ms", Value: new("5")},
				},
			},
			{Topic: "../b", NumPartitions: 1, ReplicationFactor: 1},
		},
	})
	var got []string
	for _, topic := range resp.Topics {
		got = append(got, fmt.Sprintf("%s %dx%d message=%v", topicResult(&topic.Topic, topic.ErrorCode),
			topic.NumPartitions, topic.ReplicationFactor, topic.ErrorMessage != nil))
		for _, setting := range topic.Configs {
			if setting.Name == "retention.ms" || setting.Name == "cleanup.policy" {
				got = append(got,
					fmt.Sprintf("%s=%s %s", setting.Name, *setting.Value, kmsg.ConfigSource(setting.Source)))
			}
		}
	}
	f.want(got, "a ok 2x1 message=false", "cleanup.policy=delete DEFAULT_CONFIG",
		"retention.ms=5 DYNAMIC_TOPIC_CONFIG", "../b INVALID_TOPIC_EXCEPTION -1x-1 message=true")
	if f.Image().Topic("a").ID != resp.Topics[0].TopicID {
		t.Error("the reply has another id than the topic")
	}
}

func (f topicFixture) deleted(req *kmsg.DeleteTopicsRequest) (got []string) {
	for _, topic := range f.deleteTopics(f.t.Context(), nil, req).Topics {
		got = append(got, topicResult(topic.Topic, topic.ErrorCode))
	}
	return got
}

func TestDeleteTopicsInBothForms(t *testing.T) {
	f := newTopicFixture(t)
	f.add("a", 1)
	f.add("b", 1)
	id := f.add("c", 1)
	f.want(f.deleted(&kmsg.DeleteTopicsRequest{Version: 1, TopicNames: []string{"a", ""}}), "a ok",
		" UNKNOWN_TOPIC_OR_PARTITION")
	f.want(f.deleted(&kmsg.DeleteTopicsRequest{
		Version: 6,
		Topics:  []kmsg.DeleteTopicsRequestTopic{{Topic: new("b")}, {TopicID: id}, {TopicID: kafka.TopicID{1}}, {}},
	}),
		"b ok", "c ok", "(null) UNKNOWN_TOPIC_ID", "(null) INVALID_REQUEST")
	if left := f.Image().PartitionCount(); left != 0 {
		t.Errorf("%d partitions are left", left)
	}
}

func TestDisabledDeletionInOldAndNewVersions(t *testing.T) {
	f := newTopicFixture(t, config.Assignment{Name: "delete.topic.enable", Value: "false"})
	f.add("a", 1)
	f.want(f.deleted(&kmsg.DeleteTopicsRequest{Version: 2, TopicNames: []string{"a"}}), "a INVALID_REQUEST")
	f.want(f.deleted(&kmsg.DeleteTopicsRequest{Version: 3, TopicNames: []string{"a"}}), "a TOPIC_DELETION_DISABLED")
}

func (f topicFixture) grown(topics ...kmsg.CreatePartitionsRequestTopic) (got []string) {
	for _, topic := range f.createPartitions(f.t.Context(), nil, &kmsg.CreatePartitionsRequest{Topics: topics}).Topics {
		got = append(got,
			fmt.Sprintf("%s message=%v", topicResult(&topic.Topic, topic.ErrorCode), topic.ErrorMessage != nil))
	}
	return got
}

func TestCreatePartitionsTellsNoAssignmentFromAnEmptyOne(t *testing.T) {
	f := newTopicFixture(t)
	for _, name := range []string{"none", "empty", "given"} {
		f.add(name, 1)
	}
	type request = kmsg.CreatePartitionsRequestTopic
	type assignments = []kmsg.CreatePartitionsRequestTopicAssignment
	f.want(f.grown(
		request{Topic: "none", Count: 3},
		request{Topic: "empty", Count: 2, Assignment: assignments{}},
		request{Topic: "given", Count: 2, Assignment: assignments{{Replicas: []int32{1}}}},
		request{Topic: "missing", Count: 2},
	), "none ok message=false", "empty INVALID_REPLICA_ASSIGNMENT message=true",
		"given ok message=false", "missing UNKNOWN_TOPIC_OR_PARTITION message=false")
	if count := f.Image().PartitionCount(); count != 6 {
		t.Errorf("there are %d partitions, want 6", count)
	}
}

func TestTopicRequestsOnAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newTopicFixture(t)
		f.add("a", 1)
		f.fs.SetFree(0)
		start := time.Now()
		result := f.createTopics(t.Context(), nil, &kmsg.CreateTopicsRequest{
			TimeoutMillis: 1234,
			Topics:        []kmsg.CreateTopicsRequestTopic{{Topic: "b", NumPartitions: 1, ReplicationFactor: 1}},
		}).Topics[0]
		f.want([]string{topicResult(&result.Topic, result.ErrorCode), time.Since(start).String()},
			"b REQUEST_TIMED_OUT", "1.234s")
		f.want(f.grown(kmsg.CreatePartitionsRequestTopic{Topic: "a", Count: 2}), "a KAFKA_STORAGE_ERROR message=true")
		f.want(f.listed(13, true, topicNamed("a"), topicNamed("c")), "a ok 1", "c UNKNOWN_TOPIC_OR_PARTITION 0")
	})
}
