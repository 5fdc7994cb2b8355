package crash

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/harness"
)

// load is idempotent acks=all producers and a consumer, all of which keep going through restarts.
type load struct {
	t       *testing.T
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	history history
	failure error
}

// reconnecting makes a client come back soon after the broker does.
var reconnecting = []kgo.Opt{
	kgo.MetadataMinAge(20 * time.Millisecond),
	kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
}

func startLoad(t *testing.T, addr string) *load {
	ctx, stop := context.WithCancel(t.Context())
	l := &load{t: t, stop: stop, history: history{sent: map[int]int{}}}
	for producer := range producers {
		client := harness.Client(t, addr, append(reconnecting,
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
			kgo.ProducerLinger(0), kgo.MaxBufferedRecords(200),
			kgo.StopProducerOnDataLossDetected())...)
		l.running.Go(func() { l.produce(ctx, client, producer) })
	}
	consumer := harness.Client(t, addr, append(reconnecting, kgo.ConsumeTopics(topic))...)
	l.running.Go(func() { l.consume(ctx, consumer) })
	return l
}

// produce sends until ctx ends, and then waits for every answer.
func (l *load) produce(ctx context.Context, client *kgo.Client, producer int) {
	sequence := 0
	for ; ctx.Err() == nil; sequence++ {
		id := recordID{producer, sequence}
		record := &kgo.Record{Topic: topic, Partition: rand.Int32N(partitions), Key: id.key(), Value: id.value()}
		client.Produce(l.t.Context(), record, func(r *kgo.Record, err error) {
			l.note(&l.history.acked, sighting{id, r.Partition, r.Offset}, err)
		})
	}
	flush, cancel := context.WithTimeout(l.t.Context(), testutil.Patience)
	defer cancel()
	err := client.Flush(flush)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.sent[producer] = sequence
	if err != nil {
		l.failure = err
	}
}

func (l *load) consume(ctx context.Context, client *kgo.Client) {
	for ctx.Err() == nil {
		for r := range client.PollFetches(ctx).RecordsAll() {
			id, err := identify(r)
			l.note(&l.history.read, sighting{id, r.Partition, r.Offset}, err)
		}
	}
}

func (l *load) note(sightings *[]sighting, s sighting, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		*sightings = append(*sightings, s)
	} else if l.failure == nil {
		l.failure = fmt.Errorf("record %v: %w", s.id, err)
	}
}

// acks counts the acknowledgements so far. It ends the test if a client has met an error that it would not retry.
func (l *load) acks() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	testutil.Must(l.t, l.failure)
	return len(l.history.acked)
}

// awaitAcks waits for that many more acknowledgements.
func (l *load) awaitAcks(more int) {
	want := l.acks() + more
	testutil.Eventually(l.t, func() error {
		if got := l.acks(); got < want {
			return fmt.Errorf("%d records are acknowledged, want %d", got, want)
		}
		return nil
	})
}

func (l *load) finish() history {
	l.stop()
	l.running.Wait()
	testutil.Must(l.t, l.failure)
	return l.history
}

func (id recordID) key() []byte { return fmt.Appendf(nil, "%d/%d;", id.producer, id.sequence) }

// value is mostly small and now and then large, since the broker makes the two durable in different ways.
func (id recordID) value() []byte {
	if id.sequence%1000 == 999 {
		return bytes.Repeat(id.key(), 40_000)
	}
	return bytes.Repeat(id.key(), id.sequence%20)
}

func identify(r *kgo.Record) (id recordID, err error) {
	if _, err := fmt.Sscanf(string(r.Key), "%d/%d;", &id.producer, &id.sequence); err != nil ||
		!bytes.Equal(r.Value, id.value()) {
		return id, fmt.Errorf("offset %d of partition %d holds key %.40q and value %.40q",
			r.Offset, r.Partition, r.Key, r.Value)
	}
	return id, nil
}

// readLog reads the topic from start to end. Offsets must have no gaps.
func readLog(t *testing.T, addr string) map[int32][]recordID {
	ends, err := harness.Admin(t, addr).ListEndOffsets(t.Context(), topic)
	testutil.Must(t, err)
	testutil.Must(t, ends.Error())
	ctx, cancel := context.WithTimeout(t.Context(), testutil.Patience)
	defer cancel()
	consumer := harness.Client(t, addr, kgo.ConsumeTopics(topic), kgo.FetchMaxWait(100*time.Millisecond))
	log := map[int32][]recordID{}
	for partition, end := range ends[topic] {
		for int64(len(log[partition])) < end.Offset {
			fetches := consumer.PollFetches(ctx)
			testutil.Must(t, fetches.Err())
			for r := range fetches.RecordsAll() {
				id, err := identify(r)
				testutil.Must(t, err)
				if want := int64(len(log[r.Partition])); r.Offset != want {
					t.Fatalf("partition %d has offset %d where %d belongs", r.Partition, r.Offset, want)
				}
				log[r.Partition] = append(log[r.Partition], id)
			}
		}
	}
	return log
}
