package audit

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/harness"
)

func (s site) testFresh() {
	report := s.expect("--sample")
	if c := report.Cluster; len(report.Findings) > 0 || c.Software != s.software || c.Brokers != len(s.cluster.Nodes) {
		s.Errorf("got %+v with %+v", c, report.Findings)
	}
	topics, err := harness.Admin(s, s.addr).ListTopicsWithInternal(s.Context())
	testutil.Must(s, err)
	if len(topics) > 0 {
		s.Errorf("the audit created %v", topics.Names())
	}
}

// background repeats a step until the test ends.
func (s site) background(step func(context.Context)) {
	var running sync.WaitGroup
	s.Cleanup(running.Wait)
	running.Go(func() {
		for s.Context().Err() == nil {
			step(s.Context())
		}
	})
}

// join starts members of a group, and returns once they are a stable group.
func (s site) join(group string, members int, topic string, options ...kgo.Opt) (clients []*kgo.Client) {
	options = append(options, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic),
		kgo.HeartbeatInterval(200*time.Millisecond), kgo.FetchMaxWait(200*time.Millisecond))
	for range members {
		clients = append(clients, harness.Client(s, s.addr, options...))
	}
	admin := harness.Admin(s, s.addr)
	testutil.Eventually(s, func() error {
		classic, _ := admin.DescribeGroups(s.Context(), group) // one of the two fails
		modern, _ := admin.DescribeConsumerGroups(s.Context(), group)
		if c, m := classic[group], modern[group]; c.State == "Stable" && len(c.Members) == members ||
			m.State == "Stable" && len(m.Members) == members {
			return nil
		}
		return fmt.Errorf("the group is %+v or %+v", classic, modern)
	})
	return clients
}

// testHealthy has steady traffic, and a group of each protocol with a standby.
func (s site) testHealthy() {
	harness.CreateTopic(s, s.addr, "orders", 3, nil)
	producer, sent := harness.Client(s, s.addr, kgo.DefaultProduceTopic("orders")), 0
	send := func(ctx context.Context) {
		var records []*kgo.Record
		for range 100 {
			sent++
			records = append(records, kgo.KeyStringRecord(fmt.Sprint("user-", sent%5000), "order"))
		}
		producer.ProduceSync(ctx, records...)
	}
	send(s.Context())
	commits := kgo.AutoCommitInterval(100 * time.Millisecond)
	for _, member := range slices.Concat(s.join("classic", 4, "orders", commits),
		s.join("modern", 4, "orders", commits, kgo.ServerSideBalancer())) {
		s.background(func(ctx context.Context) { member.PollFetches(ctx) })
	}
	s.background(func(ctx context.Context) {
		send(ctx)
		time.Sleep(50 * time.Millisecond) // the traffic's pace
	})

	// In a shorter watch, members that get no processor for a moment would really be losing ground.
	report := s.expect("--sample --watch 6s")
	for _, c := range report.Coverage {
		// Whether so short a watch and so few bytes allow a verdict is up to the machine's pace.
		if c.Status == "skipped" && c.Rule != "plan-drift" && len(c.Unjudged) == 0 {
			s.Errorf("%s was skipped: %s", c.Rule, c.Reason)
		}
	}
	if report.Cluster.Groups != 2 || len(report.Keys) != 1 || report.Keys[0].Verdict != "one hash" ||
		report.Keys[0].Hashes[0].Hash != "murmur2" {
		s.Errorf("got %+v with keys %+v", report.Cluster, report.Keys)
	}
}
