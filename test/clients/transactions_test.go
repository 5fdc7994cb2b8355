package clients

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/driver"
	"github.com/partita-log/partita/test/internal/harness"
)

// fenced matches how the libraries put PRODUCER_FENCED and INVALID_PRODUCER_EPOCH.
var fenced = regexp.MustCompile(`(?i)^error .*(fence|old epoch|producer_?epoch)`)

// testTransactions has a producer commit, abort, go on, and be fenced by another of the same library.
func testTransactions(t *testing.T, addr string, client driver.Client, all []driver.Client) {
	topic := newTopic(t, addr, 2).name
	first, hasOffsets := client.Transact(t, addr, topic, topic), client.Name != "franz-go"
	offset := func(n int) {
		if hasOffsets {
			first.Do(fmt.Sprint("offset ", n))
		}
	}
	first.Do("begin", "send first")
	offset(1)
	first.Do("commit", "begin", "send aborted")
	offset(2)
	first.Do("abort", "begin", "send second", "commit", "begin", "send fenced")
	offset(3)

	rival := client.Transact(t, addr, topic, topic)
	rival.Do("begin", "send third")
	if answer := first.Try("commit"); !fenced.MatchString(answer) {
		t.Errorf("the fenced producer's commit was answered with: %s", answer)
	}
	rival.Do("commit")

	reader := readCommitted(t, addr, topic, client, all)
	testutil.Eventually(t, func() error {
		var got [2][]string
		for _, record := range reader.Records() {
			got[record.Partition] = append(got[record.Partition], record.Value)
		}
		if want := []string{"first", "second", "third"}; !slices.Equal(got[0], want) || !slices.Equal(got[1], want) {
			return fmt.Errorf("read %q, want %q in each partition", got, want)
		}
		return nil
	})
	if hasOffsets {
		offsets, err := harness.Admin(t, addr).FetchOffsets(t.Context(), topic)
		testutil.Must(t, err)
		if got, _ := offsets.Lookup(topic, 0); got.At != 1 {
			t.Errorf("the group is at offset %d, want the committed 1", got.At)
		}
	}
}

// readCommitted starts a consumer of the same library if its driver can read that way, and otherwise kcat.
func readCommitted(t *testing.T, addr, topic string, client driver.Client, all []driver.Client) *driver.Member {
	switch client.Name {
	case "kafkajs", "confluent-kafka": // it is their default
		return client.Consume(t, addr, topic, topic+"-reader")
	case "sarama", "kafka-python-3":
		client = all[slices.IndexFunc(all, func(c driver.Client) bool { return c.Name == "librdkafka" })]
	}
	return client.Consume(t, addr, topic, topic+"-reader", "isolation.level=read_committed")
}
