package node_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka/batch"
)

func TestFetchAtEveryVersion(t *testing.T) {
	b := start(t)
	events := b.create("events", 4)
	b.put(events, 0, "a", "b")
	b.put(events, 1, strings.Repeat("c", 500<<10))
	testutil.Equal(t, b.produce(events, 3, batchOf("d", "e")), "ok 0")
	req := fetchRequest(events, at(3, 1), at(1, 0), at(2, 0), at(4, 0), at(0, 1))
	for req.Version = 4; req.Version <= 18; req.Version++ {
		b.wantFetch(req, "p3 0:d 1:e", "p1 0:cccc", "p2", "p4 UNKNOWN_TOPIC_OR_PARTITION", "p0 1:b")
	}
}

func TestByteLimitsGiveWayOnlyToTheFirstBatch(t *testing.T) {
	size := int32(len(batchOf("a")))
	b := start(t, "fetch.max.bytes=1024")
	events := b.create("events", 4)
	b.put(events, 1, "a", "b", "c")
	b.put(events, 2, "d", "e")
	b.put(events, 3, strings.Repeat("f", 2000), "g")
	limited := func(total, each int32) *kmsg.FetchRequest {
		req := fetchRequest(events, at(0, 0), at(1, 0), at(2, 0))
		req.MaxBytes = total
		for i := range req.Topics[0].Partitions {
			req.Topics[0].Partitions[i].PartitionMaxBytes = each
		}
		return req
	}
	b.wantFetch(limited(-1, 1000), "p0", "p1 0:a", "p2")
	b.wantFetch(limited(1000, 0), "p0", "p1 0:a", "p2")
	b.wantFetch(limited(1000, 2*size-1), "p0", "p1 0:a", "p2 0:d")
	b.wantFetch(limited(4*size, 1000), "p0", "p1 0:a 1:b 2:c", "p2 0:d")
	b.wantFetch(fetchRequest(events, at(3, 0), at(2, 0)), "p3 0:ffff", "p2")
	b.wantFetch(fetchRequest(events, at(2, 1), at(3, 0), at(1, 2)), "p2 1:e", "p3", "p1 2:c")
}

func TestLongPoll(t *testing.T) {
	b := start(t)
	events, consumer := b.create("events", 2), b.dial()

	req := waiting(fetchRequest(events, at(0, 0), at(1, 0)))
	req.MinBytes = 2 * int32(len(batchOf("a")))
	id := consumer.send(req)
	b.put(events, 1, "a")
	b.put(events, 0, "b")
	wantList(t, fetched(consumer.receive(req, id)), "p0 0:b", "p1 0:a")

	req, begun := fetchRequest(events, at(0, 0)), time.Now()
	req.MinBytes, req.MaxWaitMillis = 1000, 30
	consumer.wantFetch(req, "p0 0:b")
	if time.Since(begun) < 30*time.Millisecond {
		t.Errorf("too few bytes were returned after only %v", time.Since(begun))
	}

	consumer.wantFetch(waiting(fetchRequest(events, at(0, 1), at(1, 2))), "p0", "p1 OFFSET_OUT_OF_RANGE")
	consumer.wantFetch(waiting(fetchRequest(events)))

	req = waiting(fetchRequest(events, at(0, 1)))
	req.Version = 12
	id = consumer.send(req)
	b.delete(events)
	wantList(t, fetched(consumer.receive(req, id)), "p0 UNKNOWN_TOPIC_OR_PARTITION")
}

// session is a client's side of a fetch session.
type session struct {
	*conn
	id, epoch int32
}

func (s *session) number(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.SessionID, req.SessionEpoch = s.id, s.epoch
	s.epoch++
	return req
}

func (s *session) want(req *kmsg.FetchRequest, want ...string) {
	s.t.Helper()
	resp := s.ask(s.number(req)).(*kmsg.FetchResponse)
	wantList(s.t, fetched(resp), want...)
	s.id = resp.SessionID
}

func TestSessionHearsOnlyNews(t *testing.T) {
	b := start(t)
	events, s := b.create("events", 4), &session{conn: b.dial()}
	b.put(events, 0, "a")
	s.want(fetchRequest(events, at(0, 0), at(1, 0), at(2, 0)), "p0 0:a", "p1", "p2")
	s.want(fetchRequest(events), "p0 0:a") // the position has not moved
	s.want(fetchRequest(events, at(0, 1)))
	s.want(fetchRequest(events, at(3, 0)), "p3")

	req := s.number(waiting(fetchRequest(events)))
	id := s.send(req)
	b.put(events, 2, "b")
	wantList(t, fetched(s.receive(req, id)), "p2 0:b")

	b.put(events, 1, "c")
	req = fetchRequest(events, at(2, 1))
	req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{TopicID: events.id, Partitions: []int32{1}}}
	s.want(req)
	b.put(events, 1, "d")
	s.want(fetchRequest(events))
	s.want(fetchRequest(events, at(1, 1)), "p1 1:d")

	testutil.Equal(t, b.deleteBefore(events, 1), "ok 1")
	s.want(fetchRequest(events, at(1, 2)), "p0") // for its new start
	s.want(fetchRequest(events))
}

func TestBusyPartitionStarvesNoOther(t *testing.T) {
	b := start(t)
	events, s := b.create("events", 3), &session{conn: b.dial()}
	for p := range int32(3) {
		b.put(events, p, "a", "b")
	}
	oneBatch := func(positions ...kmsg.FetchRequestTopicPartition) *kmsg.FetchRequest {
		req := fetchRequest(events, positions...)
		req.MaxBytes = batch.HeaderBytes
		return req
	}
	s.want(oneBatch(at(0, 0), at(1, 0), at(2, 0)), "p0 0:a", "p1", "p2")
	s.want(oneBatch(at(0, 1)), "p1 0:a")
	s.want(oneBatch(at(1, 1)), "p2 0:a")
	s.want(oneBatch(at(2, 1)), "p0 1:b")
}

func TestClientWithoutASlotIsServedInFull(t *testing.T) {
	b := start(t, "max.incremental.fetch.session.cache.slots=1")
	events := b.create("events", 1)
	first := &session{conn: b.conn}
	second := &session{conn: b.conn}
	first.want(fetchRequest(events, at(0, 0)), "p0")
	second.want(fetchRequest(events, at(0, 0)), "p0")
	testutil.Equal(t, second.id, 0)

	b.restart()
	first.conn = b.conn
	first.want(fetchRequest(events), "FETCH_SESSION_ID_NOT_FOUND")
}

func TestSessionAcrossARecreatedTopic(t *testing.T) {
	b := start(t)
	old := b.create("events", 1)
	byID := &session{conn: b.dial()}
	byName := &session{conn: b.dial()}
	named := func(positions ...kmsg.FetchRequestTopicPartition) *kmsg.FetchRequest {
		req := fetchRequest(old, positions...)
		req.Version = 12
		return req
	}
	byID.want(fetchRequest(old, at(0, 0)), "p0")
	byName.want(named(at(0, 0)), "p0")
	b.delete(old)
	b.put(b.create("events", 1), 0, "new")

	byID.want(waiting(fetchRequest(old)), "p0 UNKNOWN_TOPIC_OR_PARTITION")
	byID.want(waiting(fetchRequest(old)), "p0 UNKNOWN_TOPIC_ID")
	byName.want(waiting(named()), "p0 UNKNOWN_TOPIC_OR_PARTITION")
	byName.want(waiting(named()), "p0 0:new")
}
