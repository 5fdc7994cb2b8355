//go:build linux

package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

func (r *run) readOnlyDisk() string {
	node, name := r.victim()
	r.disks[node.ID].readOnly.Store(true)
	awaitExit(r.t, node, "read-only file system")
	r.outlive(node)
	r.disks[node.ID].readOnly.Store(false)
	r.restart()
	return name
}

// awaitExit returns once a node has stopped by itself, and named the cause in its last line.
func awaitExit(t *testing.T, node *broker.Broker, cause string) {
	t.Helper()
	for deadline := time.Now().Add(recoveryLimit); node.Crashed() == nil; time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("node %d runs on despite its %s", node.ID, cause)
		}
	}
	if last := lastLine(node); !strings.Contains(last, cause) {
		t.Fatalf("node %d ended with %q, want %q", node.ID, last, cause)
	}
	node.Kill()
}

func lastLine(node *broker.Broker) string {
	log := strings.TrimSpace(node.LogTail())
	return log[strings.LastIndex(log, "\n")+1:]
}

// Brokers have their default settings, and clients their default retries.
func TestBadDisks(t *testing.T) {
	t.Parallel()
	binary, err := broker.BuildPartita(t.Context(), t.TempDir())
	testutil.Must(t, err)
	for name, test := range map[string]func(*testing.T, string){
		"read-only": testReadOnlyLeader, "no descriptors": testNoDescriptors,
		"a lone node's table rolls back": testLoneRollback, "a member's table rolls back": testMemberRollback,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, binary)
		})
	}
}

// send keeps its own time, because an idempotent client never gives up on a record that it has sent.
func send(t *testing.T, client *kgo.Client, partition int32, value []byte) error {
	done := make(chan error, 1)
	record := &kgo.Record{Topic: steadyTopic, Partition: partition, Value: value}
	client.Produce(t.Context(), record, func(_ *kgo.Record, err error) { done <- err })
	select {
	case err := <-done:
		return err
	case <-time.After(recoveryLimit):
		return fmt.Errorf("the record %q was not acknowledged within %v", value, recoveryLimit)
	}
}

func manualClient(t *testing.T, addrs ...string) *kgo.Client {
	return harness.Client(t, addrs[0], kgo.SeedBrokers(addrs...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
}

func testReadOnlyLeader(t *testing.T, binary string) {
	disks := map[int32]*disk{}
	cluster := startCluster(t, binary, broker.ClusterOptions{Nodes: 3, Adjust: func(id int32, opts *broker.Options) {
		disks[id] = newDisk(t)
		opts.Wrapper = disks[id].wrapper
	}})
	harness.CreateTopic(t, cluster.Nodes[0].Addr, steadyTopic, 1, nil)
	client := manualClient(t, cluster.Addrs()...)
	testutil.Must(t, send(t, client, 0, []byte("before")))
	v, err := look(t.Context(), cluster.Nodes[0])
	testutil.Must(t, err)
	leader := cluster.Node(v.partitions[partition{steadyTopic, 0}].Leader)

	disks[leader.ID].readOnly.Store(true)
	testutil.Must(t, send(t, client, 0, []byte("after")))
	awaitExit(t, leader, "read-only file system")
}

// Checkpoints and new journal files need descriptors. Without any, writes are refused, and the node must not stop.
func testNoDescriptors(t *testing.T, binary string) {
	opts := broker.Options{
		Dir: t.TempDir(), Settings: harness.Settings{"log.flush.offset.checkpoint.interval.ms": "50"},
	}
	node, err := broker.StartPartita(t.Context(), binary, opts)
	testutil.Must(t, err)
	t.Cleanup(node.Close)
	harness.CreateTopic(t, node.Addr, steadyTopic, 2, nil)
	client := manualClient(t, node.Addr)
	testutil.Must(t, send(t, client, 0, []byte("before")))

	var limit unix.Rlimit
	testutil.Must(t, unix.Prlimit(node.Pid(), unix.RLIMIT_NOFILE, nil, &limit))
	testutil.Must(t, unix.Prlimit(node.Pid(), unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}, nil))
	waiting := make(chan error, 1)
	go func() {
		var err error
		for err == nil && !strings.Contains(node.LogTail(), "too many open files") {
			err = send(t, client, 0, []byte("meanwhile"))
		}
		waiting <- err
	}()
	testutil.Eventually(t, func() error {
		testutil.Must(t, node.Crashed())
		return unless(strings.Contains(node.LogTail(), "too many open files"), "nothing has needed a descriptor")
	})
	testutil.Must(t, unix.Prlimit(node.Pid(), unix.RLIMIT_NOFILE, &limit, nil))
	testutil.Must(t, <-waiting)
	testutil.Must(t, send(t, client, 1, []byte("after")))
	testutil.Must(t, node.Stop())
}
