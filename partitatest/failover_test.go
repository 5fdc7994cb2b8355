package partitatest_test

import (
	"cmp"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/partitatest"
)

func TestRecordsSurviveTheLossOfEachNode(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*partitatest.Cluster, ...int32){
		"stop": (*partitatest.Cluster).Stop, "kill": (*partitatest.Cluster).Kill,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := partitatest.Start(t, partitatest.Nodes(3), partitatest.Topic("t", 6))
			u := newUser(t, cluster, 6)
			consumer, next := u.connect(kgo.ConsumeTopics("t")), make([]int, 6)
			for id := range int32(3) {
				u.whileSending(func() { end(cluster, id+1) })
				u.must(u.send(10, 100))
				u.read(consumer, next)
				u.whileSending(func() { cluster.Restart(id + 1) })
				cluster.AwaitSync()
			}
			end(cluster)
			cluster.Restart()
			u.must(u.send(1, 0))
			u.read(consumer, next)
			u.readAll()
		})
	}
}

// whileSending keeps records in flight during an event, and requires every send to succeed.
func (u *user) whileSending(event func()) {
	u.t.Helper()
	over, result := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			select {
			case <-over:
				result <- nil
				return
			default:
				if err := u.send(2, 100); err != nil {
					result <- err
					return
				}
			}
		}
	}()
	event()
	close(over)
	u.must(<-result)
}

func TestGroupFollowsItsCoordinator(t *testing.T) {
	t.Parallel()
	cluster := partitatest.Start(t, partitatest.Nodes(3), partitatest.Topic("t", 3))
	u := newUser(t, cluster, 3)
	join := func() *kgo.Client {
		return u.connect(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit())
	}
	member, next := join(), make([]int, 3)
	consume := func() {
		u.must(u.send(4, 10))
		u.read(member, next)
		testutil.Eventually(u.t, func() error { return member.CommitUncommittedOffsets(u.ctx) })
	}
	consume()
	for _, end := range []func(...int32){cluster.Stop, cluster.Kill} {
		found := u.admin.FindGroupCoordinators(u.ctx, "g")["g"]
		u.must(found.Err)
		end(found.NodeID)
		var commits kadm.OffsetResponses
		testutil.Eventually(u.t, func() (err error) {
			// A client that has found a coordinator asks it for offsets even when it is gone.
			fresh := u.connect()
			defer fresh.Close()
			commits, err = kadm.NewClient(fresh).FetchOffsets(u.ctx, "g")
			return cmp.Or(err, commits.Error())
		})
		u.must(equal("commits", []int{int(commits["t"][0].At), int(commits["t"][1].At), int(commits["t"][2].At)}, next))
		consume()
		cluster.Restart(found.NodeID)
		cluster.AwaitSync()
	}
	member.Close()
	member = join()
	consume()
}

func TestTooFewInSyncReplicasRefuseWrites(t *testing.T) {
	t.Parallel()
	cluster := partitatest.Start(t, partitatest.Nodes(3), partitatest.Topic("t", 1, "min.insync.replicas=3"))
	u := newUser(t, cluster, 1)
	u.must(u.send(3, 10))
	lost := u.state().Leader
	cluster.Stop(lost)
	cluster.AwaitSync()
	impatient := u.connect(kgo.DisableIdempotentWrite(), kgo.RecordRetries(1))
	testutil.Eventually(u.t, func() error {
		err := impatient.ProduceSync(u.ctx, &kgo.Record{Topic: "t"}).FirstErr()
		if err == nil {
			t.Fatal("two replicas took a write that needs three")
		}
		if errors.Is(err, kerr.NotEnoughReplicas) {
			return nil
		}
		return err
	})
	cluster.Restart(lost)
	u.must(u.send(3, 10))
	u.readAll()
}

// strand leaves a partition with one running replica, which has five of its ten records.
// It returns that node and the other.
func strand(t *testing.T) (u *user, stale, complete int32) {
	cluster := partitatest.Start(t, partitatest.Nodes(3), partitatest.Settings("default.replication.factor=2"),
		partitatest.Topic("t", 1, "min.insync.replicas=1"))
	u = newUser(t, cluster, 1)
	u.must(u.send(5, 10))
	cluster.AwaitSync()
	replicas := u.state().Replicas
	stale, complete = replicas[0], replicas[1]
	cluster.Stop(stale)
	cluster.AwaitSync()
	u.must(u.send(5, 10))
	cluster.Stop(complete)
	cluster.Restart(stale)
	testutil.Eventually(u.t, func() error { return equal("leader", []int32{u.state().Leader}, []int32{-1}) })
	return u, stale, complete
}

func TestStaleReplicaWaitsForTheCompleteOne(t *testing.T) {
	t.Parallel()
	u, _, complete := strand(t)
	replies, err := u.admin.ElectLeaders(u.ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{"t": {0: {}}})
	u.must(err, equal("election", []error{replies["t"][0].Err}, []error{kerr.PreferredLeaderNotAvailable}))
	u.cluster.Restart(complete)
	u.cluster.AwaitSync()
	u.readAll()
}

func TestUncleanElectionGivesUpRecords(t *testing.T) {
	t.Parallel()
	u, stale, complete := strand(t)
	u.setTopic("unclean.leader.election.enable", "true")
	testutil.Eventually(u.t, func() error { return equal("leader", []int32{u.state().Leader}, []int32{stale}) })
	u = newUser(t, u.cluster, 1)
	u.sent[0] = 5
	u.must(u.send(2, 999))

	// The other replica drops what only it had, and then has the same records.
	u.cluster.Restart(complete)
	u.cluster.AwaitSync()
	u.cluster.Stop(stale)
	u.cluster.AwaitSync()
	u.must(u.send(1, 0))
	u.readAll()
}

func TestThrottledReassignment(t *testing.T) {
	t.Parallel()
	for _, side := range []string{"leader", "follower"} {
		t.Run(side, func(t *testing.T) {
			t.Parallel()
			cluster := partitatest.Start(t, partitatest.Nodes(3), partitatest.Settings("default.replication.factor=1"),
				partitatest.Topic("t", 1, side+".replication.throttled.replicas=*"))
			u := newUser(t, cluster, 1)
			u.must(u.send(80, 100_000))
			from := u.state().Leader
			to := from%3 + 1

			// At a byte a second the move would take months, so it is there to be cancelled.
			u.setCluster(side+".replication.throttled.rate", "1")
			u.must(u.assign(to))
			for range 20 {
				u.must(u.send(1, 10))
			}
			listed, err := u.admin.ListPartitionReassignments(u.ctx, kadm.TopicsSet{"t": {0: {}}})
			move := listed["t"][0]
			u.must(err, equal("adding, then removing", slices.Concat(move.AddingReplicas, move.RemovingReplicas),
				[]int32{to, from}))
			u.must(u.assign())
			u.awaitReplicas(from)
			u.must(equal("second cancellation", []error{u.assign()}, []error{kerr.NoReassignmentInProgress}))

			// Lifting the throttle lets a move that is under way finish.
			u.must(cmp.Or(u.assign(to), u.send(1, 10)))
			u.setCluster(side+".replication.throttled.rate", "1000000000")
			u.awaitReplicas(to)
			cluster.Kill(from)
			u.readAll()
		})
	}
}
