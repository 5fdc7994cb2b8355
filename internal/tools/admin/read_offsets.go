package admin

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	earliest, latest                  = -2, -1
	earliestLocal, earliestLocalSince = -4, 8 // and the version of ListOffsets that has it
	readUncommitted, readCommitted    = 0, 1
	// markerLag is the highest lag that transaction markers alone might explain.
	markerLag = 64
	// maxListed is how many partitions one broker is asked about at once. A node with 512 MiB admits that many.
	maxListed = 40_000
)

type listed struct{ Offset, Timestamp int64 }

// list asks each partition for the timestamp that pick returns, if any.
func (q *inquiry) list(
	ctx context.Context, isolation int8, pick func(*Partition) (int64, bool),
) map[*Partition]listed {
	requests, asked := listRequests(q.topics, pick), 0
	for _, request := range requests {
		for _, t := range request.Topics {
			asked += len(t.Partitions)
		}
	}
	answers := make(map[*Partition]listed, asked)
	for _, request := range requests {
		request.IsolationLevel = isolation
		ask(ctx, q, request, func(_ int32, reply *kmsg.ListOffsetsResponse) {
			for _, t := range reply.Topics {
				what := "topic " + t.Topic
				for _, answer := range t.Partitions {
					if p := q.snapshot.Partition(t.Topic, answer.Partition); p != nil && q.ok(answer.ErrorCode, what) {
						answers[p] = listed{answer.Offset, answer.Timestamp}
					}
				}
			}
		})
	}
	return answers
}

// listRequests returns as few requests as name at most maxListed partitions of any leader each.
func listRequests(topics []*Topic, pick func(*Partition) (int64, bool)) (requests []*kmsg.ListOffsetsRequest) {
	led := map[int32]int{}
	for _, t := range topics {
		for _, p := range t.Partitions {
			timestamp, wanted := pick(p)
			if !wanted {
				continue
			}
			turn := led[p.Leader] / maxListed
			led[p.Leader]++
			if turn == len(requests) {
				requests = append(requests, kmsg.NewPtrListOffsetsRequest())
			}
			request := requests[turn]
			if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != t.Name {
				request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: t.Name})
			}
			asked := &request.Topics[len(request.Topics)-1]
			partition := kmsg.NewListOffsetsRequestTopicPartition()
			partition.Partition, partition.Timestamp = p.Number, timestamp
			asked.Partitions = append(asked.Partitions, partition)
		}
	}
	return requests
}

// offsets reads starts, stable offsets and ends in that order, so that none is past the next.
func (c *collector) offsets(ctx context.Context) {
	leaderless := 0
	c.inquire(kmsg.ListOffsets, func(q *inquiry) {
		starts := q.list(ctx, readUncommitted, func(p *Partition) (int64, bool) {
			if p.Leader < 0 {
				leaderless++
			}
			return earliest, p.Leader >= 0
		})
		q.resume()
		answering := func(p *Partition) (int64, bool) { _, ok := starts[p]; return latest, ok }
		stables := q.list(ctx, readCommitted, answering)
		for p, end := range q.list(ctx, readUncommitted, answering) {
			if stable, ok := stables[p]; ok {
				p.Log = &Log{
					Start: kafka.Offset(starts[p].Offset), Stable: kafka.Offset(stable.Offset),
					End: kafka.Offset(end.Offset),
				}
			}
		}
	}, Offsets)
	if leaderless > 0 {
		c.addGap(Offsets, Gap{
			Reason: "there is no leader to ask about " + words.Count(leaderless, "partition"), Partial: true,
			Err: kerr.LeaderNotAvailable,
		})
	}
}

// localStarts does not go by the topics' settings: records stay in the bucket when tiering is switched off.
func (c *collector) localStarts(ctx context.Context) {
	if c.served[kmsg.ListOffsets] < earliestLocalSince {
		return
	}
	c.inquire(kmsg.ListOffsets, func(q *inquiry) {
		for p, local := range q.list(ctx, readUncommitted, func(p *Partition) (int64, bool) {
			return earliestLocal, p.Log != nil && p.Log.End > p.Log.Start
		}) {
			p.Log.Local = kafka.Offset(local.Offset)
		}
	}, Offsets)
}

// resume lets the inquiry go on after a stall, for a caller that leaves the silent broker out from here on.
func (q *inquiry) resume() { q.stalled = false }

// ages returns those that a topic's logs need, the oldest first.
func (c *collector) ages(t *Topic) []time.Duration {
	ages := []time.Duration{Behind, time.Hour, Day, Week}
	if expiring := t.Settings.Expiring(); expiring > 0 {
		ages = append(ages, expiring)
	}
	if slices.Contains(c.Planned, t.Name) {
		for age := 2 * time.Hour; age < Day; age += time.Hour {
			ages = append(ages, age)
		}
	}
	slices.Sort(ages)
	slices.Reverse(ages)
	return slices.Compact(ages)
}

// history finds each log's offsets by age. A request may name a partition only once, so
// it takes rounds. But an answer has its record's timestamp, and settles every age up to that.
func (c *collector) history(ctx context.Context, agesOf func(*Topic) []time.Duration) {
	cutoff := func(age time.Duration) int64 { return max(c.snapshot.Taken.Add(-age).UnixMilli(), 0) }
	open := map[*Partition][]time.Duration{}
	settle := func(p *Partition, offset kafka.Offset, timestamp int64) {
		ages := open[p]
		for ; len(ages) > 0 && (offset == p.Log.End || cutoff(ages[0]) <= timestamp); ages = ages[1:] {
			p.Log.At[ages[0]] = offset
		}
		open[p] = ages
		if len(ages) == 0 {
			delete(open, p)
		}
	}
	for _, t := range c.topics {
		ages := agesOf(t)
		for _, p := range t.Partitions {
			if p.Log == nil {
				continue
			}
			p.Log.At, open[p] = map[time.Duration]kafka.Offset{}, ages
			if p.Log.Start >= p.Log.End {
				settle(p, p.Log.End, 0)
			}
		}
	}
	c.inquire(kmsg.ListOffsets, func(q *inquiry) {
		for first := true; len(open) > 0; first = false {
			asked := map[*Partition]int64{}
			for p, ages := range open {
				asked[p] = cutoff(ages[0])
				if first {
					asked[p] = 0
				}
			}
			answers := q.list(ctx, readUncommitted, func(p *Partition) (int64, bool) {
				timestamp, ok := asked[p]
				return timestamp, ok
			})
			q.resume()
			for p := range asked {
				answer, ok := answers[p]
				switch offset := kafka.Offset(answer.Offset); {
				case !ok:
					p.Log.At = nil
					delete(open, p)
				case offset < 0 || offset >= p.Log.End:
					settle(p, p.Log.End, 0)
				default:
					if first {
						p.Log.First = time.UnixMilli(answer.Timestamp)
					}
					settle(p, offset, max(answer.Timestamp, asked[p]))
				}
			}
		}
	}, Offsets)
}

// headStarts sets each topic's HeadStart.
func (c *collector) headStarts(ctx context.Context) {
	since := map[*Partition]int64{}
	for _, t := range c.topics {
		for _, last := range slices.Backward(t.Partitions) {
			if last.Log == nil || last.Log.First.IsZero() {
				continue
			}
			if first := t.Partitions[0]; first.Log != nil && first.Log.End > last.Log.End {
				since[first] = last.Log.First.UnixMilli()
			}
			break
		}
	}
	if len(since) == 0 {
		return
	}
	c.inquire(kmsg.ListOffsets, func(q *inquiry) {
		q.answered = true // the other offsets stand
		answers := q.list(ctx, readUncommitted, func(p *Partition) (int64, bool) {
			timestamp, ok := since[p]
			return timestamp, ok
		})
		for _, t := range c.topics {
			if answer, ok := answers[t.Partitions[0]]; ok {
				t.HeadStart = new(t.Partitions[0].Log.End)
				if answer.Offset >= 0 {
					*t.HeadStart = min(*t.HeadStart, kafka.Offset(answer.Offset))
				}
			}
		}
	}, Offsets)
}

// producers asks only where it matters: about open transactions, and about lags so small that they may be only markers.
func (c *collector) producers(ctx context.Context) {
	trailed := map[*Partition]bool{}
	for _, g := range c.snapshot.Groups {
		for topic, commits := range g.Commits {
			for number, commit := range commits {
				if p := c.snapshot.Partition(topic, number); p != nil && p.Log != nil && p.Log.End-commit > 1 &&
					p.Log.End-commit <= markerLag {
					trailed[p] = true
				}
			}
		}
	}
	request := kmsg.NewPtrDescribeProducersRequest()
	var needed []Source
	for _, t := range c.topics {
		asked := kmsg.DescribeProducersRequestTopic{Topic: t.Name}
		for _, p := range t.Partitions {
			if p.Log != nil && p.Log.Stable < p.Log.End {
				needed = []Source{Producers}
			} else if !trailed[p] {
				continue
			}
			asked.Partitions = append(asked.Partitions, p.Number)
		}
		if len(asked.Partitions) > 0 {
			request.Topics = append(request.Topics, asked)
		}
	}
	if len(request.Topics) == 0 {
		return
	}
	c.inquire(kmsg.DescribeProducers, func(q *inquiry) {
		ask(ctx, q, request, func(_ int32, reply *kmsg.DescribeProducersResponse) {
			for _, t := range reply.Topics {
				for _, answer := range t.Partitions {
					if p := c.snapshot.Partition(t.Topic, answer.Partition); p != nil &&
						q.ok(answer.ErrorCode, "topic "+t.Topic) {
						p.Producers = transactional(answer.ActiveProducers)
					}
				}
			}
		})
	}, needed...)
}

func transactional(active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer) (producers []Producer) {
	for _, p := range active {
		if p.CoordinatorEpoch >= 0 || p.CurrentTxnStartOffset >= 0 {
			producers = append(producers, Producer{
				ID: kafka.ProducerID(p.ProducerID), LastWrite: time.UnixMilli(p.LastTimestamp),
				OpenSince: kafka.Offset(p.CurrentTxnStartOffset),
			})
		}
	}
	return producers
}
