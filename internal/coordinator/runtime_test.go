package coordinator_test

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/coordinator"
	"github.com/partita-log/partita/internal/coordinator/group"
	"github.com/partita-log/partita/internal/coordinator/group/grouptest"
	"github.com/partita-log/partita/internal/kafka"
)

const commitTimeout = 5 * time.Second

type driver = coordinator.Driver[*shard, group.Record]

// shard keeps the keys of its partition's records, and tells its rig of every other call.
type shard struct {
	rig    *rig
	driver *driver
	keys   string
}

func (s *shard) Replay(r group.Record) error {
	s.keys += string(r.Key)
	return nil
}

func (s *shard) OnLoaded()   { s.rig.calls <- "loaded " + s.keys }
func (s *shard) OnTimer()    { s.rig.calls <- "timer" }
func (s *shard) OnUnloaded() { s.rig.calls <- "unloaded " + s.keys }
func (s *shard) onUpdate()   { s.rig.calls <- "update" }

// rig is the runtime of node 0, over a topic with one partition.
type rig struct {
	*coordinator.Runtime[*shard, group.Record]
	t     *testing.T
	log   *grouptest.Log
	calls chan string
}

// withRig runs a test in a bubble, which also fails it if a goroutine outlives Close.
func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, log: grouptest.NewLog(), calls: make(chan string, 100)}
		r.Runtime = coordinator.NewRuntime(coordinator.Options[group.Record]{
			Topic: "state", Log: r.log, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
			Leased: func() bool { return true }, CommitTimeout: func() time.Duration { return commitTimeout },
		}, func(d *driver) *shard { return &shard{rig: r, driver: d} })
		defer r.Close()
		r.change(metadata.CreateTopic{Topic: metadata.Topic{
			ID: kafka.NewUUID(), Name: "state", Partitions: metadata.PartitionsOf(metadata.NewPartition(0, 1)),
		}})
		r.wantCalls("loaded ")
		test(t, r)
	})
}

func (r *rig) change(change metadata.Record) {
	before := r.Image()
	entry := metadata.Entry{Basis: before.Index(), Records: []metadata.Record{change}}
	r.Apply(testutil.Get(before.Apply(before.Index()+1, entry)).After, (*shard).onUpdate)
}

func (r *rig) elect(leader kafka.NodeID) {
	topic := r.Image().Topic("state")
	state := topic.Partitions.At(0)
	state.Leader = leader
	state.LeaderEpoch++
	r.change(metadata.SetPartitions{Topic: topic.ID, Changes: []metadata.PartitionChange{{State: state}}})
}

func (r *rig) driver() *driver { return testutil.Get(r.At(r.t.Context(), 0)) }

// start begins an operation, and returns once that has ended or is waiting.
func (r *rig) start(operation func(*shard) error) <-chan error {
	d, result := r.driver(), make(chan error, 1)
	go func() { result <- d.Do(r.t.Context(), operation) }()
	synctest.Wait()
	return result
}

// wantCalls checks the calls since the last check.
func (r *rig) wantCalls(want ...string) {
	r.t.Helper()
	synctest.Wait()
	var got []string
	for len(r.calls) > 0 {
		got = append(got, <-r.calls)
	}
	testutil.DeepEqual(r.t, got, want)
}

func write(key string) func(*shard) error {
	return func(s *shard) error {
		s.keys += key
		return s.driver.Append(group.Record{Key: []byte(key)})
	}
}

func read(*shard) error { return nil }

func TestReadsAndWritesWaitForEarlierAppends(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.log.Set(grouptest.Faults{HoldSyncs: true})
		written, seen := r.start(write("a")), r.start(read)
		testutil.Equal(t, len(written)+len(seen), 0)
		r.log.Set(grouptest.Faults{})
		testutil.Must(t, errors.Join(<-written, <-seen))
	})
}

func TestWaitEndsWithTheTimeoutOrTheLeadership(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.log.Set(grouptest.Faults{HoldSyncs: true})
		began := time.Now()
		testutil.Equal[error](t, <-r.start(write("a")), kerr.CoordinatorNotAvailable)
		waiting := r.start(write("b"))
		r.elect(1)
		testutil.Equal[error](t, <-waiting, kerr.NotCoordinator)
		testutil.Equal(t, time.Since(began), commitTimeout)
	})
}

func TestResignedDriverRunsNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		d := r.driver()
		d.RunIfActive(func(*shard) { d.SetTimer(time.Second) })
		r.elect(1)
		testutil.Equal[error](t, d.Do(t.Context(), write("a")), kerr.NotCoordinator)
		time.Sleep(time.Minute)
		r.wantCalls("unloaded ")
		testutil.Equal(t, r.log.Len(), 0)
	})
}

func TestFailedLoadStartsAgainWithANewShard(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		testutil.Must(t, errors.Join(<-r.start(write("a")), <-r.start(write("b"))))
		r.log.Set(grouptest.Faults{Load: kerr.KafkaStorageError})
		r.elect(0)
		_, err := r.At(t.Context(), 0)
		testutil.Equal[error](t, err, kerr.CoordinatorLoadInProgress)
		r.wantCalls("unloaded ab")

		r.log.Set(grouptest.Faults{})
		time.Sleep(time.Minute)
		r.wantCalls("loaded ab")
	})
}

func TestShardThatNeverLoadedIsNotUnloaded(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.log.Set(grouptest.Faults{HoldLoads: true})
		r.elect(0)
		r.wantCalls("unloaded ")
		r.Apply(r.Image(), (*shard).onUpdate)
		r.elect(1)
		r.wantCalls()
	})
}

func TestOnlyTheLastTimerFires(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		d := r.driver()
		d.RunIfActive(func(*shard) { d.SetTimer(time.Second) })
		d.RunIfActive(func(*shard) { d.SetTimer(time.Minute) })
		time.Sleep(time.Minute - time.Nanosecond)
		r.wantCalls()
		time.Sleep(time.Nanosecond)
		r.wantCalls("timer")

		d.RunIfActive(func(*shard) { d.SetTimer(time.Second) })
		d.RunIfActive(func(*shard) { d.StopTimer() })
		time.Sleep(time.Minute)
		r.wantCalls()
	})
}

func TestMetadataUpdatesDoNotWaitForAnOperation(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.driver().RunIfActive(func(*shard) {
			for range 3 {
				r.Apply(r.Image(), (*shard).onUpdate)
			}
		})
		r.wantCalls("update")
		r.Apply(r.Image(), (*shard).onUpdate)
		r.wantCalls("update")
	})
}
