package growth

import (
	"github.com/segmentio/kafka-go"

	"github.com/partita-log/partita/test/internal/driver"
)

var kafkaGoBalancers = map[string]kafka.GroupBalancer{
	"range": kafka.RangeGroupBalancer{}, "roundrobin": kafka.RoundRobinGroupBalancer{},
	"rack-affinity": kafka.RackAffinityGroupBalancer{},
}

type kafkaGoFleet struct {
	*local
	producers[*kafka.Writer]
}

func (f *kafkaGoFleet) Join(seat driver.Seat, deliver func(driver.Record)) {
	config := kafka.ReaderConfig{
		Brokers: f.addrs, Topic: seat.Topic, GroupID: seat.Group,
		GroupBalancers:        []kafka.GroupBalancer{kafkaGoBalancers[seat.Assignor]},
		WatchPartitionChanges: f.metadataAge > 0, PartitionWatchInterval: f.metadataAge,
	}
	if seat.Reset == "latest" {
		config.StartOffset = kafka.LastOffset
	}
	reader := kafka.NewReader(config)
	go func() { // Close waits out a fetch of 10 s, which the test need not
		<-f.t.Context().Done()
		reader.Close()
	}()
	f.running.Go(func() {
		for ctx := f.t.Context(); ctx.Err() == nil; {
			m, err := reader.FetchMessage(ctx)
			if err != nil { // the reader recovers by itself
				continue
			}
			deliver(driver.Record{
				Partition: int32(m.Partition), Offset: m.Offset, Key: string(m.Key), Value: string(m.Value),
			})
			f.work(ctx)
			_ = reader.CommitMessages(ctx, m) // a rebalance may refuse it, and the record then comes again
		}
	})
}

func (f *kafkaGoFleet) Send(topic string, records []driver.Record) {
	writer, _ := f.of(topic, func() (*kafka.Writer, error) {
		// By default this writer ignores keys and asks for no acknowledgement.
		writer := &kafka.Writer{
			Addr: kafka.TCP(f.addrs...), Topic: topic, Balancer: &kafka.Hash{}, RequiredAcks: kafka.RequireAll,
			Transport: &kafka.Transport{MetadataTTL: f.metadataAge}, Async: true,
			Completion: func(_ []kafka.Message, err error) { f.ok(err) },
		}
		f.closeAtEnd(func() { writer.Close() })
		return writer, nil
	})
	var messages []kafka.Message
	for _, r := range records {
		messages = append(messages, kafka.Message{Key: []byte(r.Key), Value: []byte(r.Value)})
	}
	f.ok(writer.WriteMessages(f.t.Context(), messages...))
}
