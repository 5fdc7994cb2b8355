package quorum

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

const testRaftID = 7

func founded(t *testing.T) *disktest.FS {
	t.Helper()
	fs := disktest.New()
	if err := Found(fs, testRaftID); err != nil {
		t.Fatal(err)
	}
	return fs
}

func testOptions(fs disk.FS) Options {
	return Options{
		FS: fs, RaftID: testRaftID, Logger: slog.New(slog.DiscardHandler), OnDelta: func(metadata.Delta) {},
		OnFull: func() {}, OnFault: func(error) {},
	}
}

func open(t *testing.T, options Options) *Quorum {
	t.Helper()
	q, err := Open(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := q.Close(); err != nil {
			t.Error(err)
		}
	})
	return q
}

// creation adds a topic whose entry is paddingBytes larger than it need be.
func creation(q *Quorum, name string, paddingBytes int) metadata.Entry {
	return metadata.Entry{Basis: q.Image().Index(), Records: []metadata.Record{
		metadata.SetNodeSettings{Node: 1, Settings: map[string]string{"padding": strings.Repeat("x", paddingBytes)}},
		metadata.CreateTopic{
			Topic: metadata.Topic{
				ID: kafka.NewUUID(), Name: name, Partitions: metadata.PartitionsOf(metadata.NewPartition(1)),
			},
		},
	}}
}

func create(t *testing.T, q *Quorum, names ...string) {
	t.Helper()
	for _, name := range names {
		if err := q.Commit(t.Context(), creation(q, name, 0)); err != nil {
			t.Fatal(err)
		}
	}
}

func topicNames(image *metadata.Image) string {
	var names []string
	for topic := range image.Topics() {
		names = append(names, topic.Name)
	}
	return strings.Join(names, " ")
}

func wantTopics(t *testing.T, q *Quorum, want string) {
	t.Helper()
	if got := topicNames(q.Image()); got != want {
		t.Fatalf("the topics are %q, want %q", got, want)
	}
}

func wantCode(t *testing.T, err error, want *kerr.Error) {
	t.Helper()
	if kafka.Code(err) != want.Code {
		t.Fatalf("got %v, want %s", err, want.Message)
	}
}

// A bubble fails if a goroutine outlives it, and its clock shows any wait on a timer.
func TestImagesAreAnnouncedInOrderWithoutWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs, start := founded(t), time.Now()
		var steps []string
		announce := func(d metadata.Delta) {
			steps = append(steps, fmt.Sprintf("[%s]>[%s]:%d", topicNames(d.Before), topicNames(d.After), len(d.Topics)))
		}
		for _, names := range [][]string{{"a", "b"}, {"c"}} {
			options := testOptions(fs)
			options.OnDelta = announce
			create(t, open(t, options), names...)
			fs = fs.Crash(nil)
		}
		got, want := strings.Join(steps, " "), "[]>[]:0 []>[a]:1 [a]>[a b]:1 []>[a b]:2 [a b]>[a b c]:1"
		if got != want {
			t.Errorf("announced %s, want %s", got, want)
		}
		if waited := time.Since(start); waited != 0 {
			t.Errorf("waited %v on timers", waited)
		}
	})
}

func TestReadersAndProposerWaitForTheAnnouncement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options, release := testOptions(founded(t)), make(chan struct{})
		options.OnDelta = func(d metadata.Delta) {
			if len(d.Topics) > 0 {
				<-release
			}
		}
		q, done := open(t, options), make(chan error, 4)
		go func() { done <- q.Commit(t.Context(), creation(q, "a", 0)) }()
		synctest.Wait()
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantCode(t, q.ReadIndex(impatient), kerr.RequestTimedOut)
		for range cap(done) - 1 {
			go func() { done <- q.ReadIndex(t.Context()) }()
		}
		synctest.Wait()
		if len(done) > 0 {
			t.Errorf("%d calls returned before the image was announced", len(done))
		}
		close(release)
		for range cap(done) {
			if err := <-done; err != nil {
				t.Error(err)
			}
		}
		wantTopics(t, q, "a")
	})
}

func TestEntryThatCannotApplyNeverReachesTheLog(t *testing.T) {
	fs := founded(t)
	q := open(t, testOptions(fs))
	stale := creation(q, "b", 0)
	create(t, q, "a")
	if err := q.Commit(t.Context(), stale); !errors.Is(err, metadata.ErrStale) {
		t.Errorf("got %v, want ErrStale", err)
	}
	if err := q.Commit(t.Context(), creation(q, "a", 0)); err == nil {
		t.Error("a second topic of the same name was committed")
	}
	wantTopics(t, open(t, testOptions(fs.Crash(nil))), "a")
}

func TestFullDiskSpendsTheReserve(t *testing.T) {
	fs := founded(t)
	options := testOptions(fs)
	options.OnFull = func() { fs.SetFree(1 << 20) }
	q := open(t, options)
	fs.SetFree(0)
	create(t, q, "a")
	wantTopics(t, q, "a")
}

func TestDiskThatStaysFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := founded(t)
		q := open(t, testOptions(fs))
		fs.SetFree(0)
		wantCode(t, q.Commit(t.Context(), creation(q, "doubtful", 0)), kerr.RequestTimedOut)
		wantCode(t, q.Commit(t.Context(), creation(q, "refused", 0)), kerr.KafkaStorageError)
		if err := q.ReadIndex(t.Context()); err != nil {
			t.Fatalf("reads stopped: %v", err)
		}
		wantTopics(t, q, "")

		fs.SetFree(-1)
		time.Sleep(fullRetryInterval) // on the bubble's clock
		synctest.Wait()
		wantTopics(t, q, "doubtful")
	})
}

func TestEntryOvertakenByAnAbandonedOneIsIgnored(t *testing.T) {
	inBubble(t, func(c *cluster) {
		m := c.alone(c.machine(1), "0")
		c.start(m)
		q := c.awaitLeader(m).q()
		m.writeTime.Store(int64(7 * time.Second))
		wantCode(c.T, q.Commit(c.briefly(), creation(q, "first", 0)), kerr.RequestTimedOut)
		if err := q.Commit(c.Context(), creation(q, "second", 0)); !errors.Is(err, metadata.ErrStale) {
			c.Fatalf("got %v, want ErrStale", err)
		}
		create(c.T, q, "third")
		c.restart(m)
		wantTopics(c.T, c.awaitLeader(m).q(), "0 first third")
	})
}

func TestFailedSyncIsFatal(t *testing.T) {
	fs, faults := founded(t), make(chan error, 1)
	options := testOptions(fs)
	options.OnFault = func(err error) { faults <- err }
	q := open(t, options)
	fs.FailNextSync()
	wantCode(t, q.Commit(t.Context(), creation(q, "a", 0)), kerr.RequestTimedOut)
	if fault := <-faults; !errors.Is(fault, syscall.EIO) || !strings.Contains(fault.Error(), tableName) {
		t.Errorf("the fault is %v, want EIO and the file's name", fault)
	}
	wantCode(t, q.Commit(t.Context(), creation(q, "b", 0)), kerr.NotController)
	wantTopics(t, q, "")
}
