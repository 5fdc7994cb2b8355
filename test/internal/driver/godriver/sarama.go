package main

import (
	"context"
	"log"

	"github.com/IBM/sarama"
)

type saramaLibrary struct{}

func (saramaLibrary) produce(_ context.Context, brokers []string, topic, codec string, records []record) error {
	config := newSaramaConfig()
	config.Producer.Return.Successes = true // the synchronous producer demands it
	if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	producer, err := sarama.NewSyncProducer(brokers, config)
	if err != nil {
		return err
	}
	defer producer.Close()
	var messages []*sarama.ProducerMessage
	for _, r := range records {
		messages = append(messages, &sarama.ProducerMessage{
			Topic: topic, Key: sarama.ByteEncoder(r.key), Value: sarama.ByteEncoder(r.value),
		})
	}
	return producer.SendMessages(messages)
}

func (saramaLibrary) stream(_ context.Context, brokers []string, topic string) (func(record, func(error)), error) {
	sarama.Logger = log.Default()
	config := newSaramaConfig()
	config.Producer.Return.Successes = true // the synchronous producer demands it
	producer, err := sarama.NewSyncProducer(brokers, config)
	return func(r record, done func(error)) {
		go func() {
			message := &sarama.ProducerMessage{
				Topic: topic, Key: sarama.ByteEncoder(r.key), Value: sarama.ByteEncoder(r.value),
			}
			_, _, err := producer.SendMessage(message)
			done(err)
		}()
	}, err
}

func (saramaLibrary) consume(ctx context.Context, brokers []string, topic, group string, settings []string) error {
	sarama.Logger = log.Default()
	config := newSaramaConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	consumer, err := sarama.NewConsumerGroup(brokers, group, config)
	if err != nil {
		return err
	}
	// Consume returns at every rebalance.
	for ctx.Err() == nil {
		err := consumer.Consume(ctx, []string{topic}, saramaPrinter{})
		if err := unlessReported(err, settings); err != nil {
			return err
		}
	}
	return consumer.Close()
}

type saramaPrinter struct{}

func (saramaPrinter) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaPrinter) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (saramaPrinter) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		printRecord(m.Partition, m.Offset, m.Key, m.Value)
		session.MarkMessage(m, "")
	}
	return nil
}
