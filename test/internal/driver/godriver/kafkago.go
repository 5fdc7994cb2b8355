package main

import (
	"context"
	"errors"
	"log"

	"github.com/segmentio/kafka-go"
)

type kafkaGo struct{}

func (kafkaGo) produce(ctx context.Context, broker, topic, codec string, records []record) error {
	// By default this writer ignores keys and asks for no acknowledgement.
	writer := &kafka.Writer{Addr: kafka.TCP(broker), Topic: topic, Balancer: &kafka.Hash{}, RequiredAcks: kafka.RequireAll}
	defer writer.Close()
	if mechanism != "" {
		writer.Transport = &kafka.Transport{TLS: tlsConfig(), SASL: kafkaGoMechanism()}
	}
	if err := writer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	var messages []kafka.Message
	for _, r := range records {
		messages = append(messages, kafka.Message{Key: r.key, Value: r.value})
	}
	return writer.WriteMessages(ctx, messages...)
}

func (kafkaGo) consume(ctx context.Context, broker, topic, group string, _ []string) error {
	config := kafka.ReaderConfig{Brokers: []string{broker}, Topic: topic, GroupID: group, ErrorLogger: log.Default()}
	if mechanism != "" {
		config.Dialer = &kafka.Dialer{TLS: tlsConfig(), SASLMechanism: kafkaGoMechanism()}
	}
	reader := kafka.NewReader(config)
	for {
		m, err := reader.ReadMessage(ctx)
		if errors.Is(err, context.Canceled) {
			return reader.Close()
		}
		if err != nil {
			return err
		}
		printRecord(int32(m.Partition), m.Offset, m.Key, m.Value)
	}
}
