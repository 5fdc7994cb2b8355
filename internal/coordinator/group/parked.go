package group

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/invariant"
	"github.com/partita-log/partita/internal/coordinator/group/machine"
	"github.com/partita-log/partita/internal/kafka"
)

// parked holds the requests that wait for other members. The machine answers
// every ticket, even an abandoned one, and keeps at most one of a kind for each
// member, which bounds the map.
type parked[Result machine.Deferred] map[machine.Ticket]chan answer[Result]

type answer[Result machine.Deferred] struct {
	result Result
	end    kafka.Offset // how far the log must be durable first
}

func (p parked[Result]) answer(replies []machine.Reply[Result], end kafka.Offset) {
	for _, reply := range replies {
		if invariant.Enabled && p[reply.Ticket] == nil {
			invariant.Violated("ticket %d is answered twice, or was never issued", reply.Ticket)
		}
		p[reply.Ticket] <- answer[Result]{reply.Result, end}
		delete(p, reply.Ticket)
	}
}

type whenParkedKey struct{}

// WhenParked has JoinGroup and SyncGroup call back once they keep nothing of their request, before
// they wait for other members.
func WhenParked(ctx context.Context, call func()) context.Context {
	return context.WithValue(ctx, whenParkedKey{}, call)
}

// park makes a request under a new ticket, and waits for its reply to come and for the log to be committed.
// queue picks the shard's requests of that kind.
func park[Result machine.Deferred](
	ctx context.Context,
	d *driver,
	queue func(*shard) parked[Result],
	request func(*machine.Machine, machine.Env, machine.Ticket) machine.Effects,
) (Result, error) {
	var none Result
	answered := make(chan answer[Result], 1) // so that answering never waits
	active := d.RunIfActive(func(s *shard) {
		s.tickets++
		queue(s)[s.tickets] = answered
		// The machine puts a refusal of the log in its reply.
		_ = s.step(func(m *machine.Machine, env machine.Env) machine.Effects { return request(m, env, s.tickets) })
	})
	if !active {
		return none, kerr.NotCoordinator
	}
	if call, ok := ctx.Value(whenParkedKey{}).(func()); ok {
		call()
	}
	select {
	case a := <-answered:
		return a.result, d.AwaitCommit(ctx, a.end)
	case <-d.Context.Done():
	case <-ctx.Done():
	}
	return none, kerr.NotCoordinator
}
