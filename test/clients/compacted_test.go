package clients

import (
	"errors"
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/driver"
	"github.com/partita-log/partita/test/internal/harness"
)

// compactedTopic has been cleaned, so its offsets have gaps at the start, inside batches and between them.
type compactedTopic struct {
	addr, name string
	latest     map[string]string // by key; a tombstone is empty
}

func newCompactedTopic(t *testing.T, addr string) compactedTopic {
	topic := newTopicWith(t, addr, 1, harness.Settings{
		"cleanup.policy": "compact", "segment.ms": "50", "min.cleanable.dirty.ratio": "0",
	})
	c := compactedTopic{addr: addr, name: topic.name, latest: map[string]string{}}
	write := func(producer *kgo.Client, value string, keys ...string) {
		var records []*kgo.Record
		for _, key := range keys {
			record := &kgo.Record{Topic: c.name, Key: []byte(key)}
			if value != "" {
				record.Value = []byte(value)
			}
			records, c.latest[key] = append(records, record), value
		}
		testutil.Must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	}
	// Each batch has an idempotent producer of its own. Kafka keeps the last batch of
	// a producer even when no record is left in it, and some clients trip over those.
	producer := func(codec kgo.CompressionCodec) *kgo.Client {
		return harness.Client(t, addr, kgo.ProducerBatchCompression(codec))
	}
	plain, gzip := kgo.NoCompression(), kgo.GzipCompression()
	write(producer(plain), "gone", "a", "b", "c")
	write(producer(gzip), "gone"+padding, "a", "b", "c")
	write(producer(plain), "first", "a", "kept-1", "b", "kept-2", "c")
	write(producer(plain), "gone", "a", "b", "c")
	write(producer(plain), "gone", "a", "b", "c")
	write(producer(gzip), "second"+padding, "a", "kept-3", "b", "c")
	write(producer(plain), "third", "a", "b")
	write(producer(plain), "", "c")

	// Only an append rolls the segment that holds all that.
	ticker := producer(plain)
	testutil.Eventually(t, func() error {
		write(ticker, "tick", "tick")
		return awaitCleaning(topic)
	})
	write(ticker, "end", "end")
	return c
}

func awaitCleaning(topic *topic) error {
	const written, survivors = 24, 6
	var left int32
	for _, batch := range topic.storedBatches()[0] {
		if batch.FirstOffset < written {
			left += batch.NumRecords
		}
	}
	if left != survivors {
		return fmt.Errorf("%d of %d records are left, want %d", left, written, survivors)
	}
	return nil
}

func (c compactedTopic) testReading(t *testing.T, client driver.Client) {
	member := client.Consume(t, c.addr, c.name, "compacted-"+client.Name)
	got := map[string]string{}
	testutil.Eventually(t, func() error {
		next := int64(0)
		for _, record := range member.Records() {
			if record.Offset < next {
				t.Fatalf("got offset %d after %d", record.Offset, next-1)
			}
			next, got[record.Key] = record.Offset+1, record.Value
		}
		if got["end"] == "" {
			return errors.New("the last record has not been read")
		}
		return nil
	})
	if !maps.Equal(got, c.latest) {
		t.Errorf("read %v, want %v", got, c.latest)
	}
}
