package apps

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/harness"
)

var readCommitted = kgo.FetchIsolationLevel(kgo.ReadCommitted())

// connectTo returns a client that knows every node, and looks for a new leader without delay.
func connectTo(t *testing.T, addrs []string, opts ...kgo.Opt) *kgo.Client {
	return harness.Client(t, addrs[0],
		append(opts, kgo.SeedBrokers(addrs...), kgo.MetadataMinAge(100*time.Millisecond))...)
}

// reader collects the records of a topic until the test ends.
type reader struct {
	topic string
	admin *kadm.Client

	mu      sync.Mutex
	records []*kgo.Record
	next    map[int32]int64 // by partition, counting transaction markers
	err     error           // of the last fetch that failed; the client goes on
}

func read(t *testing.T, addrs []string, topic string, opts ...kgo.Opt) *reader {
	client := connectTo(t, addrs,
		append(opts, kgo.ConsumeTopics(topic), kgo.KeepControlRecords(), kgo.FetchMaxWait(500*time.Millisecond))...)
	r := &reader{topic: topic, admin: kadm.NewClient(client), next: map[int32]int64{}}
	var polling sync.WaitGroup
	polling.Go(func() {
		for t.Context().Err() == nil {
			r.add(client.PollFetches(t.Context()))
		}
	})
	t.Cleanup(polling.Wait)
	return r
}

func (r *reader) add(fetches kgo.Fetches) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := fetches.Err(); err != nil {
		r.err = err
	}
	for record := range fetches.RecordsAll() {
		r.next[record.Partition] = record.Offset + 1
		if !record.Attrs.IsControl() {
			r.records = append(r.records, record)
		}
	}
}

// soFar returns the records read until now, those of each partition in order.
func (r *reader) soFar() []*kgo.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.records)
}

// toEnd is soFar, once the reader has reached the end of every partition. None may be empty.
func (r *reader) toEnd(t *testing.T) []*kgo.Record {
	t.Helper()
	testutil.Eventually(t, func() error {
		ends, err := r.admin.ListEndOffsets(t.Context(), r.topic)
		if err := errors.Join(err, ends.Error()); err != nil {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		for p, end := range ends[r.topic] {
			if r.next[p] != end.Offset {
				return errors.Join(fmt.Errorf("%s-%d is read up to %d and ends at %d",
					r.topic, p, r.next[p], end.Offset), r.err)
			}
		}
		return nil
	})
	return r.soFar()
}
