package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/tools/cli/client"
)

const (
	topic = "orders"
	group = "billing"

	ordersPerTick = 25
	tick          = 50 * time.Millisecond
)

// customers are the keys, and every partition has some.
// The earlier ones order more, which skews the partitions as real keys do.
var customers = strings.Fields("alice bob carol dave erin frank otto leo ivan judy kim heidi mia nina omar pia quinn " +
	"rosa sam tara uma vera wes zoe")

// shop is the application: one producer and a consumer group, all stock clients.
type shop struct {
	conn   *client.Conn
	fail   context.CancelCauseFunc
	ledger *ledger
	jobs   sync.WaitGroup

	producer *kgo.Client
	sending  sync.Mutex // guards paused, and is held while a tick's orders are sent
	paused   bool

	consumers []*consumer
}

// consumer is a member of the group.
type consumer struct {
	client *kgo.Client
	mu     sync.Mutex
	owned  []int32
}

// newClient returns a client that ends with ctx, and so waits for no broker when it is closed. It looks
// for new partitions often, so that the story would go on, and its check fail, if growth did nothing for order.
func (s *shop) newClient(ctx context.Context, id string, options ...kgo.Opt) (*kgo.Client, error) {
	return s.conn.NewClient(append(options, kgo.WithContext(ctx), kgo.ClientID(id),
		kgo.MetadataMaxAge(2*time.Second))...)
}

func (s *shop) startProducer(ctx context.Context) (err error) {
	s.producer, err = s.newClient(ctx, "shop", kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	s.jobs.Go(func() {
		popularity := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 3, uint64(len(customers)-1))
		sent := map[string]int{}
		for clock.Sleep(ctx, tick) {
			s.sending.Lock()
			for i := 0; i < ordersPerTick && !s.paused; i++ {
				customer := customers[popularity.Uint64()]
				sent[customer]++
				s.send(ctx, order{customer, sent[customer]})
			}
			s.sending.Unlock()
		}
	})
	return nil
}

func (s *shop) send(ctx context.Context, o order) {
	value, _ := json.Marshal(o) // every field has an encoding
	start := time.Now()
	s.producer.Produce(ctx, kgo.KeySliceRecord([]byte(o.Customer), value), func(record *kgo.Record, err error) {
		if err != nil {
			s.fail(fmt.Errorf("cannot send an order: %w", err))
			return
		}
		s.ledger.noteAck(o, record.Partition, time.Since(start))
	})
}

func (s *shop) pauseOrders(paused bool) {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.paused = paused
}

func (s *shop) addConsumer(ctx context.Context) (err error) {
	c := &consumer{}
	c.client, err = s.newClient(ctx, fmt.Sprint("consumer-", len(s.consumers)+1),
		kgo.ConsumeTopics(topic), kgo.FetchMaxWait(250*time.Millisecond),
		kgo.ConsumerGroup(group), kgo.ServerSideBalancer(), kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.BlockRebalanceOnPoll(), kgo.AutoCommitMarks(), kgo.AutoCommitInterval(250*time.Millisecond),
		kgo.OnPartitionsAssigned(c.take), kgo.OnPartitionsLost(c.drop),
		kgo.OnPartitionsRevoked(func(ctx context.Context, cl *kgo.Client, partitions map[string][]int32) {
			_ = cl.CommitMarkedOffsets(ctx) // without the commit, orders are read again, and the check counts that
			c.drop(ctx, cl, partitions)
		}),
	)
	if err != nil {
		return err
	}
	s.consumers = append(s.consumers, c)
	s.jobs.Go(func() {
		for ctx.Err() == nil {
			// The client retries what fails, and the check shows anything that stays unread.
			records := c.client.PollFetches(ctx).Records()
			for _, record := range records {
				var o order
				if json.Unmarshal(record.Value, &o) == nil { // anyone may write to the topic
					s.ledger.noteRead(o, record.Partition)
				}
			}
			c.client.MarkCommitRecords(records...)
			c.client.AllowRebalance()
		}
	})
	return nil
}

func (c *consumer) take(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.owned = append(c.owned, partitions[topic]...)
}

func (c *consumer) drop(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.owned = slices.DeleteFunc(c.owned, func(p int32) bool { return slices.Contains(partitions[topic], p) })
}

// assignments returns each consumer's partitions.
func (s *shop) assignments() [][]int32 {
	var all [][]int32
	for _, c := range s.consumers {
		c.mu.Lock()
		all = append(all, slices.Sorted(slices.Values(c.owned)))
		c.mu.Unlock()
	}
	return all
}

// stall keeps the group from reading some partitions, until resume is called.
func (s *shop) stall(partitions []int32) (resume func()) {
	stalled := map[string][]int32{topic: partitions}
	for _, c := range s.consumers {
		c.client.PauseFetchPartitions(stalled)
	}
	return func() {
		for _, c := range s.consumers {
			c.client.ResumeFetchPartitions(stalled)
		}
	}
}

// close is for after the clients' context has ended.
func (s *shop) close() {
	s.jobs.Wait()
	if s.producer != nil {
		s.producer.Close()
	}
	for _, c := range s.consumers {
		c.client.Close()
	}
}
