package clients

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/harness"
)

// TestRegexSubscription has the coordinator match topics that exist and topics that come later.
func TestRegexSubscription(t *testing.T) {
	addr := harness.StartSubject(t, harness.BriskConsumerGroups).Addr
	producer := harness.Client(t, addr)
	create := func(topic string) {
		harness.CreateTopic(t, addr, topic, 1, nil)
		testutil.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr())
	}
	create("sales-1") // franz-go joins only once it has seen a match itself
	member := harness.Client(t, addr, kgo.ServerSideBalancer(), kgo.ConsumerGroup("by-regex"), kgo.ConsumeRegex(),
		kgo.ConsumeTopics(`^sales-\d$`),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond))
	ctx, cancel := context.WithTimeout(t.Context(), testutil.Patience)
	defer cancel()
	expect := func(topic string) {
		fetches := member.PollRecords(ctx, 1)
		testutil.Must(t, fetches.Err())
		if got := fetches.Records()[0].Topic; got != topic {
			t.Fatalf("read from %s, want %s", got, topic)
		}
	}
	expect("sales-1")
	create("sales-2-archive")
	create("sales-2")
	expect("sales-2")
}
