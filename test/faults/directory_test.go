//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

// unmount kills a node and hides its data directory, as if its volume had not mounted.
// The function that it returns brings that directory back, in place of whatever has been written since.
func (r *run) unmount(node *broker.Broker) (mount func()) {
	r.crash(node)
	volume := node.DataDir + ".volume"
	testutil.Must(r.t, os.Rename(node.DataDir, volume))
	return func() {
		testutil.Must(r.t, node.Wipe())
		testutil.Must(r.t, os.Rename(volume, node.DataDir))
	}
}

// emptyDirectory has a node serve from an empty directory for a while, and then from its own again.
func (r *run) emptyDirectory() string {
	node, name := r.victim()
	mount := r.unmount(node)
	r.restart()
	if r.fault.lasting {
		r.awaitWhole()
	}
	testutil.Must(r.t, node.Crashed())
	mount()
	r.restart()
	return name
}

// emptyDirectoryOfOnlyCopy is the same mistake on a node that has the only replica of a partition.
func (r *run) emptyDirectoryOfOnlyCopy() string {
	node, name := r.victim()
	only := partition{fmt.Sprint("only-", r.fault.number), 0}
	r.createOn(only.topic, node)
	client := harness.Client(r.t, node.Addr, impatient(r.cluster.Addrs())...)
	defer client.Close()
	r.await("the only replica takes a record", func() error {
		return client.ProduceSync(r.ctx, &kgo.Record{Topic: only.topic, Value: []byte("sole copy")}).FirstErr()
	})

	mount := r.unmount(node)
	refusal := fmt.Sprint(node.Start(r.ctx))
	testutil.Must(r.t, unless(strings.Contains(refusal, "accept-loss"), "a start on an empty directory gave: "+refusal))
	r.outlive(node)
	r.awaitAll(r.others(node)[0], "the partition is offline", func(p partition, at placement) bool {
		return p != only || at.Leader < 0
	})
	mount()
	r.restart()

	reader := harness.Client(r.t, node.Addr, impatient(r.cluster.Addrs(), kgo.ConsumeTopics(only.topic))...)
	defer reader.Close()
	r.await("the record is back", func() error {
		ctx, cancel := context.WithTimeout(r.ctx, answerTimeout)
		defer cancel()
		records := reader.PollFetches(ctx).Records()
		return unless(len(records) > 0 && string(records[0].Value) == "sole copy", fmt.Sprint("it read ", records))
	})
	r.deleteTopic(only.topic)
	return name
}

// createOn makes a topic whose one partition has its only replica on a node.
func (r *run) createOn(topic string, node *broker.Broker) {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{node.ID}}},
	}}
	reply, err := request.RequestWith(r.ctx, node)
	testutil.Must(r.t, err)
	testutil.Must(r.t, kerr.ErrorForCode(reply.Topics[0].ErrorCode))
}

func (r *run) deleteTopic(topic string) {
	r.await("the topic is deleted", func() error {
		_, err := r.admin.DeleteTopic(r.ctx, topic)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil
		}
		return err
	})
}
