package main

import (
	"context"
	"log"

	"github.com/segmentio/kafka-go"
)

type kafkaGo struct{}

func newKafkaGoWriter(brokers []string, topic string) *kafka.Writer {
	// By default this writer ignores keys and asks for no acknowledgement.
	writer := &kafka.Writer{
		Addr: kafka.TCP(brokers...), Topic: topic, Balancer: &kafka.Hash{}, RequiredAcks: kafka.RequireAll,
	}
	if mechanism != "" {
		writer.Transport = &kafka.Transport{TLS: tlsConfig(), SASL: kafkaGoMechanism()}
	}
	return writer
}

func (kafkaGo) stream(ctx context.Context, brokers []string, topic string) (func(record, func(error)), error) {
	writer := newKafkaGoWriter(brokers, topic)
	return func(r record, done func(error)) {
		go func() { done(writer.WriteMessages(ctx, kafka.Message{Key: r.key, Value: r.value})) }()
	}, nil
}

func (kafkaGo) produce(ctx context.Context, brokers []string, topic, codec string, records []record) error {
	writer := newKafkaGoWriter(brokers, topic)
	defer writer.Close()
	if err := writer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	var messages []kafka.Message
	for _, r := range records {
		messages = append(messages, kafka.Message{Key: r.key, Value: r.value})
	}
	return writer.WriteMessages(ctx, messages...)
}

func (kafkaGo) consume(ctx context.Context, brokers []string, topic, group string, settings []string) error {
	config := kafka.ReaderConfig{Brokers: brokers, Topic: topic, GroupID: group, ErrorLogger: log.Default()}
	if mechanism != "" {
		config.Dialer = &kafka.Dialer{TLS: tlsConfig(), SASLMechanism: kafkaGoMechanism()}
	}
	reader := kafka.NewReader(config)
	for {
		// ReadMessage would drop a record whose commit fails, with any broker.
		m, err := reader.FetchMessage(ctx)
		if err == nil {
			printRecord(int32(m.Partition), m.Offset, m.Key, m.Value)
			err = reader.CommitMessages(ctx, m)
		}
		if ctx.Err() != nil { // the error alone cannot tell: the end of a generation cancels dials too
			return reader.Close()
		}
		if err := unlessReported(err, settings); err != nil {
			return err
		}
	}
}
