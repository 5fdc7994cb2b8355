package group

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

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
		p[reply.Ticket] <- answer[Result]{reply.Result, end}
		delete(p, reply.Ticket)
	}
}

type whenParkedKey struct{}

// WhenParked has Join and Sync call back once they keep nothing of their request, before they wait for other members.
func WhenParked(ctx context.Context, call func()) context.Context {
	return context.WithValue(ctx, whenParkedKey{}, call)
}

// ask makes a request under a new ticket, and waits for its reply to come and to be durable.
func (p parked[Result]) ask(
	ctx context.Context, s *driver, request func(*machine.Machine, machine.Env, machine.Ticket) machine.Effects,
) (Result, error) {
	var none Result
	answered := make(chan answer[Result], 1)
	_, err := s.run(func(m *machine.Machine, env machine.Env) machine.Effects {
		s.tickets++
		p[s.tickets] = answered
		return request(m, env, s.tickets)
	})
	if err != nil {
		return none, err
	}
	if call, ok := ctx.Value(whenParkedKey{}).(func()); ok {
		call()
	}
	select {
	case a := <-answered:
		return a.result, s.settle(ctx, outcome{end: a.end})
	case <-s.Tenure.Done():
	case <-ctx.Done():
	}
	return none, kerr.NotCoordinator
}
