package fetch

import (
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
)

// These tests are of the bookkeeping, so no topic exists. Package node tests what a fetch returns.
func newSessions(slots int) *Sessions { return NewSessions(&replica.Manager{}, slots) }

func request(id SessionID, epoch SessionEpoch, topics ...string) *Request {
	req := &Request{Session: id, SessionEpoch: epoch}
	for _, topic := range topics {
		req.Positions = append(req.Positions, Position{
			Key: Key{Topic: topic}, Epoch: kafka.NoEpoch, LastEpoch: kafka.NoEpoch,
		})
	}
	return req
}

func start(t *testing.T, c *Sessions, topics ...string) SessionID {
	t.Helper()
	id := c.Fetch(t.Context(), request(0, NewSession, topics...)).Session
	if id == 0 {
		t.Fatal("no session was kept")
	}
	return id
}

func want(t *testing.T, c *Sessions, req *Request, id SessionID, err error) {
	t.Helper()
	if got := c.Fetch(t.Context(), req); got.Session != id || !errors.Is(got.Err, err) {
		t.Fatalf("got session %d and %v, want %d and %v", got.Session, got.Err, id, err)
	}
}

// wantKept is for partitions that are each alone in their topic.
func wantKept(t *testing.T, c *Sessions, sessions, partitions int) {
	t.Helper()
	wantCharged(t, c, sessions, keptBytes(partitions, partitions))
}

func wantCharged(t *testing.T, c *Sessions, sessions, size int) {
	t.Helper()
	kept := 0
	for i := range c.shards {
		kept += len(c.shards[i].kept)
	}
	counted, charged := int(c.sessions.used.Load()), int(c.bytes.used.Load())
	if kept != sessions || counted != sessions || charged != size {
		t.Fatalf("%d sessions, counted as %d, with %d bytes are kept, want %d with %d",
			kept, counted, charged, sessions, size)
	}
}

func TestRequestsOfASessionAreNumbered(t *testing.T) {
	c := newSessions(1)
	id := start(t, c, "a")
	want(t, c, request(id, 2), 0, kerr.InvalidFetchSessionEpoch)
	want(t, c, request(id, 1), id, nil)
	want(t, c, request(id, 1), 0, kerr.InvalidFetchSessionEpoch)
	want(t, c, request(-id, 2), 0, kerr.FetchSessionIDNotFound)
	want(t, c, &Request{Session: id, SessionEpoch: 2, ByID: true}, 0, kerr.FetchSessionTopicIDError)
	c.shardOf(id).kept[id].epoch = math.MaxInt32
	want(t, c, request(id, math.MaxInt32), id, nil)
	want(t, c, request(id, 1), id, nil)
	want(t, c, request(id, NoSession, "a"), 0, nil)
	want(t, c, request(id, 2), 0, kerr.FetchSessionIDNotFound)
	want(t, c, request(-1, NoSession, "a"), 0, nil)
	wantKept(t, c, 0, 0)
}

func TestSessionIsChargedForItsPartitions(t *testing.T) {
	c := newSessions(2)
	want(t, c, request(0, NewSession), 0, nil)
	id := start(t, c, "a", "a", "b")
	wantKept(t, c, 1, 2)
	want(t, c, request(id, 1, "b", "c"), id, nil)
	wantKept(t, c, 1, 3)
	want(t, c,
		&Request{
			Session: id, SessionEpoch: 2, Forgotten: []Key{{Topic: "a"}, {Topic: "b"}, {Topic: "c"}, {Topic: "d"}},
		}, 0, nil)
	wantKept(t, c, 0, 0)

	others := int(c.bytes.limit) - keptBytes(1, 1)
	c.bytes.used.Store(int64(others))
	want(t, c, request(0, NewSession, "a", "b"), 0, nil)
	want(t, c, request(start(t, c, "a"), 1, "b"), 0, nil)
	wantCharged(t, c, 0, others)
}

func TestSessionWithAnImpossibleNameIsNotKept(t *testing.T) {
	c, longest := newSessions(1), strings.Repeat("n", maxKeptNameBytes)
	want(t, c, request(0, NewSession, longest+"n"), 0, nil)
	want(t, c, request(start(t, c, longest), 1, longest+"n"), 0, nil)
	wantKept(t, c, 0, 0)
}

func TestAReplyThatCannotBeAffordedIsToldLater(t *testing.T) {
	c := newSessions(1)
	poor := func(req *Request) *Request {
		req.Afford = func(int, int) bool { return false }
		return req
	}
	want(t, c, poor(request(0, NewSession, "a")), 0, nil)
	wantKept(t, c, 0, 0)
	id := start(t, c, "a")
	withheld, later := c.Fetch(t.Context(), poor(request(id, 1, "b"))), c.Fetch(t.Context(), request(id, 2))
	if withheld.Session != id || len(withheld.Results) != 0 || len(later.Results) != 2 {
		t.Errorf("got %+v, and then %+v", withheld, later)
	}
}

func TestOnlyAnAbandonedSessionGivesUpItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newSessions(2)
		active, abandoned := start(t, c, "a"), start(t, c, "a")
		time.Sleep(abandonedAfter)
		want(t, c, request(0, NewSession, "a"), 0, nil)
		want(t, c, request(active, 1), active, nil)
		time.Sleep(sweepInterval)
		start(t, c, "a")
		want(t, c, request(abandoned, 1), 0, kerr.FetchSessionIDNotFound)
		want(t, c, request(active, 2), active, nil)
	})
}

func TestSessionServesOneRequestAtATime(t *testing.T) {
	c := newSessions(1)
	id := start(t, c, "a")
	parked, err := c.acquire(request(id, 1))
	if err != nil {
		t.Fatal(err)
	}
	want(t, c, request(id, 2), 0, kerr.InvalidFetchSessionEpoch)
	successor := c.Fetch(t.Context(), request(id, NewSession, "a", "b")).Session
	if got := c.release(parked); got != 0 {
		t.Fatalf("a session that was replaced goes on as %d", got)
	}
	wantKept(t, c, 1, 2)
	want(t, c, request(successor, 1), successor, nil)
}
