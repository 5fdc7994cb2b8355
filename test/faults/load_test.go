//go:build linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
)

const (
	producers    = 2
	sendInterval = 15 * time.Millisecond
)

// load is the clients of a run, and all that they have been told.
type load struct {
	t          *testing.T
	addrs      []string
	partitions []partition
	stirred    chan struct{}

	mu       sync.Mutex
	history  history
	newest   map[partition]map[int]int // each producer's last acknowledged sequence
	ackedEnd map[partition]int64
	reached  map[partition]int64 // by the group
	tenures  int
	markers  []int64 // acknowledged commits; see commitMarkers
	failure  error   // the first thing that a client should not have been told

	stopWriters, stopGroup func()
}

func startLoad(t *testing.T, addrs []string, partitions []partition) *load {
	l := &load{
		t: t, addrs: addrs, partitions: partitions, stirred: make(chan struct{}), history: history{sent: map[int]int{}},
		newest: map[partition]map[int]int{}, ackedEnd: map[partition]int64{}, reached: map[partition]int64{},
	}
	for _, p := range partitions {
		l.newest[p] = map[int]int{}
	}
	writers := []func(context.Context){l.commitMarkers}
	for id := range producers {
		writers = append(writers, func(ctx context.Context) { l.produce(ctx, id) })
	}
	l.stopWriters, l.stopGroup = background(t, writers...), background(t, l.consume, l.comeAndGo)
	return l
}

func (l *load) topics() (topics []string) {
	for _, p := range l.partitions {
		topics = append(topics, p.topic)
	}
	return slices.Compact(topics)
}

// background runs tasks until the function that it returns is called, or the test ends.
func background(t *testing.T, tasks ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, task := range tasks {
		running.Go(func() { task(ctx) })
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// sleep reports whether ctx has outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// impatient makes a client give up on a silent node about as soon as the cluster does.
func impatient(addrs []string, opts ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.SeedBrokers(addrs...), kgo.RequestTimeoutOverhead(time.Second), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
	}, opts...)
}

func (l *load) connect(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(impatient(l.addrs, opts...)...)
	if err != nil {
		panic(err) // the options contradict each other
	}
	return client
}

// produce retries for ever, so every send must succeed.
func (l *load) produce(ctx context.Context, producer int) {
	client := l.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ProduceRequestTimeout(time.Second),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.StopProducerOnDataLossDetected())
	defer client.Close()
	for turn := 0; sleep(ctx, sendInterval); turn++ {
		p := l.partitions[turn%len(l.partitions)]
		for range 1 + rand.IntN(2) {
			id := l.nextID(producer)
			client.Produce(l.t.Context(), &kgo.Record{Topic: p.topic, Partition: p.number, Value: id.value()},
				func(r *kgo.Record, err error) {
					l.acknowledged(sighting{id, p, r.Offset}, err)
				})
		}
	}
	flushing, cancel := context.WithTimeout(l.t.Context(), testutil.Patience)
	defer cancel()
	l.fail(client.Flush(flushing))
}

// value varies in length, so that records which replace each other do not line up.
func (id recordID) value() []byte {
	return append(fmt.Appendf(nil, "%d %d ", id.producer, id.sequence),
		bytes.Repeat([]byte{'a' + byte(id.sequence%26)}, id.sequence%61)...)
}

func identify(value []byte) (id recordID, err error) {
	if _, err := fmt.Sscan(string(value), &id.producer, &id.sequence); err != nil || id.sequence < 0 ||
		!bytes.Equal(value, id.value()) {
		return id, fmt.Errorf("no producer has sent the record %q", value)
	}
	return id, nil
}

func (l *load) nextID(producer int) recordID {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.sent[producer]++
	return recordID{producer, l.history.sent[producer] - 1}
}

func (l *load) acknowledged(s sighting, err error) {
	if err != nil {
		l.fail(fmt.Errorf("a send to %v failed: %w", s.partition, err))
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.acked = append(l.history.acked, s)
	l.newest[s.partition][s.id.producer] = s.id.sequence
	l.ackedEnd[s.partition] = max(l.ackedEnd[s.partition], s.offset+1)
}

func (l *load) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure == nil {
		l.failure = err
	}
}

func (l *load) failed() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}

// takesWrites returns a check that passes once each of the partitions has acknowledged, to every producer, a
// record sent from now on.
func (l *load) takesWrites(partitions []partition) func() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	sent := maps.Clone(l.history.sent)
	return func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		var stuck []error
		for _, p := range partitions {
			for producer := range producers {
				if l.newest[p][producer] <= sent[producer] {
					stuck = append(stuck, fmt.Errorf("%v has taken no write from producer %d", p, producer))
				}
			}
		}
		return errors.Join(stuck...)
	}
}

// catchesUp returns a check that passes once the group has got all that is acknowledged now.
func (l *load) catchesUp() func() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	ends := maps.Clone(l.ackedEnd)
	return func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		var behind []error
		for p, end := range ends {
			if l.reached[p] < end {
				behind = append(behind,
					fmt.Errorf("the group is at offset %d of %v, short of %d", l.reached[p], p, end))
			}
		}
		return errors.Join(behind...)
	}
}

// promised returns the offset of each partition below which a client knows every record to be safe.
func (l *load) promised() map[partition]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	ends := map[partition]int64{}
	for _, p := range l.partitions {
		ends[p] = max(l.ackedEnd[p], l.reached[p])
	}
	return ends
}
