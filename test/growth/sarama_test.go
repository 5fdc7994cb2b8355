package growth

import (
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/partita-log/partita/test/internal/driver"
)

var saramaStrategies = map[string]func() sarama.BalanceStrategy{
	"range": sarama.NewBalanceStrategyRange, "roundrobin": sarama.NewBalanceStrategyRoundRobin,
	"sticky": sarama.NewBalanceStrategySticky, "cooperative-sticky": sarama.NewBalanceStrategyCooperativeSticky,
}

type saramaFleet struct {
	*local
	producers[sarama.AsyncProducer]
	adjust func(*sarama.Config)
}

func (f *saramaFleet) config() *sarama.Config {
	config := sarama.NewConfig()
	if f.metadataAge > 0 {
		config.Metadata.RefreshFrequency, config.Metadata.Full = f.metadataAge, false
		config.Producer.Retry.Max = 1000 // it may then reach a new partition well before Apache Kafka leads it
	}
	if f.adjust != nil {
		f.adjust(config)
	}
	return config
}

func (f *saramaFleet) Join(seat driver.Seat, deliver func(driver.Record)) {
	config := f.config()
	config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{saramaStrategies[seat.Assignor]()}
	if seat.Reset == "earliest" {
		config.Consumer.Offsets.Initial = sarama.OffsetOldest
	}
	f.running.Go(func() {
		consumer, err := sarama.NewConsumerGroup(f.addrs, seat.Group, config)
		if !f.ok(err) {
			return
		}
		defer consumer.Close()
		member := &saramaMember{local: f.local, deliver: deliver}
		// Consume returns at every rebalance, and with an error if it could not begin.
		for ctx := f.t.Context(); ctx.Err() == nil; {
			if err := consumer.Consume(ctx, []string{seat.Topic}, member); err != nil && ctx.Err() == nil {
				f.t.Logf("a member of %s tries again after: %v", seat.Group, err)
				time.Sleep(config.Consumer.Retry.Backoff)
			}
		}
	})
}

type saramaMember struct {
	*local
	deliver func(driver.Record)
	busy    sync.Mutex // one record at a time, as in the other clients
}

func (*saramaMember) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m *saramaMember) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for r := range claim.Messages() {
		if !m.handle(session, r) {
			break
		}
	}
	return nil
}

func (m *saramaMember) handle(session sarama.ConsumerGroupSession, r *sarama.ConsumerMessage) (goOn bool) {
	m.busy.Lock()
	defer m.busy.Unlock()
	select {
	case <-session.Context().Done():
		return false
	default:
	}
	m.deliver(driver.Record{Partition: r.Partition, Offset: r.Offset, Key: string(r.Key), Value: string(r.Value)})
	m.work(session.Context())
	session.MarkMessage(r, "")
	return true
}

func (f *saramaFleet) Send(topic string, records []driver.Record) {
	producer, err := f.of(topic, f.newProducer)
	if !f.ok(err) {
		return
	}
	for _, r := range records {
		producer.Input() <- &sarama.ProducerMessage{
			Topic: topic, Key: sarama.StringEncoder(r.Key), Value: sarama.StringEncoder(r.Value),
		}
	}
}

func (f *saramaFleet) newProducer() (sarama.AsyncProducer, error) {
	producer, err := sarama.NewAsyncProducer(f.addrs, f.config())
	if err != nil {
		return nil, err
	}
	f.t.Cleanup(producer.AsyncClose) // a send after this would panic, so it must not race with the test's end
	f.running.Go(func() {
		for err := range producer.Errors() {
			f.ok(err)
		}
	})
	return producer, nil
}
