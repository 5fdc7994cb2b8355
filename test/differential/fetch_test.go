package differential

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/test/internal/raw"
)

var fetchScenarios = []scenario{
	{name: "fetch", apis: about(kmsg.Fetch), run: fetchScenario},
	{name: "fetch limits", apis: about(kmsg.Fetch), run: fetchLimits},
	{name: "long poll", apis: about(kmsg.Fetch), run: longPoll},
	{name: "fetch sessions", apis: about(kmsg.Fetch), run: fetchSessions},
}

// forever is a wait that outlasts the test's patience: a reply shows that something ended it.
const forever = math.MaxInt32

// position is where and how to fetch from one partition.
type position struct {
	topic topic
	kmsg.FetchRequestTopicPartition
}

func from(t topic, partition int32, offset int64) position {
	p := position{t, kmsg.NewFetchRequestTopicPartition()}
	p.Partition = partition
	p.FetchOffset = offset
	p.PartitionMaxBytes = 1 << 20
	return p
}

func (p position) upTo(bytes int) position {
	p.PartitionMaxBytes = int32(bytes)
	return p
}

func (p position) inEpoch(current int32) position {
	p.CurrentLeaderEpoch = current
	return p
}

func (p position) lastFetched(epoch int32) position {
	p.LastFetchedEpoch = epoch
	return p
}

// fetch asks without waiting and without a session.
func fetch(positions ...position) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.SessionEpoch = -1, -1
	for _, p := range positions {
		if len(req.Topics) == 0 || req.Topics[len(req.Topics)-1].Topic != p.topic.name {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: p.topic.name, TopicID: p.topic.id})
		}
		last := &req.Topics[len(req.Topics)-1]
		last.Partitions = append(last.Partitions, p.FetchRequestTopicPartition)
	}
	return req
}

func atMost(bytes int, req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.MaxBytes = int32(bytes)
	return req
}

func waiting(minBytes int, millis int32, req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.MinBytes, req.MaxWaitMillis = int32(minBytes), millis
	return req
}

// fill appends batches of three records to a partition and returns the size of one.
func (s *session) fill(t topic, partition int32, batches int) int {
	for range batches {
		s.quietly(produce(t, partition, records(3).bytes()))
	}
	return len(records(3).bytes())
}

func fetchScenario(s *session) {
	t := s.topic("t", 3)
	s.fill(t, 0, 3)
	s.quietly(produce(t, 2, records(3).compressed(raw.Zstd).bytes()))
	for _, offset := range []int64{0, 3, 4, 8, 9, 10, -1, math.MaxInt64} {
		s.do(fmt.Sprint("offset ", offset), fetch(from(t, 0, offset)))
	}
	s.do("never written", fetch(from(t, 1, 0)))
	s.do("past the end of one never written", fetch(from(t, 1, 1)))
	s.do("zstd", fetch(from(t, 2, 0)))
	s.do("unknown partitions", fetch(from(t, 0, 6), from(t, 3, 0), from(t, -1, 0)))
	s.do("unknown topic", fetch(from(t, 0, 6), from(s.missing(), 0, 0)))
	s.do("nothing", fetch())

	committed := fetch(from(t, 0, 6), from(t, 1, 0), from(t, 3, 0))
	committed.IsolationLevel = 1
	s.do("read committed", committed)
	racked := fetch(from(t, 0, 6))
	racked.Rack = "elsewhere"
	s.do("from a rack", racked)

	s.do("current epoch", fetch(from(t, 0, 6).inEpoch(0)))
	s.do("future epoch", fetch(from(t, 0, 6).inEpoch(1)))
	s.do("negative epoch", fetch(from(t, 0, 6).inEpoch(-2)))
	s.do("last fetched epoch agrees", fetch(from(t, 0, 6).lastFetched(0)))
	s.do("last fetched epoch ends sooner", fetch(from(t, 0, 20).lastFetched(0)))
	s.do("last fetched epoch is unknown", fetch(from(t, 0, 6).lastFetched(4)))
}

func fetchLimits(s *session) {
	t, u := s.topic("t", 3), s.topic("u", 1)
	size := s.fill(t, 1, 3)
	s.fill(t, 2, 3)
	s.fill(u, 0, 1)
	s.do("partition limit of two batches", fetch(from(t, 1, 0).upTo(2*size)))
	s.do("partition limit inside a batch", fetch(from(t, 1, 0).upTo(2*size-1)))
	s.do("first batch past the partition limit",
		fetch(from(t, 0, 0).upTo(1), from(t, 1, 0).upTo(1), from(t, 2, 0).upTo(1)))
	s.do("partition limit of zero", fetch(from(t, 1, 0).upTo(0), from(t, 2, 0).upTo(0)))
	s.do("first batch past the request limit", atMost(1, fetch(from(t, 0, 0), from(t, 1, 0), from(t, 2, 0))))
	s.do("request limit of zero", atMost(0, fetch(from(t, 1, 0), from(t, 2, 0))))
	s.do("request limit across partitions", atMost(4*size, fetch(from(t, 1, 0), from(t, 2, 0), from(u, 0, 0))))
	s.do("room left by a cut-off batch", atMost(2*size, fetch(from(t, 1, 0).upTo(size+1), from(u, 0, 0))))
	s.do("request order", atMost(2*size, fetch(from(u, 0, 0), from(t, 2, 0), from(t, 1, 0))))
	s.do("a topic in two places", fetch(from(t, 2, 6), from(u, 0, 0), from(t, 1, 6)))
	s.do("a partition twice", fetch(from(t, 1, 0), from(t, 1, 6)))
}

func longPoll(s *session) {
	t := s.topic("t", 2)
	size := s.fill(t, 0, 1)
	s.do("enough at once", waiting(size, forever, fetch(from(t, 0, 0))))
	s.do("times out empty", waiting(1, 20, fetch(from(t, 0, 3))))
	s.do("times out with too little", waiting(size+1, 20, fetch(from(t, 0, 0))))
	s.do("no minimum", waiting(0, forever, fetch(from(t, 0, 3))))
	s.do("an error ends the wait", waiting(1, forever, fetch(from(t, 1, 0), from(t, 0, 99))))
	s.do("nothing to wait for", waiting(1, forever, fetch()))

	consumer := s.dial()
	call := consumer.send(waiting(1, forever, fetch(from(t, 0, 3), from(t, 1, 0))))
	s.fill(t, 1, 1)
	consumer.receive("woken by a first write", call)

	call = consumer.send(waiting(2*size, forever, fetch(from(t, 0, 3), from(t, 1, 3))))
	s.fill(t, 0, 1)
	s.fill(t, 1, 1)
	consumer.receive("woken once there is enough", call)
}

func fetchSessions(s *session) {
	if !s.since(kmsg.Fetch, 7) {
		return
	}
	t := s.topic("t", 3)
	var id int32
	next := func(label string, epoch int32, req *kmsg.FetchRequest) *kmsg.FetchResponse {
		req.SessionID, req.SessionEpoch = id, epoch
		return s.do(label, req).(*kmsg.FetchResponse)
	}
	size := s.fill(t, 0, 1)
	id = next("open", 0, fetch(from(t, 0, 0), from(t, 1, 0))).SessionID
	next("unmoved position", 1, fetch())
	next("caught up", 2, fetch(from(t, 0, 3)))
	next("idle", 3, waiting(1, 20, fetch()))
	next("repeated epoch", 3, fetch())
	next("skipped epoch", 9, fetch())
	next("add a partition", 4, fetch(from(t, 2, 0)))

	s.fill(t, 1, 2)
	s.fill(t, 2, 1)
	next("room for one batch", 5, atMost(size, fetch()))
	next("the other partition's turn", 6, atMost(size, fetch(from(t, 1, 3))))

	forget := fetch(from(t, 2, 3))
	forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: t.name, TopicID: t.id, Partitions: []int32{1}}}
	next("forget a partition", 7, forget)
	s.quietly(deleteRecords(t, 0, 2))
	next("log start moved", 8, fetch())
	next("out of range", 9, fetch(from(t, 0, 1)))
	next("still out of range", 10, fetch())
	next("back in range", 11, fetch(from(t, 0, 3)))

	woken := waiting(1, forever, fetch())
	woken.SessionID, woken.SessionEpoch = id, 12
	consumer := s.dial()
	call := consumer.send(woken)
	s.fill(t, 2, 1)
	consumer.receive("woken, on another connection", call)

	next("close", -1, fetch(from(t, 0, 3)))
	next("closed", 13, fetch())
	id = next("open with a stale id", 0, fetch(from(t, 0, 3))).SessionID
	s.do("delete the topic", deleteTopics(t.name))
	next("topic deleted", 1, fetch())
	id = -1
	next("full fetch with id -1", -1, fetch(from(t, 0, 0)))
}
