//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	groupSession   = 3 * time.Second
	groupHeartbeat = 200 * time.Millisecond
	markerInterval = 100 * time.Millisecond
)

// stirGroup makes a second member join or leave, so that the group rebalances and resumes from its commits.
func (l *load) stirGroup() {
	select {
	case l.stirred <- struct{}{}:
	default: // the last one is still leaving
	}
}

func (l *load) comeAndGo(ctx context.Context) {
	stirred := func() bool {
		select {
		case <-l.stirred:
		case <-ctx.Done():
		}
		return ctx.Err() == nil
	}
	for stirred() {
		visit, leave := context.WithCancel(ctx)
		go func() {
			stirred()
			leave()
		}()
		l.consume(visit)
	}
}

// consume is one member of the group. It commits only what it has put in the history.
func (l *load) consume(ctx context.Context) {
	tenures := map[partition]int{} // guarded by l.mu
	client := l.connect(kgo.ConsumerGroup("readers"), kgo.ConsumeTopics(l.topics()...),
		kgo.FetchMaxWait(250*time.Millisecond),
		kgo.SessionTimeout(groupSession), kgo.RebalanceTimeout(groupSession), kgo.HeartbeatInterval(groupHeartbeat),
		kgo.AutoCommitInterval(250*time.Millisecond), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.tenures++
			for topic, numbers := range assigned {
				for _, number := range numbers {
					tenures[partition{topic, number}] = l.tenures
				}
			}
		}))
	defer client.CloseAllowingRebalance()
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		fetches.EachError(l.noteFetchError)
		fetches.EachRecord(func(r *kgo.Record) { l.deliver(r, tenures) })
		client.AllowRebalance()
	}
}

// noteFetchError minds only lost data. Other errors are to be expected, and the client recovers from them.
func (l *load) noteFetchError(_ string, _ int32, err error) {
	if _, lost := errors.AsType[*kgo.ErrDataLoss](err); lost {
		l.fail(err)
	}
}

func (l *load) deliver(r *kgo.Record, tenures map[partition]int) {
	p := partition{r.Topic, r.Partition}
	id, err := identify(r.Value)
	if err != nil {
		l.fail(fmt.Errorf("the group at offset %d of %v: %w", r.Offset, p, err))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.delivered = append(l.history.delivered, delivery{sighting{id, p, r.Offset}, tenures[p]})
	l.reached[p] = max(l.reached[p], r.Offset+1)
}

func markerGroup(marker int64) string { return fmt.Sprint("marker-", marker) }

// commitMarkers commits one offset each for ever new groups. The loss of a commit of
// the readers would not show, because their next commit covers it up.
func (l *load) commitMarkers(ctx context.Context) {
	admin := kadm.NewClient(l.connect())
	defer admin.Close()
	for marker := int64(1); sleep(ctx, markerInterval); marker++ {
		var offsets kadm.Offsets
		offsets.AddOffset(steadyTopic, 0, marker, -1)
		if admin.CommitAllOffsets(ctx, markerGroup(marker), offsets) == nil {
			l.mu.Lock()
			l.markers = append(l.markers, marker)
			l.mu.Unlock()
		}
	}
}

// checkMarkers may be called once the writers have stopped.
func (l *load) checkMarkers(ctx context.Context, admin *kadm.Client) error {
	if len(l.markers) == 0 {
		return errors.New("no commit was acknowledged")
	}
	for markers := range slices.Chunk(l.markers, 500) {
		var groups []string
		for _, marker := range markers {
			groups = append(groups, markerGroup(marker))
		}
		fetched := admin.FetchManyOffsets(ctx, groups...)
		for _, marker := range markers {
			group := fetched[markerGroup(marker)]
			if stored, _ := group.Fetched.Lookup(steadyTopic, 0); group.Err != nil || stored.At != marker {
				return errors.Join(fmt.Errorf("the acknowledged commit of group %s reads as offset %d",
					markerGroup(marker), stored.At), group.Err)
			}
		}
	}
	return nil
}
