package kafka_test

import (
	"testing"

	"github.com/partita-log/partita/internal/kafka"
)

func TestLagOfOnePartition(t *testing.T) {
	log := kafka.LogRange{Start: 60, HighWatermark: 100}
	for commit, want := range map[kafka.Offset]int64{kafka.NoOffset: 40, 0: 40, 60: 40, 70: 30, 100: 0, 999: 0} {
		if got, known := kafka.LagOf(commit, log).Records(); got != want || !known {
			t.Errorf("with a commit at %d: got %d (known: %t), want %d", commit, got, known, want)
		}
	}
}

func TestOneUnknownPartitionMakesASumUnknown(t *testing.T) {
	for _, log := range []kafka.LogRange{kafka.UnknownRange, {Start: kafka.NoOffset, HighWatermark: 9}} {
		sum := kafka.LagOf(3, kafka.LogRange{HighWatermark: 10}).Plus(kafka.LagOf(0, log))
		if _, known := sum.Records(); known || sum.AtLeast != 7 {
			t.Errorf("with the range %v: got %+v", log, sum)
		}
	}
}
