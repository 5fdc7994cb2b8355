package clients

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/driver"
	"github.com/partita-log/partita/test/internal/harness"
)

// testRetention has a group's committed offset deleted from under it, and expects it to go on from the new start.
func testRetention(t *testing.T, addr string, client driver.Client) {
	topic := newTopicWith(t, addr, 1, harness.Settings{"segment.bytes": "1048576", "retention.bytes": "1048576"})
	group := topic.newGroup(client, brisk...)
	member := group.start()
	group.produceAndCatchUp()
	member.Stop()

	producer := harness.Client(t, addr, kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.DefaultProduceTopic(topic.name))
	// No two of these fit in a segment, and the last two are what the limit keeps.
	const large = 5
	for range large {
		testutil.Must(t,
			producer.ProduceSync(t.Context(), kgo.KeySliceRecord([]byte("large"), make([]byte, 600<<10))).FirstErr())
	}
	start := int64(topic.count()) + large - 2
	testutil.Eventually(t, func() error {
		starts, err := group.admin.ListStartOffsets(t.Context(), topic.name)
		if err == nil && starts[topic.name][0].Offset != start {
			return errors.New("retention has not left exactly two segments")
		}
		return err
	})

	member = group.start()
	testutil.Eventually(t, func() error {
		if len(member.Records()) < 2 {
			return errors.New("the member has not read what is left")
		}
		return nil
	})
	if got := member.Records(); len(got) != 2 || got[0].Offset != start {
		t.Errorf("read %d records from offset %d, want 2 from %d", len(got), got[0].Offset, start)
	}
}
