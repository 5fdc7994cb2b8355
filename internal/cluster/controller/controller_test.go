package controller

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

func founded(t *testing.T) *disktest.FS {
	t.Helper()
	fs := disktest.New()
	testutil.Must(t, quorum.Found(fs, 1))
	return fs
}

func start(t *testing.T, fs *disktest.FS) (*Controller, *quorum.Quorum) {
	t.Helper()
	logger, settings := slog.New(slog.DiscardHandler), brokerSettings(t)
	q, err := quorum.Open(quorum.Options{
		FS: fs, RaftID: 1, Logger: logger, OnDelta: func(metadata.Delta) {}, OnFull: func() {},
		OnFault: func(err error) { t.Error(err) },
	})
	testutil.Must(t, err)
	t.Cleanup(func() { testutil.Must(t, q.Close()) })
	c := New(Options{Quorum: q, Settings: func() *config.Broker { return settings }, Logger: logger})
	testutil.Must(t, c.RegisterBroker(t.Context(), metadata.Node{ID: 1}))
	return c, q
}

func oneTopic(name string) []NewTopic {
	return []NewTopic{{Name: name, Partitions: 1, ReplicationFactor: 1}}
}

func TestValidateOnlyCommitsNothing(t *testing.T) {
	c, q := start(t, founded(t))
	c.AutoCreateTopics(t.Context(), []string{"a"})
	before := q.Image()
	creations, createErr := c.CreateTopics(t.Context(), oneTopic("b"), true)
	growths, growErr := c.CreatePartitions(t.Context(), []NewPartitions{{Topic: "a", Total: 2}}, true)
	alterErr := c.AlterSettings(t.Context(), TopicTarget("a"), true,
		func(settings map[string]string) (map[string]string, error) {
			settings["retention.ms"] = "1"
			return settings, nil
		})
	testutil.Must(t, errors.Join(createErr, growErr, alterErr))
	testutil.Must(t, errors.Join(creations[0].Err, growths[0].Err))
	if q.Image() != before || len(before.Topic("a").Settings) > 0 {
		t.Error("the image changed")
	}
}

func TestTooManyTopicsInOneRequest(t *testing.T) {
	c, q := start(t, founded(t))
	if _, err := c.CreateTopics(t.Context(), make([]NewTopic, maxNewTopics+1), false); !errors.Is(err,
		kerr.PolicyViolation) {
		t.Errorf("got %v, want POLICY_VIOLATION", err)
	}
	names := make([]string, maxNewTopics+1)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	c.AutoCreateTopics(t.Context(), names)
	if q.Image().PartitionCount() != maxNewTopics {
		t.Errorf("%d topics were auto-created, want %d", q.Image().PartitionCount(), maxNewTopics)
	}
}

func TestFailedAutoCreationIsLoggedSparingly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := start(t, founded(t))
		c.AutoCreateTopics(t.Context(), []string{"a.b"})
		var log strings.Builder
		c.options.Logger = slog.New(slog.NewTextHandler(&log, nil))
		for range 4 {
			c.AutoCreateTopics(t.Context(), []string{"a.b", "a_b"})
			time.Sleep(warningInterval / 2) // on the bubble's clock
		}
		if got := strings.Count(log.String(), "would collide"); got != 2 {
			t.Errorf("the cause was logged %d times, want 2:\n%s", got, &log)
		}
	})
}

func TestConcurrentDecisionsTakeTurns(t *testing.T) {
	c, q := start(t, founded(t))
	const callers = 16
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			if topic, err := c.EnsureInternalTopic(t.Context(), kafka.OffsetsTopic); err != nil ||
				topic != q.Image().Topic(kafka.OffsetsTopic) {
				t.Errorf("got %v, %v; want the one offsets topic", topic, err)
			}
			err := c.AlterSettings(t.Context(), ClusterTarget(), false,
				func(settings map[string]string) (map[string]string, error) {
					settings["tally"] += "x"
					return settings, nil
				})
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if got := len(q.Image().ClusterSettings()["tally"]); got != callers {
		t.Errorf("%d of %d edits took effect", got, callers)
	}
}

func TestProducerIDsAreNeverRepeated(t *testing.T) {
	fs := founded(t)
	var mu sync.Mutex
	seen := map[kafka.ProducerID]bool{}
	for range 3 {
		c, q := start(t, fs)
		before := q.Image().Index()
		var group sync.WaitGroup
		for range 3 {
			group.Go(func() {
				for range producerIDBlock / 2 {
					id, err := c.NextProducerID(t.Context())
					mu.Lock()
					if err != nil || id < 0 || seen[id] {
						t.Errorf("got %d, %v", id, err)
					}
					seen[id] = true
					mu.Unlock()
				}
			})
		}
		group.Wait()
		if entries := q.Image().Index() - before; entries != 2 {
			t.Errorf("a block and a half took %d entries", entries)
		}
		fs = fs.Crash(nil)
	}
}

func TestTopicIDsAndEpochsAcrossRestarts(t *testing.T) {
	fs := founded(t)
	c, q := start(t, fs)
	c.AutoCreateTopics(t.Context(), []string{"kept", "again"})
	before := q.Image()
	_, err := c.DeleteTopics(t.Context(), []TopicRef{{Name: "again", Named: true}})
	testutil.Must(t, err)
	c, q = start(t, fs.Crash(nil))
	c.AutoCreateTopics(t.Context(), []string{"kept", "again"})
	var got []string
	for topic := range q.Image().Topics() {
		got = append(got, fmt.Sprintf("%s same=%v epoch=%d", topic.Name, topic.ID == before.Topic(topic.Name).ID,
			topic.Partitions.At(0).LeaderEpoch))
	}
	if got, want := strings.Join(got, ", "), "again same=false epoch=0, kept same=true epoch=1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
