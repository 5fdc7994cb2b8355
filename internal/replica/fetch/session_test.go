package fetch

import (
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/store"
)

type leased struct{ replica.Controller }

func (leased) Leased() bool { return true }

// leading returns a node that leads every partition of the empty topic "t".
func leading(tb testing.TB, partitions int) *replica.Manager {
	must := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
	}
	static, err := config.Load(config.Sources{Flags: []config.Assignment{
		{Name: "log.journal.bytes", Value: "1048576"}, {Name: "log.reserve.bytes", Value: "0"},
	}})
	must(err)
	resolved := static.Resolve(nil, nil)
	settings := func() *config.Broker { return resolved }
	topic := metadata.Topic{
		ID: kafka.TopicID{1}, Name: "t",
		Partitions: metadata.PartitionsOf(slices.Repeat([]metadata.Partition{metadata.NewPartition(0)}, partitions)...),
	}
	creation := metadata.Entry{Records: []metadata.Record{metadata.CreateTopic{Topic: topic}}}
	delta, err := metadata.Empty().Apply(1, creation)
	must(err)
	fs, logger := disktest.New(), slog.New(slog.DiscardHandler)
	logs, err := store.Open(store.Options{
		FS: fs, Reserve: store.NewReserve(fs, 0), Settings: settings, OpenFiles: 16, Logger: logger, OnFatal: must,
	})
	must(err)
	m, err := replica.Start(replica.Options{
		Store: logs, Settings: settings, Logger: logger, Controller: leased{},
	}, delta.After)
	must(err)
	tb.Cleanup(func() {
		m.Close()
		must(logs.Close())
	})
	return m
}

// subscribe starts a session of the first partitions of "t", and returns its next request, which has no news.
func subscribe(tb testing.TB, c *Sessions, epoch SessionEpoch, partitions int) *Request {
	req := request(0, epoch, slices.Repeat([]string{"t"}, partitions)...)
	for i := range req.Positions {
		req.Positions[i].Partition = kafka.Partition(i)
	}
	reply := c.Fetch(tb.Context(), req)
	if len(reply.Results) != partitions || reply.Results[partitions-1].Err != nil {
		tb.Errorf("got %d results for %d partitions, or an error", len(reply.Results), partitions)
	}
	return request(reply.Session, 1)
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// A slot takes 48 bytes, and watching it less than one.
func TestAWatchedPartitionCostsLittleMemory(t *testing.T) {
	const partitions, sessions, wantBytes = 4096, 8, 52
	c := NewSessions(leading(t, partitions), sessions)
	before := heapBytes()
	for range sessions {
		next := subscribe(t, c, NewSession, partitions)
		want(t, c, next, next.Session, nil)
	}
	got := (heapBytes() - before) / (sessions * partitions)
	wantCharged(t, c, sessions, sessions*keptBytes(1, partitions))
	t.Logf("%d bytes for each partition of each session", got)
	if got > wantBytes {
		t.Errorf("want at most %d", wantBytes)
	}
}

// No topic exists, so every reply lists all of the session's partitions, in the order in which they joined it.
func TestSessionHoldsWhatWasAddedAndNotForgotten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	indexes := append(random.Perm(30), -1, math.MinInt32, math.MaxInt32)
	someKey := func() Key {
		index := kafka.Partition(indexes[random.IntN(len(indexes))])
		return Key{Topic: string(rune('a' + random.IntN(3))), Partition: index}
	}
	c := newSessions(1)
	id := start(t, c, "stays")
	s := c.shardOf(id).kept[id]
	s.turns = math.MaxUint32 - 500
	held := []Key{{Topic: "stays"}}
	for epoch := SessionEpoch(1); epoch < 1000; epoch++ {
		req := request(id, epoch)
		for range random.IntN(40) {
			key := someKey()
			req.Positions = append(req.Positions, Position{Key: key})
			if !slices.Contains(held, key) {
				held = append(held, key)
			}
		}
		for range random.IntN(1 << random.IntN(10)) {
			req.Forgotten = append(req.Forgotten, someKey())
		}
		held = slices.DeleteFunc(held, func(key Key) bool { return slices.Contains(req.Forgotten, key) })
		got := c.Fetch(t.Context(), req).Results
		if !slices.EqualFunc(got, held, func(r Result, key Key) bool { return r.Key == key }) {
			t.Fatalf("request %d: got %v, want %v", epoch, got, held)
		}
		topics := map[string]bool{}
		for _, key := range held {
			topics[key.Topic] = true
		}
		wantCharged(t, c, 1, keptBytes(len(topics), len(held)))
		for _, topic := range s.topics {
			if topic.present == 0 || topic.isSparse() {
				t.Fatalf("request %d: %d slots are kept for %d partitions", epoch, len(topic.slots), topic.present)
			}
		}
	}
	if s.turns > math.MaxUint32/2 {
		t.Error("the turns never ran out")
	}
}

func TestEachChangeIsTakenOnce(t *testing.T) {
	s := newSession(nil, &Request{})
	a, b := s.topic(topicKey{name: "a"}), s.topic(topicKey{name: "b"})
	for _, changed := range []map[change]int{
		{{a, 0}: 1, {a, 63}: 1, {a, 64}: 1, {b, 63}: 1, {b, math.MaxInt32}: 1}, {}, {{a, 1}: 1}, {},
	} {
		for w := range changed {
			w.topic.Changed(w.index)
			w.topic.Changed(w.index)
		}
		got := map[change]int{}
		for w := range s.changes.take() {
			got[w]++
		}
		if !maps.Equal(got, changed) {
			t.Errorf("got %v, want %v", got, changed)
		}
	}
}

// Each consumer has a session of its own, in which nothing happens.
func BenchmarkIdleFetchInSession(b *testing.B) {
	const partitions = 100
	c := NewSessions(leading(b, partitions), math.MaxInt32)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		req := subscribe(b, c, NewSession, partitions)
		for ctx := b.Context(); pb.Next(); req.SessionEpoch++ {
			if err := c.Fetch(ctx, req).Err; err != nil {
				b.Error(err)
				return
			}
		}
	})
}
