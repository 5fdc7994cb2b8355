package apps

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

// The topic that docs/guide/migrating.md copies.
const (
	mirrored  = "orders"
	retention = "123456789"
)

// startKafka runs Apache Kafka as a source of a few records, for which start-up time is all that counts.
func startKafka(t *testing.T) *broker.Broker {
	kafka, err := broker.StartKafka(t.Context(), harness.Jars(t), broker.Options{
		Dir: t.TempDir(), Heap: "256m",
		Wrapper: []string{"env", "_JAVA_OPTIONS=-XX:-UseG1GC -XX:+UseSerialGC -XX:TieredStopAtLevel=1"},
		Settings: harness.Settings{
			"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
			"log.cleaner.dedupe.buffer.size": "2097152",
		},
	})
	testutil.Must(t, err)
	t.Cleanup(kafka.Close)
	return kafka
}

func producer(t *testing.T, addrs []string, opts ...kgo.Opt) *kgo.Client {
	return connectTo(t, addrs, append(opts, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
}

// write adds 100 records to each partition, with bytes that are not text and a time that is not now.
func write(t *testing.T, client *kgo.Client, label string) []*kgo.Record {
	var records []*kgo.Record
	for i := range int32(100 * partitions) {
		records = append(records, &kgo.Record{
			Topic: mirrored, Partition: i % partitions, Timestamp: time.Now().Add(-time.Hour),
			Key: fmt.Appendf(nil, "%s-%d", label, i), Value: []byte{0xff, 0, byte(i)},
			Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte{0xfe, byte(i)}}},
		})
	}
	records[len(records)/2].Value = nil
	testutil.Must(t, client.ProduceSync(t.Context(), records...).FirstErr())
	return records
}

// fillKafka creates the topic and returns its records. Deleted and aborted ones
// come before and between them, so a copy cannot have the same offsets.
func fillKafka(t *testing.T, kafka *broker.Broker) []*kgo.Record {
	harness.CreateTopic(t, kafka.Addr, mirrored, partitions, harness.Settings{
		"retention.ms": retention, "compression.type": "zstd", "segment.index.bytes": "52428800",
	})
	client := producer(t, []string{kafka.Addr})
	aborter := producer(t, []string{kafka.Addr}, kgo.TransactionalID("aborter"))
	deleted, err := kadm.NewClient(client).DeleteRecords(t.Context(),
		kadm.OffsetsFromRecords(values(write(t, client, "deleted"))...))
	testutil.Must(t, err)
	testutil.Must(t, deleted.Error())
	early := write(t, client, "early")
	testutil.Must(t, aborter.BeginTransaction())
	write(t, aborter, "aborted")
	testutil.Must(t, aborter.EndTransaction(t.Context(), kgo.TryAbort))
	return append(early, write(t, client, "late")...)
}

func values(records []*kgo.Record) []kgo.Record {
	var copies []kgo.Record
	for _, r := range records {
		copies = append(copies, *r)
	}
	return copies
}

// contents spells out each partition's records, but for their offsets.
func contents(records []*kgo.Record) (lines [partitions][]string) {
	for _, r := range records {
		lines[r.Partition] = append(lines[r.Partition],
			fmt.Sprintf("%s %#v %q at %d", r.Key, r.Value, r.Headers, r.Timestamp.UnixMilli()))
	}
	return lines
}

func checkSame(t *testing.T, what string, got, want []string) {
	t.Helper()
	if slices.Equal(got, want) {
		return
	}
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	t.Errorf("%s: got %d records, want %d; record %d is %q, want %q",
		what, len(got), len(want), i, got[i:min(i+1, len(got))], want[i:min(i+1, len(want))])
}
