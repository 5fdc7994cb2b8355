package partitatest_test

import (
	"cmp"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/partitatest"
)

// The producer would keep its metadata for an hour, so only a nudge can make it switch.
func TestAProducerSwitchesToAGrownTopicWithoutALostOrRepeatedRecord(t *testing.T) {
	t.Parallel()
	u := newUser(t, partitatest.Start(t, partitatest.Nodes(3), partitatest.Topic("t", 4)), 0)
	producer := u.connect(kgo.DefaultProduceTopic("t"), kgo.MetadataMaxAge(time.Hour), kgo.DisableIdempotentWrite(),
		kgo.ProducerLinger(0))
	var sent int64
	send := func() (highest int32) {
		var records []*kgo.Record
		for key := range 50 {
			records = append(records, kgo.KeyStringRecord(strconv.Itoa(key), "v"))
		}
		u.must(producer.ProduceSync(u.ctx, records...).FirstErr())
		for _, r := range records {
			highest = max(highest, r.Partition)
		}
		sent += int64(len(records))
		return highest
	}
	send()
	replies, err := u.admin.UpdatePartitions(u.ctx, 8, "t")
	u.must(cmp.Or(err, replies.Error()))
	testutil.Eventually(u.t, func() error {
		return equal("the highest partition written", []int32{send()}, []int32{7})
	})

	testutil.Eventually(u.t, func() error {
		ends, err := u.admin.ListEndOffsets(u.ctx, "t")
		var stored int64
		for _, end := range ends["t"] {
			stored += end.Offset
		}
		if err == nil && len(ends["t"]) == 8 && stored != sent {
			t.Fatalf("the topic has %d records of the %d that were acknowledged", stored, sent)
		}
		return cmp.Or(err, equal(fmt.Sprint("partitions in ", ends), []int{len(ends["t"])}, []int{8}))
	})
}
