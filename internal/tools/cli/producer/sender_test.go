package producer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// fakeCluster keeps a broker's rules for sequences. Its faults come at random.
type fakeCluster struct {
	mu     sync.Mutex
	random *rand.Rand
	faults int // in 100 requests
	logs   []fakeLog
	refuse map[int32]error
}

type fakeLog struct {
	leader int32
	values []string
	last   *batch.Header // nil while the producer is unknown
	unsure bool          // the producer has not heard that the last batch is stored
}

func (c *fakeCluster) layout(context.Context) (layout, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var found layout
	for partition, log := range c.logs {
		found.leaders, found.writable = append(found.leaders, log.leader), append(found.writable, int32(partition))
	}
	return found, nil
}

func (c *fakeCluster) roll() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.random.IntN(100)
}

func (c *fakeCluster) newProducerID(context.Context) (kafka.ProducerID, error) {
	if c.roll() < 5*c.faults {
		return kafka.NoProducer, kerr.CoordinatorLoadInProgress
	}
	return 7, nil
}

func (c *fakeCluster) produce(_ context.Context, leader int32, batches map[int32][]byte) (map[int32]error, error) {
	time.Sleep(time.Duration(c.roll()) * time.Millisecond)
	if c.roll() < c.faults {
		return nil, io.EOF
	}
	replyLost := c.roll() < c.faults
	c.mu.Lock()
	defer c.mu.Unlock()
	answers := map[int32]error{}
	for partition, data := range batches {
		log := &c.logs[partition]
		if c.random.IntN(100) < c.faults {
			log.leader = c.random.Int32N(3)
		}
		if c.random.IntN(100) < c.faults && !log.unsure {
			log.last = nil
		}
		switch {
		case c.refuse[partition] != nil:
			answers[partition] = c.refuse[partition]
		case log.leader != leader:
			answers[partition] = kerr.NotLeaderForPartition
		default:
			answers[partition] = log.store(data)
			log.unsure = replyLost
		}
	}
	if replyLost {
		return nil, io.EOF
	}
	return answers, nil
}

func (l *fakeLog) store(data []byte) error {
	h := testutil.Get(batch.ParseHeader(data))
	sameEpoch := l.last != nil && l.last.ProducerEpoch == h.ProducerEpoch
	switch {
	case batch.Verify(data) != nil || !h.Idempotent():
		return kerr.CorruptMessage
	case len(data) > testBatchBytes:
		return kerr.MessageTooLarge
	case sameEpoch && h.BaseSequence == l.last.BaseSequence:
		return nil
	case sameEpoch && h.BaseSequence != l.last.BaseSequence+kafka.Sequence(l.last.Count):
		return kerr.InvalidRecord // this cluster loses nothing, so the producer is at fault
	case !sameEpoch && h.BaseSequence != 0:
		return kerr.UnknownProducerID
	}
	l.last = &h
	return batch.Each(&h, data, func(r *batch.Record) bool {
		l.values = append(l.values, string(r.Value))
		return true
	})
}

const testBatchBytes = 600

func newFakeCluster(seed uint64, faults int) *fakeCluster {
	return &fakeCluster{random: rand.New(rand.NewPCG(seed, 0)), faults: faults, logs: make([]fakeLog, 4)}
}

func (c *fakeCluster) sender(t *testing.T, codec batch.Codec) *sender {
	s := &sender{
		cluster: c, codec: codec, batchBytes: testBatchBytes, onFailure: func() {},
		linger: defaultLinger, timeout: time.Minute, maxAge: time.Hour,
	}
	s.start(t.Context(), testutil.Get(c.layout(t.Context())))
	return s
}

// deliver sends the nth value to partition n%4.
func (c *fakeCluster) deliver(t *testing.T, codec batch.Codec, values []string) outcome {
	s := c.sender(t, codec)
	defer s.close()
	s.mu.Lock()
	for i, value := range values {
		s.awaitRoom(10 * testBatchBytes)
		if s.outcome.err == nil {
			s.add(int32(i%len(c.logs)), &record{value: []byte(value)}, i+1, time.Now())
		}
	}
	s.mu.Unlock()
	return s.flush()
}

func numbered(count int) (values []string) {
	for i := range count {
		values = append(values, fmt.Sprint(i, strings.Repeat("x", i%50)))
	}
	return values
}

func TestEachRecordIsStoredOnceAndInOrderThroughFaults(t *testing.T) {
	values := numbered(1000)
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			c := newFakeCluster(seed, 10)
			testutil.DeepEqual(t, c.deliver(t, batch.None, values), outcome{delivered: len(values)})
			want := make([][]string, len(c.logs))
			for i, value := range values {
				want[i%len(want)] = append(want[i%len(want)], value)
			}
			for partition, log := range c.logs {
				if !slices.Equal(log.values, want[partition]) {
					t.Fatalf("with seed %d, partition %d holds %q", seed, partition, log.values)
				}
			}
		})
	}
}

func TestAFailureNamesItsFirstLineAndCountsWhatIsStored(t *testing.T) {
	for refusal, want := range map[error]error{
		kerr.InvalidRecord: kerr.InvalidRecord, kerr.NotEnoughReplicas: kgo.ErrRecordTimeout,
	} {
		synctest.Test(t, func(t *testing.T) {
			c, start := newFakeCluster(1, 0), time.Now()
			c.refuse = map[int32]error{2: refusal}
			got, stored := c.deliver(t, batch.None, numbered(1000)), 0
			for _, log := range c.logs {
				stored += len(log.values)
			}
			if !errors.Is(got.err, want) || got.failedLine != 3 || got.delivered != stored ||
				time.Since(start) > time.Minute+time.Second {
				t.Errorf("%v gives %+v after %v, with %d stored", refusal, got, time.Since(start), stored)
			}
		})
	}
}

func TestAnIdleSenderLearnsOfNewPartitions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(1, 0)
		s := c.sender(t, batch.None)
		c.mu.Lock()
		c.logs = make([]fakeLog, 8)
		c.mu.Unlock()
		time.Sleep(s.maxAge + time.Second)
		s.close()
		testutil.Equal(t, len(s.layout.leaders), 8)
	})
}

func TestALaggingBrokerDoesNotTakeAGrowthBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &sender{}
		countAfter := func(wait time.Duration, shown int) int {
			time.Sleep(wait)
			s.adopt(layout{leaders: make([]int32, shown)})
			return len(s.layout.leaders)
		}
		testutil.Equal(t, countAfter(0, 4), 4)
		testutil.Equal(t, countAfter(time.Hour, 8), 8)
		testutil.Equal(t, countAfter(time.Second, 4), 8)
		testutil.Equal(t, countAfter(time.Hour, 4), 4)
	})
}

func TestRecordsPlacedByAnOldCountAreDeliveredFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newFakeCluster(1, 0).sender(t, batch.None)
		defer s.close()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.awaitTurn()
		s.add(0, &record{}, 1, time.Now())
		testutil.Equal(t, s.awaitTurn(), false)
		s.adopt(layout{leaders: make([]int32, 8)})
		s.awaitTurn()
		testutil.Equal(t, s.outcome.delivered, 1)
	})
}

func TestATopicsUnknownLimitFailsOnlyARecordAboveIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(1, 0)
		s := c.sender(t, batch.None)
		defer s.close()
		values := append(numbered(200), strings.Repeat("x", testBatchBytes), "after")
		s.mu.Lock()
		s.batchBytes, s.fullBytes = defaultBatchBytes, fullBatchBytes
		for i, value := range values {
			s.add(0, &record{value: []byte(value)}, i+1, time.Now())
		}
		s.mu.Unlock()
		testutil.DeepEqual(t, s.flush(), outcome{delivered: 200, failedLine: 201, err: kerr.MessageTooLarge})
		testutil.DeepEqual(t, c.logs[0].values, values[:200])
	})
}

// slowCluster takes a second for each request, as under a quota.
type slowCluster struct{ *fakeCluster }

func (slowCluster) produce(_ context.Context, _ int32, batches map[int32][]byte) (map[int32]error, error) {
	time.Sleep(time.Second)
	answers := map[int32]error{}
	for partition := range batches {
		answers[partition] = nil
	}
	return answers, nil
}

func TestWaitingForATurnIsNoTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := slowCluster{newFakeCluster(1, 0)}
		c.logs = make([]fakeLog, 3*requestsPerLeader)
		s := &sender{cluster: c, onFailure: func() {}, timeout: 1500 * time.Millisecond, maxAge: time.Hour}
		s.start(t.Context(), testutil.Get(c.layout(t.Context())))
		defer s.close()
		r := &record{value: make([]byte, requestBytes/2)}
		s.mu.Lock()
		for partition := range c.logs {
			s.add(int32(partition), r, partition+1, time.Now())
		}
		s.mu.Unlock()
		testutil.DeepEqual(t, s.flush(), outcome{delivered: len(c.logs)})
	})
}

func TestACodecNeverMakesARecordTooLarge(t *testing.T) {
	noise := make([]byte, testBatchBytes-batch.HeaderBytes-10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, codec := range []batch.Codec{batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd} {
		c := newFakeCluster(1, 0)
		testutil.Must(t, c.deliver(t, codec, []string{string(noise)}).err)
		testutil.DeepEqual(t, c.logs[0].values, []string{string(noise)})
	}
}
