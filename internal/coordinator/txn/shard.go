package txn

import (
	"log/slog"
	"time"

	"github.com/partita-log/partita/internal/base/invariant"
	"github.com/partita-log/partita/internal/coordinator"
	"github.com/partita-log/partita/internal/coordinator/extra"
	"github.com/partita-log/partita/internal/coordinator/txn/machine"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// tickInterval is the least time between two looks at every id of a partition.
	tickInterval = 100 * time.Millisecond
	// maxDuePerTick lets requests have their turn when many ids expire at once.
	maxDuePerTick = 1000
)

type driver = coordinator.Driver[*shard, Record]

// A shard carries out the decisions of one partition's machine. It implements coordinator.Shard, and its driver's
// lock guards it. It has a goroutine for each transaction whose markers are being written.
type shard struct {
	c       *Coordinator
	driver  *driver
	machine *machine.Machine
	usage   machine.Usage   // this shard's share of the node's
	wakeAt  kafka.Timestamp // of the timer; no deadline is earlier
	// completing has exactly the ids in PrepareCommit or PrepareAbort. Each channel is closed when that is over.
	completing map[string]chan struct{}
}

func (c *Coordinator) newShard(d *driver) *shard {
	return &shard{
		c: c, driver: d, machine: machine.New(), wakeAt: machine.Never, completing: map[string]chan struct{}{},
	}
}

func (s *shard) Replay(r Record) error {
	t, err := record.Decode(r)
	if err != nil {
		return err
	}
	s.machine.Apply(t)
	return nil
}

// OnLoaded takes up what the last coordinator left unfinished.
func (s *shard) OnLoaded() {
	s.count(s.machine.Usage())
	for t := range s.machine.All() {
		//rule:kip98-successor-completes
		s.follow(t)
	}
}

func (s *shard) OnUnloaded() { s.count(machine.Usage{}) }

func (s *shard) env() machine.Env {
	return machine.Env{
		Now: kafka.TimestampOf(time.Now()), Config: s.c.options.Settings().Transactions,
		Node: machine.Usage{IDs: int(s.c.ids.Load()), Bytes: int(s.c.bytes.Load())}, FreshID: kafka.NoProducer,
	}
}

// step puts a request to the machine, and stores what that decides. The error is the log's.
func (s *shard) step(fresh kafka.ProducerID, r request) (machine.Decision, error) {
	env := s.env()
	env.FreshID = fresh
	decision := r(s.machine, env)
	if decision.Store == nil {
		return decision, nil
	}
	return decision, s.store(decision.Store)
}

// store appends and applies a record. After an error nothing has changed.
func (s *shard) store(t *record.Transaction) error {
	if invariant.Enabled {
		if err := s.machine.CheckTransition(t); err != nil {
			invariant.Violated("transactional id %q: %v", t.ID, err)
		}
	}
	layout := extra.LayoutAt(s.c.options.Image().Level())
	if err := s.driver.Append(t.Encode(layout)); err != nil {
		return s.driver.Refusal(err)
	}
	s.machine.Apply(t)
	s.count(s.machine.Usage())
	s.follow(t)
	return nil
}

// follow starts what a state calls for.
func (s *shard) follow(t *record.Transaction) {
	s.wakeBy(machine.Deadline(t, s.c.options.Settings().Transactions))
	if t.Prepared() {
		end := s.driver.End()
		s.completing[t.ID] = make(chan struct{})
		s.driver.Go(func() { s.c.complete(s.driver, t, end) })
	}
}

func (s *shard) count(now machine.Usage) {
	s.c.ids.Add(int64(now.IDs - s.usage.IDs))
	s.c.bytes.Add(int64(now.Bytes - s.usage.Bytes))
	s.usage = now
}

// wakeBy never postpones the timer, so a busy producer does not touch it.
func (s *shard) wakeBy(deadline kafka.Timestamp) {
	if deadline >= s.wakeAt {
		return
	}
	s.wakeAt = deadline
	s.driver.SetTimer(max(time.Until(time.UnixMilli(int64(deadline))), tickInterval))
}

// OnTimer aborts the transactions that have timed out, and forgets the ids that have expired.
func (s *shard) OnTimer() {
	env := s.env()
	due, next := s.machine.Due(env)
	s.wakeAt = machine.Never
	for i, t := range due {
		if i == maxDuePerTick {
			next = env.Now
			break
		}
		if err := s.store(t); err != nil {
			next = env.Now
			break
		}
		if t.Prepared() {
			s.driver.Logger.Info("a transaction has timed out, and is aborted",
				slog.String("transactional_id", t.ID), slog.Duration("timeout", t.Timeout))
		}
	}
	s.wakeBy(next)
}

// finish records that a transaction is complete.
// Nobody waits for that record alone: if it is lost, the markers are written again.
func (s *shard) finish(id string) error {
	if err := s.store(s.machine.Complete(s.env(), id)); err != nil {
		return err
	}
	close(s.completing[id])
	delete(s.completing, id)
	return nil
}
