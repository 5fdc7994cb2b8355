package tools

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

type partition = kmsg.MetadataResponseTopicPartition

// createOn creates a topic of one partition, led by the first node.
func (sh shell) createOn(topic string, nodes ...int32) {
	sh.t.Helper()
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: nodes}},
	}}
	resp, err := req.RequestWith(sh.t.Context(), harness.Client(sh.t, sh.addr))
	testutil.Must(sh.t, err)
	testutil.Must(sh.t, kerr.ErrorForCode(resp.Topics[0].ErrorCode))
	sh.awaitReplicas(topic, nodes...)
}

// awaitPartition polls a topic's only partition until it is as wanted.
func (sh shell) awaitPartition(topic, wanted string, is func(partition) bool) {
	sh.t.Helper()
	node := harness.Client(sh.t, sh.addr).SeedBrokers()[0]
	testutil.Eventually(sh.t, func() error {
		resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).RequestWith(
			sh.t.Context(), node)
		if err == nil && !slices.ContainsFunc(resp.Topics[0].Partitions, is) {
			return fmt.Errorf("%s has %+v, want %s", topic, resp.Topics[0].Partitions, wanted)
		}
		return err
	})
}

// awaitReplicas waits until exactly these nodes, given in ascending order, hold a topic and are in sync.
func (sh shell) awaitReplicas(topic string, nodes ...int32) {
	sh.t.Helper()
	sh.awaitPartition(topic, fmt.Sprint("the replicas ", nodes), func(p partition) bool {
		return len(p.Replicas) == len(nodes) && slices.Equal(slices.Sorted(slices.Values(p.ISR)), nodes)
	})
}

// fill writes values that do not compress.
func (sh shell) fill(topic string, bytes int) []string {
	values := make([]string, bytes>>16)
	for i := range values {
		value := make([]byte, 1<<16)
		rand.Read(value)
		values[i] = string(value)
	}
	sh.produce(topic, 0, values...)
	return values
}

func (sh shell) expectValues(topic string, want ...string) {
	sh.t.Helper()
	consumer := harness.Client(sh.t, sh.addr, kgo.ConsumeTopics(topic))
	var got []string
	testutil.Eventually(sh.t, func() error {
		//nolint:staticcheck // a nil context asks not to wait
		for record := range consumer.PollFetches(nil).RecordsAll() {
			got = append(got, string(record.Value))
		}
		if len(got) < len(want) {
			return fmt.Errorf("read %d of the %d records of %s", len(got), len(want), topic)
		}
		return nil
	})
	if !slices.Equal(got, want) {
		sh.t.Errorf("%s holds %.20q, want %.20q", topic, got, want)
	}
}

// replicaSizes asks kafka-log-dirs how many bytes of a topic each node has.
func (sh shell) replicaSizes(topic string) map[int32]int64 {
	out := sh.run(broker.LogDirs, "--describe --topic-list "+topic)
	var report struct {
		Brokers []struct {
			Broker  int32
			LogDirs []struct{ Partitions []struct{ Size int64 } }
		}
	}
	testutil.Must(sh.t, json.Unmarshal([]byte(out[max(0, strings.Index(out, "{")):]), &report))
	sizes := map[int32]int64{}
	for _, node := range report.Brokers {
		for _, p := range node.LogDirs[0].Partitions {
			sizes[node.Broker] += p.Size
		}
	}
	return sizes
}

func (sh shell) clusterID() string {
	metadata, err := harness.Admin(sh.t, sh.addr).BrokerMetadata(sh.t.Context())
	testutil.Must(sh.t, err)
	return regexp.QuoteMeta(metadata.Cluster)
}
