package machine

import (
	"math"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

// Never is the deadline of what no passing of time changes.
const Never kafka.Timestamp = math.MaxInt64

// Deadline returns when an open transaction times out, or an idle id expires.
func Deadline(t *record.Transaction, settings config.Transactions) kafka.Timestamp {
	switch {
	//rule:kip98-timeout-aborts
	case t.State == record.Ongoing:
		return after(t.Started, t.Timeout)
	case t.State == record.Dead, t.Prepared():
		return Never
	default:
		return after(t.Updated, settings.IDExpiry)
	}
}

// Due returns a record for each id whose deadline has passed, and the earliest deadline of the others.
// A producer whose transaction timed out loses its epoch, but may ask for the next one.
func (m *Machine) Due(env Env) (due []*record.Transaction, next kafka.Timestamp) {
	next = Never
	for _, t := range m.ids {
		switch deadline := Deadline(t, env.Config); {
		case deadline > env.Now:
			next = min(next, deadline)
		case t.State == record.Ongoing:
			due = append(due, prepare(env, t, false, true).Store)
		default:
			due = append(due, &record.Transaction{ID: t.ID, State: record.Dead})
		}
	}
	slices.SortFunc(due, func(a, b *record.Transaction) int { return strings.Compare(a.ID, b.ID) })
	return due, next
}
