package group

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator"
	"github.com/partita-log/partita/internal/coordinator/group/machine"
	"github.com/partita-log/partita/internal/kafka"
)

// errTooLarge is a batch that the log will never accept. Only a commit has a code for that.
var errTooLarge = kafka.Errorf(kerr.UnknownServerError,
	"the group's record is too large; raise max.message.bytes on the topic %s", kafka.OffsetsTopic)

// A driver runs the machine of one partition for one leader epoch.
type driver struct {
	*coordinator.Shard
	c        *Coordinator
	sweepDue atomic.Bool // topics have changed, and a task is on its way to say so

	mu      sync.Mutex
	machine *machine.Machine // nil until loaded, and after resigning
	end     kafka.Offset     // of the last append
	groups  int              // this shard's share of c.groups
	timer   *time.Timer
	tickets machine.Ticket // the last one issued
	joins   parked[machine.JoinResult]
	syncs   parked[machine.SyncResult]
}

// An event is one call into the machine.
type event func(*machine.Machine, machine.Env) machine.Effects

// outcome is what became of an event.
type outcome struct {
	end     kafka.Offset // its results may be shown once the log is durable to here
	refusal error        // set if the log refused its records
}

func (c *Coordinator) newDriver(partition *coordinator.Shard) *driver {
	return &driver{
		Shard: partition, c: c, joins: make(parked[machine.JoinResult]), syncs: make(parked[machine.SyncResult]),
	}
}

// Load implements shard.Driver.
func (s *driver) Load() error {
	m := machine.New()
	err := s.c.options.Log.Load(s.Tenure, s.Partition, s.Epoch, m.Replay)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.Tenure.Err() == nil {
		s.machine = m
		s.step((*machine.Machine).Start)
	}
	return err
}

// Release implements shard.Driver.
func (s *driver) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.machine = nil
	s.countGroups(0)
	if s.timer != nil {
		s.timer.Stop()
	}
}

// topicsChanged tells the machine without waiting for the lock. A driver that is
// still loading needs no telling: it looks when it starts.
func (s *driver) topicsChanged() {
	if s.sweepDue.Swap(true) {
		return
	}
	s.Go(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sweepDue.Store(false)
		if s.serving() {
			s.step((*machine.Machine).TopicsChanged)
		}
	})
}

func (s *driver) serving() bool { return s.machine != nil && s.Tenure.Err() == nil }

// run handles an event under the lock.
func (s *driver) run(ev event) (outcome, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.serving() {
		return outcome{}, kerr.NotCoordinator
	}
	return s.step(ev), nil
}

// step handles an event and everything that follows from it. The caller holds the lock.
func (s *driver) step(ev event) outcome {
	var (
		result outcome
		joins  []machine.Reply[machine.JoinResult]
		syncs  []machine.Reply[machine.SyncResult]
	)
	effects := ev(s.machine, s.c.env())
	for {
		joins, syncs = append(joins, effects.Joins...), append(syncs, effects.Syncs...)
		for _, notice := range effects.Notices {
			s.report(notice)
		}
		if len(effects.Records) == 0 {
			break
		}
		err := s.append(effects.Records)
		if err != nil {
			result.refusal = err
		}
		effects = s.machine.Written(s.c.env(), err)
	}
	result.end = s.end
	s.joins.answer(joins, s.end)
	s.syncs.answer(syncs, s.end)
	s.countGroups(s.machine.Len())
	s.setTimer()
	return result
}

// append writes a batch, and turns a refusal into what a client should hear.
func (s *driver) append(records []Record) error {
	end, err := s.c.options.Log.Append(s.Partition, s.Epoch, records)
	switch {
	case err == nil:
		s.end = end
		return nil
	case blamesProducer(err):
		return err
	case errors.Is(err, kerr.MessageTooLarge):
		s.Warn("a group's records are too large; raise max.message.bytes on the topic "+kafka.OffsetsTopic,
			slog.Any("error", err))
		return errTooLarge
	default:
		return s.Refusal(err)
	}
}

func (s *driver) report(notice machine.Notice) {
	if notice.Breached != "" { // rare, and never to be dropped for the sake of a quiet log
		s.c.breaches.Add(1)
		s.Logger.Warn(notice.Event, "group", notice.Group, "topic", notice.Breached, "detail", notice.Detail)
		return
	}
	if notice.Warning {
		s.Warn(notice.Event, slog.String("group", notice.Group), slog.String("detail", notice.Detail))
		return
	}
	s.Logger.Info(notice.Event, "group", notice.Group, "generation", notice.Generation, "detail", notice.Detail)
}

func (s *driver) countGroups(now int) {
	if now != s.groups {
		s.c.groups.Add(int64(now - s.groups))
		s.groups = now
	}
}

func (s *driver) setTimer() {
	at, due := s.machine.WakeAt()
	switch {
	case due && s.timer == nil:
		s.timer = time.AfterFunc(time.Until(at), s.tick)
	case due:
		s.timer.Reset(time.Until(at))
	case s.timer != nil:
		s.timer.Stop()
	}
}

// tick handles one deadline. If more are due the timer fires again at once, and requests get their turn between.
func (s *driver) tick() {
	_, _ = s.run((*machine.Machine).Tick) // a driver that has resigned has no deadlines
}

// settle waits until an event's results may be shown. If that cannot be
// confirmed its records may still take effect, so the error is one to retry on.
func (s *driver) settle(ctx context.Context, result outcome) error {
	if result.refusal != nil {
		return result.refusal
	}
	return s.Settle(ctx, result.end, s.c.options.Settings().Group.CommitTimeout)
}
