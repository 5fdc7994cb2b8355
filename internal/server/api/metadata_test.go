package api

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
)

func topicNamed(name string) kmsg.MetadataRequestTopic {
	return kmsg.MetadataRequestTopic{Topic: &name}
}

func (f topicFixture) listed(version int16, allowCreation bool, topics ...kmsg.MetadataRequestTopic) (got []string) {
	req := &kmsg.MetadataRequest{Version: version, Topics: topics, AllowAutoTopicCreation: allowCreation}
	for _, topic := range f.askMetadata(req).Topics {
		got = append(got, fmt.Sprint(topicResult(topic.Topic, topic.ErrorCode), " ", len(topic.Partitions)))
	}
	return got
}

func TestMetadataSelectsTopics(t *testing.T) {
	f := newTopicFixture(t)
	f.add("b", 1)
	byID, empty := kmsg.MetadataRequestTopic{TopicID: f.add("a", 2)}, []kmsg.MetadataRequestTopic{}
	f.want(f.listed(1, false), "a ok 2", "b ok 1")
	f.want(f.listed(1, false, empty...))
	f.want(f.listed(0, false, empty...), "a ok 2", "b ok 1")
	f.want(f.listed(13, false, topicNamed("c"), topicNamed("a/b"), topicNamed("b")), "b ok 1",
		"c UNKNOWN_TOPIC_OR_PARTITION 0", "a/b INVALID_TOPIC_EXCEPTION 0")
	f.want(f.listed(12, false, byID, topicNamed("b"), kmsg.MetadataRequestTopic{TopicID: kafka.TopicID{1}}),
		"(null) UNKNOWN_TOPIC_ID 0", "a ok 2")
	f.want(f.listed(11, false, byID, topicNamed("b")), " INVALID_REQUEST 0", "b INVALID_REQUEST 0")
	f.want(f.listed(12, false, kmsg.MetadataRequestTopic{}), " UNKNOWN_SERVER_ERROR 0")
	for _, asked := range []kmsg.MetadataRequestTopic{byID, topicNamed("a")} {
		f.want(f.listed(13, false, slices.Repeat([]kmsg.MetadataRequestTopic{asked}, 1000)...), "a ok 2")
	}
}

func TestMetadataCreatesTopics(t *testing.T) {
	f := newTopicFixture(t, config.Assignment{Name: "num.partitions", Value: "3"})
	f.want(f.listed(4, false, topicNamed("forbidden")), "forbidden UNKNOWN_TOPIC_OR_PARTITION 0")
	f.want(f.listed(3, false, topicNamed("implied")), "implied UNKNOWN_TOPIC_OR_PARTITION 0")
	f.want(f.listed(4, true, topicNamed("allowed"), topicNamed(".."), topicNamed(kafka.OffsetsTopic),
		topicNamed("allowed")),
		"allowed UNKNOWN_TOPIC_OR_PARTITION 0",
		".. INVALID_TOPIC_EXCEPTION 0", "__consumer_offsets UNKNOWN_TOPIC_OR_PARTITION 0")
	f.want(f.listed(4, false), "__consumer_offsets ok 50", "allowed ok 3", "implied ok 3")

	f = newTopicFixture(t, config.Assignment{Name: "auto.create.topics.enable", Value: "false"})
	f.listed(4, true, topicNamed("a"))
	f.want(f.listed(4, false))
}

func TestClusterIsDescribedAlikeByBothAPIs(t *testing.T) {
	f := newTopicFixture(t)
	if err := f.Controller.RegisterBroker(t.Context(), metadata.Node{
		ID: 0, Endpoints: metadata.Endpoints{{Host: "zero.example", Port: 65535}}, Rack: "r",
	}); err != nil {
		t.Fatal(err)
	}
	want := []string{
		fmt.Sprint(f.ClusterID, 1, 8096), "0 zero.example:65535 rack=true", "1 one.example:9092 rack=false",
	}
	const broker = "%d %s:%d rack=%v"

	listing := f.askMetadata(&kmsg.MetadataRequest{
		Version: 10, IncludeClusterAuthorizedOperations: true,
	})
	got := []string{fmt.Sprint(*listing.ClusterID, " ", listing.ControllerID, listing.AuthorizedOperations)}
	for _, b := range listing.Brokers {
		got = append(got, fmt.Sprintf(broker, b.NodeID, b.Host, b.Port, b.Rack != nil))
	}
	f.want(got, want...)

	cluster := f.describeCluster(t.Context(), &caller{}, &kmsg.DescribeClusterRequest{
		EndpointType: 1, IncludeClusterAuthorizedOperations: true,
	})
	got = []string{fmt.Sprint(cluster.ClusterID, " ", cluster.ControllerID, cluster.ClusterAuthorizedOperations)}
	for _, b := range cluster.Brokers {
		got = append(got, fmt.Sprintf(broker, b.NodeID, b.Host, b.Port, b.Rack != nil))
	}
	f.want(got, want...)

	for endpointType, want := range map[int8]*kerr.Error{
		0: kerr.UnsupportedEndpointType, 2: kerr.MismatchedEndpointType,
	} {
		req := &kmsg.DescribeClusterRequest{EndpointType: endpointType}
		resp := f.describeCluster(t.Context(), &caller{}, req)
		if resp.ErrorCode != want.Code || len(resp.Brokers) > 0 {
			t.Errorf("endpoint type %d: got %+v, want %s", endpointType, resp, want.Message)
		}
	}
}

func TestMetadataDescribesPartitions(t *testing.T) {
	f := newTopicFixture(t)
	if err := f.Controller.RegisterBroker(t.Context(),
		metadata.Node{ID: 2, Endpoints: metadata.Endpoints{{}}}); err != nil {
		t.Fatal(err)
	}
	id := f.add(kafka.OffsetsTopic, 2)
	if err := f.Controller.RegisterBroker(t.Context(),
		metadata.Node{ID: 2, Endpoints: metadata.Endpoints{{}}}); err != nil {
		t.Fatal(err)
	}
	for asked, operations := range map[bool]int32{true: 3576, false: math.MinInt32} {
		topic := f.askMetadata(&kmsg.MetadataRequest{
			Version: 13, IncludeTopicAuthorizedOperations: asked,
		}).Topics[0]
		got := []string{fmt.Sprint(topic.TopicID == id, topic.IsInternal, topic.AuthorizedOperations)}
		for _, p := range topic.Partitions {
			got = append(got,
				fmt.Sprintf("%d leader=%d epoch=%d %v %v", p.Partition, p.Leader, p.LeaderEpoch, p.Replicas, p.ISR))
		}
		f.want(got, fmt.Sprint(true, true, operations), "0 leader=1 epoch=0 [1 2] [1 2]",
			"1 leader=2 epoch=1 [2 1] [2 1]")
	}
}

func TestDescribeTopicPartitionsPages(t *testing.T) {
	f := newTopicFixture(t, config.Assignment{Name: "max.request.partition.size.limit", Value: "4"})
	f.add("a", 2)
	f.add("c", 3)
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	page := func(limit int32, from *cursor, names ...string) (got []string) {
		req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: from}
		for _, name := range names {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
		}
		resp := f.describeTopicPartitions(t.Context(), &caller{}, req)
		for _, topic := range resp.Topics {
			words := []string{topicResult(topic.Topic, topic.ErrorCode)}
			for _, p := range topic.Partitions {
				words = append(words, fmt.Sprint(p.Partition))
			}
			got = append(got, strings.Join(words, " "))
		}
		if resp.NextCursor != nil {
			got = append(got, fmt.Sprint("next ", resp.NextCursor.Topic, " ", resp.NextCursor.Partition))
		}
		return got
	}
	f.want(page(100, nil), "a ok 0 1", "c ok 0 1", "next c 2")
	f.want(page(100, &cursor{Topic: "c", Partition: 2}), "c ok 2")
	f.want(page(2, nil), "a ok 0 1", "next c 0")
	f.want(page(-1, nil), "a ok 0", "next a 1")
	f.want(page(3, &cursor{Topic: "b", Partition: 1}), "c ok 0 1 2")
	f.want(page(4, nil, "c", "b", "c", "/"), "/ INVALID_TOPIC_EXCEPTION", "b UNKNOWN_TOPIC_OR_PARTITION", "c ok 0 1 2")
	f.want(page(4, &cursor{Topic: "c", Partition: 9}, "a", "c"), "c ok")
	f.want(page(4, &cursor{Topic: "c"}, "a"), "a INVALID_REQUEST")
	f.want(page(4, &cursor{Topic: "a", Partition: -1}, "a"), "a INVALID_REQUEST")
}
