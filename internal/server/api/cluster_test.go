package api

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// newDegradedFixture has nodes 1 to 3, of which 3 is fenced, and the topic a on
// [1 2], [3 1] and [3]. The replies expected of it are those of Kafka 4.4.
func newDegradedFixture(t *testing.T) topicFixture {
	t.Helper()
	f := newTopicFixture(t)
	f.register(metadata.Node{ID: 2, Endpoints: metadata.Endpoints{{}}})
	f.register(metadata.Node{ID: 3, Endpoints: metadata.Endpoints{{}}})
	f.createTopics(t.Context(), nil, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: "a", NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{
			{Replicas: []int32{1, 2}}, {Partition: 1, Replicas: []int32{3, 1}}, {Partition: 2, Replicas: []int32{3, 1}},
		},
	}}})
	f.reassign(1, true, 2, []int32{3})
	f.register(metadata.Node{ID: 3, Endpoints: metadata.Endpoints{{}}, Fenced: true})
	return f
}

func (f topicFixture) register(node metadata.Node) {
	f.t.Helper()
	if err := f.Controller.RegisterBroker(f.t.Context(), node); err != nil {
		f.t.Fatal(err)
	}
}

func (f topicFixture) reassign(version int16, allowFactorChange bool, partition int32, replicas []int32) int16 {
	return f.alterPartitionReassignments(f.t.Context(), nil, &kmsg.AlterPartitionAssignmentsRequest{
		Version: version, AllowReplicationFactorChange: allowFactorChange,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic: "a",
			Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{
				{Partition: partition, Replicas: replicas},
			},
		}},
	}).Topics[0].Partitions[0].ErrorCode
}

func TestFencedNodeIsShownAsInKafka(t *testing.T) {
	f := newDegradedFixture(t)
	listing := f.askMetadata(&kmsg.MetadataRequest{Version: 13})
	page := f.describeTopicPartitions(t.Context(), &caller{}, &kmsg.DescribeTopicPartitionsRequest{
		ResponsePartitionLimit: 10,
	})
	got := []string{fmt.Sprint(len(listing.Brokers), " brokers")}
	for i, p := range listing.Topics[0].Partitions {
		paged := page.Topics[0].Partitions[i]
		got = append(got, fmt.Sprint(p.ErrorCode, p.Leader, p.ISR, p.OfflineReplicas, paged.ErrorCode,
			paged.OfflineReplicas, paged.EligibleLeaderReplicas, paged.LastKnownELR != nil))
	}
	f.want(got, "2 brokers", "0 1 [1 2] [] 0 [] [] true", "0 1 [1] [3] 0 [3] [3] true", "5 -1 [] [3] 0 [3] [3] true")

	for include, want := range map[bool][]string{
		false: {"1 false", "2 false"}, true: {"1 false", "2 false", "3 true"},
	} {
		got = nil
		for _, b := range f.describeCluster(t.Context(), &caller{}, &kmsg.DescribeClusterRequest{
			EndpointType: 1, IncludeFencedBrokers: include,
		}).Brokers {
			got = append(got, fmt.Sprint(b.NodeID, b.IsFenced))
		}
		f.want(got, want...)
	}
	f.NodeID = 3
	if got := f.askMetadata(&kmsg.MetadataRequest{Version: 13}).ControllerID; got != 1 {
		t.Errorf("a fenced node names %d as the controller", got)
	}
}

func TestElectLeaders(t *testing.T) {
	f := newDegradedFixture(t)
	elect := func(kind int8, topics []kmsg.ElectLeadersRequestTopic) []string {
		resp := f.electLeaders(t.Context(), nil, &kmsg.ElectLeadersRequest{
			Version: 2, ElectionType: kind, Topics: topics,
		})
		got := []string{fmt.Sprint(resp.ErrorCode)}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				got = append(got, fmt.Sprintf("%s-%d %d", topic.Topic, p.Partition, p.ErrorCode))
			}
		}
		return got
	}
	named := []kmsg.ElectLeadersRequestTopic{
		{Topic: "a", Partitions: []int32{0, 9}}, {Topic: "zz", Partitions: []int32{0}},
	}
	f.want(elect(preferredElection, nil), "0", "a-1 80", "a-2 80")
	f.want(elect(uncleanElection, nil), "0", "a-2 83")
	f.want(elect(preferredElection, named[:0]), "0")
	f.want(elect(preferredElection, named), "0", "a-0 84", "a-9 3", "zz-0 3")
	f.want(elect(5, named[1:]), "42", "zz-0 42")
	f.want(elect(5, nil), "42")
	f.want(elect(preferredElection, []kmsg.ElectLeadersRequestTopic{
		{Topic: "a", Partitions: make([]int32, 2*spareNamedPartitions)},
	})[:1], "42")
}

func TestReassignments(t *testing.T) {
	f := newDegradedFixture(t)
	list := func(topics []kmsg.ListPartitionReassignmentsRequestTopic) (got []string) {
		for _, topic := range f.listPartitionReassignments(t.Context(), nil, &kmsg.ListPartitionReassignmentsRequest{
			Topics: topics,
		}).Topics {
			for _, p := range topic.Partitions {
				got = append(got, fmt.Sprint(p.Partition, p.Replicas, p.AddingReplicas, p.RemovingReplicas))
			}
		}
		return got
	}
	codes := fmt.Sprint(f.reassign(1, true, 0, nil), f.reassign(1, true, 0, []int32{}),
		f.reassign(1, true, 7, []int32{1}), f.reassign(1, false, 0, []int32{1}),
		f.reassign(1, false, 0, []int32{3, 2}), f.reassign(0, false, 1, []int32{3}))
	f.want([]string{codes}, "85 39 3 38 0 0")
	f.want(list(nil), "0 [3 2 1] [3] [1]", "1 [3 1] [] [1]")
	f.want(list([]kmsg.ListPartitionReassignmentsRequestTopic{}))
	f.want(list([]kmsg.ListPartitionReassignmentsRequestTopic{
		{Topic: "a", Partitions: []int32{9, 1}}, {Topic: "zz", Partitions: []int32{0}},
	}), "1 [3 1] [] [1]")
	f.reassign(1, true, 0, nil)
	f.want(list(nil), "1 [3 1] [] [1]")
}

func TestUnregisterBrokerRefusals(t *testing.T) {
	f := newDegradedFixture(t)
	for id, want := range map[int32]*kerr.Error{9: kerr.BrokerIDNotRegistered, 3: kerr.InvalidRequest} {
		got := f.unregisterBroker(t.Context(), nil, &kmsg.UnregisterBrokerRequest{BrokerID: id}).ErrorCode
		if got != want.Code {
			t.Errorf("node %d: got code %d, want %s", id, got, want.Message)
		}
	}
}

func TestSettingsInACluster(t *testing.T) {
	f := newDegradedFixture(t)
	f.add("three", 1)
	settings, three := configFixture{t, f.Server}, configResource{kmsg.ConfigResourceTypeTopic, "three"}
	if got := *settings.describe(three, "min.insync.replicas").Configs[0].Value; got != "2" {
		t.Errorf("the default minimum of three replicas is shown as %s", got)
	}
	f.incrementalAlterConfigs(t.Context(), nil, &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{
			configResource{kmsg.ConfigResourceTypeBroker, "3"}.edits("set leader.replication.throttled.rate=1000"),
		},
	})
	got := fmt.Sprint(f.Image().NodeSettings(3), f.Image().NodeSettings(1))
	if got != "map[leader.replication.throttled.rate:1000] map[]" {
		t.Errorf("the settings of nodes 3 and 1 are %s", got)
	}
}

func TestCoordinatorFollowsItsPartition(t *testing.T) {
	f := newTopicFixture(t)
	f.register(metadata.Node{ID: 0, Endpoints: metadata.Endpoints{{}}})
	f.add(kafka.OffsetsTopic, 1)
	var got []string
	for _, fenced := range []kafka.NodeID{3, 0, 1} {
		f.register(metadata.Node{ID: fenced, Fenced: true})
		found := f.findCoordinator(t.Context(), &caller{}, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
		got = append(got, fmt.Sprint(found.NodeID, found.ErrorCode))
	}
	f.want(got, "0 0", "1 0", "-1 15")
}
