//go:build linux

package faults

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
	"github.com/partita-log/partita/test/internal/shares"
)

const (
	shareGroup = "sharers"
	// deliveryLimit leaves a good record room for the deliveries that faults swallow.
	deliveryLimit = 10
	// visit is how long the consumers that come and go stay.
	visit = 3 * time.Second
)

var hastyShares = harness.Settings{
	"group.share.heartbeat.interval.ms":   "200",
	"group.share.session.timeout.ms":      "3000",
	"group.share.record.lock.duration.ms": "2000",
	"group.share.assignment.interval.ms":  "0",
}

// isPoison is rarer in the long runs with a bucket, since most of a recovery is the wait for a poison's deliveries.
func (id recordID) isPoison() bool {
	if *tieredFlag {
		return id.sequence%997 == 5
	}
	return id.sequence%97 == 5
}

// sharers is a share group on the load's topics.
type sharers struct {
	load *load
	stop func()

	mu     sync.Mutex
	events []shares.Event
}

func (r *run) startSharers() {
	r.await("the share group has its settings", func() error {
		client := r.load.connect()
		defer client.Close()
		return broker.ConfigureGroup(r.ctx, client, shareGroup, map[string]string{
			"share.auto.offset.reset": "earliest", "share.delivery.count.limit": fmt.Sprint(deliveryLimit),
		})
	})
	r.sharers = &sharers{load: r.load}
	r.sharers.stop = background(r.t, r.sharers.consume, r.sharers.consume, r.sharers.comeAndGo)
}

func (s *sharers) comeAndGo(ctx context.Context) {
	for ctx.Err() == nil {
		stay, leave := context.WithTimeout(ctx, visit)
		s.consume(stay)
		leave()
	}
}

// consume acknowledges all that it has polled before it polls again, so each outcome belongs to the last poll.
func (s *sharers) consume(ctx context.Context) {
	confirmed := map[partition]bool{} // guarded by s.mu
	client := s.load.connect(kgo.ShareGroup(shareGroup), kgo.ConsumeTopics(s.load.topics()...),
		kgo.MaxConcurrentFetches(0),           // so that what a poll returns was acquired after it began
		kgo.FetchMaxWait(20*time.Millisecond), // since that asks one node at a time
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			s.mu.Lock()
			defer s.mu.Unlock()
			for _, result := range results {
				p := partition{result.Topic, result.Partition}
				sound, heard := confirmed[p]
				confirmed[p] = result.Err == nil && (sound || !heard)
			}
		}))
	defer client.Close()
	for ctx.Err() == nil {
		began := time.Now()
		outcomes := s.acknowledge(client.PollFetches(ctx).Records(), began)
		if client.FlushAcks(ctx) != nil {
			return
		}
		s.mu.Lock()
		for _, outcome := range outcomes {
			if confirmed[partition{outcome.Topic, outcome.Partition}] {
				outcome.Millis = time.Now().UnixMilli()
				s.events = append(s.events, outcome)
			}
		}
		clear(confirmed)
		s.mu.Unlock()
	}
}

// acknowledge notes the deliveries, and returns what is to be noted if the broker confirms it.
func (s *sharers) acknowledge(records []*kgo.Record, polled time.Time) (outcomes []shares.Event) {
	for _, r := range records {
		place := shares.Place{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
		id, err := identify(r.Value)
		if err != nil {
			s.load.fail(fmt.Errorf("the share group at %v: %w", place, err))
		}
		event := shares.Event{
			Place: place, Verb: shares.Got, DeliveryCount: int(r.DeliveryCount()), Millis: polled.UnixMilli(),
		}
		s.mu.Lock()
		s.events = append(s.events, event)
		s.mu.Unlock()
		if id.isPoison() {
			r.Ack(kgo.AckRelease)
			continue
		}
		r.Ack(kgo.AckAccept)
		event.Verb = shares.Accepted
		outcomes = append(outcomes, event)
	}
	return outcomes
}

// sharersCatchUp returns a check that passes once the share group has finished all that is acknowledged now.
func (r *run) sharersCatchUp() func() error {
	var ends []shares.Place
	for p, end := range r.load.promised() {
		ends = append(ends, shares.Place{Topic: p.topic, Partition: p.number, Offset: end})
	}
	return func() error { return shares.Finished(r.ctx, r.admin, shareGroup, ends) }
}

// checkSharers judges the share group by the logs, once it has stopped.
func (r *run) checkSharers(logs map[partition][]recordID) {
	h := shares.History{Stored: map[shares.Place]bool{}, DeliveryLimit: deliveryLimit, Events: r.sharers.events}
	for p, ids := range logs {
		for offset, id := range ids {
			h.Stored[shares.Place{Topic: p.topic, Partition: p.number, Offset: int64(offset)}] = id.isPoison()
		}
	}
	testutil.Must(r.t, h.Check())
	r.t.Logf("checked %d notes of the share group", len(h.Events))
}
