package records

import (
	"cmp"
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/position"
)

// The timestamps that ask for the ends of a log.
const (
	latest        = -1
	earliest      = -2
	earliestLocal = -4 // of what is not only in an object store
)

// listing is a leader's answer about one partition.
type listing struct {
	position.Landmarks
	err error
}

// list asks each leader once for the offsets that a position is measured from.
func (s *scan) list(ctx context.Context, cursors []*cursor, at position.Position) map[*cursor]*listing {
	ctx, cancel := context.WithTimeout(ctx, s.attempt())
	defer cancel()
	listings, byLeader := make(map[*cursor]*listing, len(cursors)), map[int32][]*cursor{}
	for _, c := range cursors {
		if c.leader < 0 {
			listings[c] = &listing{err: kerr.LeaderNotAvailable}
		} else {
			listings[c], byLeader[c.leader] = &listing{}, append(byLeader[c.leader], c)
		}
	}
	var leaders sync.WaitGroup
	for _, own := range byLeader {
		ask := func(level Isolation, timestamp int64, keep func(*listing, kafka.Offset)) {
			s.listFrom(ctx, own, level, timestamp, func(c *cursor, offset kafka.Offset, err error) {
				listings[c].err = cmp.Or(listings[c].err, err)
				keep(listings[c], offset)
			})
		}
		// In this order, a log that grows meanwhile can only move a later answer up.
		leaders.Go(func() {
			ask(Uncommitted, earliest, func(l *listing, o kafka.Offset) { l.Start = o })
			ask(Uncommitted, latest, func(l *listing, o kafka.Offset) { l.End, l.HighWatermark = o, o })
			if s.query.Isolation != Uncommitted {
				ask(Committed, latest, func(l *listing, o kafka.Offset) { l.End = max(min(o, l.End), l.Start) })
			}
			if at.Kind == position.AtTime {
				ask(Uncommitted, max(at.Time.UnixMilli(), 0), func(l *listing, o kafka.Offset) {
					l.AtTime = l.End
					if o >= 0 {
						l.AtTime = o
					}
				})
			}
		})
	}
	leaders.Wait()
	return listings
}

// listFrom calls answer once for each of one leader's cursors.
func (s *scan) listFrom(
	ctx context.Context, cursors []*cursor, level Isolation, timestamp int64,
	answer func(*cursor, kafka.Offset, error),
) {
	request, places := kmsg.NewPtrListOffsetsRequest(), map[string]int{}
	request.IsolationLevel = level.level()
	unanswered := make(map[Log]*cursor, len(cursors))
	for _, c := range cursors {
		if _, known := places[c.Topic]; !known {
			places[c.Topic] = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: c.Topic})
		}
		wanted := kmsg.NewListOffsetsRequestTopicPartition()
		wanted.Partition, wanted.Timestamp = c.Partition, timestamp
		topic := &request.Topics[places[c.Topic]]
		topic.Partitions = append(topic.Partitions, wanted)
		unanswered[Log{Topic: c.Topic, Partition: c.Partition}] = c
	}
	reply, err := request.RequestWith(ctx, s.Client.Broker(int(cursors[0].leader)))
	if err != nil {
		reply = &kmsg.ListOffsetsResponse{}
	}
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			log := Log{Topic: topic.Topic, Partition: p.Partition}
			if c := unanswered[log]; c != nil {
				delete(unanswered, log)
				answer(c, kafka.Offset(p.Offset), kerr.ErrorForCode(p.ErrorCode))
			}
		}
	}
	for _, c := range unanswered {
		answer(c, kafka.NoOffset, cmp.Or(err, error(kerr.UnknownTopicOrPartition)))
	}
}
