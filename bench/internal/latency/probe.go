package latency

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

const (
	partitions  = 12
	recordBytes = 1024
)

var (
	median  = report.Metric{Name: "p50", Unit: "ms"}
	longest = report.Metric{Name: "Longest", Unit: "ms"}
)

// schedule says when each record is due. A latency counts from then, not from when the record
// was sent, so a stall shows in every record that it held up.
type schedule struct {
	start time.Time
	rate  int
	// latencies has an entry for each record, which is zero until it arrives.
	latencies []time.Duration
}

func newSchedule(start time.Time, rate int, duration time.Duration) *schedule {
	records := max(partitions, int(duration.Seconds()*float64(rate)))
	return &schedule{start: start, rate: rate, latencies: make([]time.Duration, records)}
}

func (s *schedule) due(n int) time.Time {
	return s.start.Add(time.Duration(n) * time.Second / time.Duration(s.rate))
}

func value(n int) []byte {
	v := make([]byte, recordBytes)
	binary.BigEndian.PutUint32(v, uint32(n))
	return v
}

func (s *schedule) arrive(value []byte, now time.Time) error {
	if len(value) != recordBytes {
		return fmt.Errorf("a record has %d bytes", len(value))
	}
	n := int(binary.BigEndian.Uint32(value))
	if n >= len(s.latencies) || s.latencies[n] != 0 {
		return fmt.Errorf("record %d was never written, or came twice", n)
	}
	s.latencies[n] = max(1, now.Sub(s.due(n)))
	return nil
}

// Probe writes to a new topic at a fixed rate while a consumer reads it, and returns each record's
// time from one to the other.
func Probe(ctx context.Context, t *rig.Target, rate int, duration time.Duration) (_ []time.Duration, err error) {
	topic, err := t.CreateTopic(ctx, load.Shape{Partitions: partitions})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, topic.Remove(ctx)) }()
	// One client has separate connections for producing and fetching.
	at := t.Endpoint()
	client, err := kgo.NewClient(kgo.SeedBrokers(at.Addrs...), kgo.DialTLSConfig(at.TLS), kgo.ConsumeTopics(topic.Name),
		kgo.DefaultProduceTopic(topic.Name),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MetadataMinAge(rig.PollInterval))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	bounded, cancel := context.WithTimeout(ctx, duration+rig.AdminTimeout)
	defer cancel()
	// A first record through each partition makes the connections and gets a producer id, and is not counted.
	if err := newSchedule(time.Now(), rate, 0).run(bounded, client); err != nil {
		return nil, err
	}
	s := newSchedule(time.Now(), rate, duration)
	return s.latencies, s.run(bounded, client)
}

func (s *schedule) run(ctx context.Context, client *kgo.Client) error {
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return s.send(ctx, client) })
	both.Go(func() error { return s.receive(ctx, client) })
	return both.Wait()
}

func (s *schedule) send(ctx context.Context, client *kgo.Client) error {
	outcome := kgo.AbortingFirstErrPromise(client)
	for n := 0; n < len(s.latencies) && ctx.Err() == nil; n++ {
		// Go's timers can be a millisecond late, which would count against the broker.
		for left := time.Until(s.due(n)); left > 0; left = time.Until(s.due(n)) {
			_ = syscall.Nanosleep(new(syscall.NsecToTimespec(int64(left))), nil) // the loop goes on after a signal
		}
		client.Produce(ctx, &kgo.Record{Partition: int32(n % partitions), Value: value(n)}, outcome.Promise())
	}
	return outcome.Err()
}

func (s *schedule) receive(ctx context.Context, client *kgo.Client) error {
	for missing := len(s.latencies); missing > 0; {
		fetches := client.PollFetches(ctx)
		now := time.Now()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("with %d records unread: %w", missing, err)
		}
		for record := range fetches.RecordsAll() {
			if err := s.arrive(record.Value, now); err != nil {
				return err
			}
			missing--
		}
	}
	return nil
}
