package txn

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/txn/machine"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// completionWait is how long a request waits for the markers of the transaction
	// before it. They mostly take a millisecond, and a client that is refused backs off for 20 or more.
	completionWait = time.Second
	// commitTimeout is how long a request waits for the log.
	commitTimeout = 5 * time.Second
)

var errNoID = kafka.Errorf(kerr.InvalidRequest, "the transactional id is empty; set transactional.id")

// InitProducerID starts a producer, and fences every earlier one of the id. An open transaction is aborted first.
// A client that wants only a new epoch says who it was; any other gives record.Nobody.
func (c *Coordinator) InitProducerID(
	ctx context.Context, id string, timeout time.Duration, was record.Producer,
) (record.Producer, error) {
	return c.ask(ctx, id, func(m *machine.Machine, env machine.Env) machine.Decision {
		return m.InitProducerID(env, id, timeout, was)
	})
}

// AddPartitionsToTxn puts partitions into the producer's transaction, all or none.
func (c *Coordinator) AddPartitionsToTxn(
	ctx context.Context, id string, client record.Producer, partitions []kafka.TopicPartition,
) error {
	_, err := c.ask(ctx, id, func(m *machine.Machine, env machine.Env) machine.Decision {
		return m.AddPartitionsToTxn(env, id, client, partitions)
	})
	return err
}

// VerifyPartitions returns the partitions that the producer may write to now.
func (c *Coordinator) VerifyPartitions(
	ctx context.Context, id string, client record.Producer,
) (inTransaction record.Partitions, err error) {
	_, err = c.ask(ctx, id, func(m *machine.Machine, _ machine.Env) (d machine.Decision) {
		inTransaction, d.Err = m.VerifyPartitions(id, client)
		return d
	})
	return inTransaction, err
}

// EndTxn commits or aborts, and returns what the client goes on as: with bump, a new epoch.
// The outcome is final when it returns, and the markers follow.
func (c *Coordinator) EndTxn(
	ctx context.Context, id string, client record.Producer, commit, bump bool,
) (record.Producer, error) {
	return c.ask(ctx, id, func(m *machine.Machine, env machine.Env) machine.Decision {
		return m.EndTxn(env, id, client, commit, bump)
	})
}

// Describe returns the state of an id.
func (c *Coordinator) Describe(ctx context.Context, id string) (t *record.Transaction, err error) {
	_, err = c.ask(ctx, id, func(m *machine.Machine, _ machine.Env) (d machine.Decision) {
		t = m.Find(id)
		if t == nil {
			d.Err = kerr.TransactionalIDNotFound
		}
		return d
	})
	return t, err
}

// List returns the state of every id that this node coordinates, in no order.
func (c *Coordinator) List(ctx context.Context) (all []*record.Transaction, err error) {
	if !c.options.Cluster.Leased() {
		return nil, kerr.CoordinatorNotAvailable
	}
	for d := range c.runtime.All() {
		var mine []*record.Transaction
		err = d.AwaitLoad(ctx)
		if err == nil {
			_, err = c.decide(ctx, d, "", func(m *machine.Machine, _ machine.Env) machine.Decision {
				mine = slices.Collect(m.All())
				return machine.Decision{}
			})
		}
		if err != nil { // a list that lacks a partition could make a live transaction look hung
			return nil, kerr.CoordinatorLoadInProgress
		}
		all = append(all, mine...)
	}
	return all, nil
}

// A request is one call into the machine. It may be made several times.
type request func(*machine.Machine, machine.Env) machine.Decision

func (c *Coordinator) ask(ctx context.Context, id string, r request) (record.Producer, error) {
	if id == "" {
		return record.Nobody, errNoID
	}
	d, err := c.runtime.For(ctx, id)
	if err != nil {
		return record.Nobody, err
	}
	return c.decide(ctx, d, id, r)
}

// decide repeats a request for as long as that can help, and returns once the log has committed its answer.
func (c *Coordinator) decide(ctx context.Context, d *driver, id string, r request) (record.Producer, error) {
	fresh, patience := kafka.NoProducer, time.Now().Add(completionWait)
	for {
		var (
			decision  machine.Decision
			completed <-chan struct{} // nil unless the id's markers are being written
		)
		end, err := d.Run(func(s *shard) (err error) {
			decision, err = s.step(fresh, r)
			completed = s.completing[id]
			return err
		})
		switch {
		case err != nil:
			return record.Nobody, err
		case errors.Is(decision.Err, machine.ErrNeedsProducerID):
			fresh, err = c.options.Cluster.NextProducerID(ctx)
			if err != nil {
				return record.Nobody, kerr.CoordinatorLoadInProgress
			}
			continue
		case errors.Is(decision.Err, kerr.ConcurrentTransactions):
			if awaitCompletion(ctx, d, completed, patience) {
				continue
			}
		case errors.Is(decision.Err, kerr.PolicyViolation): // the reply has no room for the reason
			d.Warn("a transactional producer has met a limit", slog.Any("error", decision.Err))
		}
		//rule:kip98-answer-awaits-log
		unsettled := d.AwaitCommit(ctx, end)
		if err := cmp.Or(unsettled, decision.Err); err != nil {
			return record.Nobody, err
		}
		return decision.Producer, nil
	}
}

// awaitCompletion reports whether a request that met a transaction being completed should be made again.
func awaitCompletion(ctx context.Context, d *driver, completed <-chan struct{}, until time.Time) bool {
	if left := time.Until(until); left <= 0 || completed == nil {
		return left > 0
	}
	select {
	case <-completed:
		return true
	case <-d.Context.Done():
		return true
	case <-ctx.Done():
	case <-time.After(time.Until(until)):
	}
	return false
}
