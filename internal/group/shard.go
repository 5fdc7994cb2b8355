package group

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/group/machine"
	"github.com/partita-log/partita/internal/kafka"
)

// warningInterval keeps clients that retry a refused request from flooding the node's log.
const warningInterval = 10 * time.Second

// errTooLarge is a batch that the log will never accept. Only a commit has a code for that.
var errTooLarge = kafka.Errorf(kerr.UnknownServerError,
	"the group's record is too large; raise max.message.bytes on the topic %s", kafka.OffsetsTopic)

// A shard drives the machine of one partition for one leader epoch.
type shard struct {
	c         *Coordinator
	partition kafka.Partition
	epoch     kafka.Epoch
	logger    *slog.Logger

	tenure    context.Context // ends on resigning
	endTenure context.CancelFunc
	loaded    chan struct{}
	durable   atomic.Int64 // an end that the log is known to have made durable
	sweepDue  atomic.Bool  // topics have changed, and a task is on its way to say so

	mu       sync.Mutex
	machine  *machine.Machine // nil until loaded, and after resigning
	end      kafka.Offset     // of the last append
	groups   int              // this shard's share of c.groups
	timer    *time.Timer
	tickets  machine.Ticket // the last one issued
	joins    parked[machine.JoinResult]
	syncs    parked[machine.SyncResult]
	warnedAt time.Time
}

// An event is one call into the machine.
type event func(*machine.Machine, machine.Env) machine.Effects

// outcome is what became of an event.
type outcome struct {
	end     kafka.Offset // its results may be shown once the log is durable to here
	refusal error        // set if the log refused its records
}

func newShard(c *Coordinator, partition kafka.Partition, epoch kafka.Epoch) *shard {
	s := &shard{
		c:         c,
		partition: partition,
		epoch:     epoch,
		logger:    c.options.Logger.With("coordinator", partition),
		loaded:    make(chan struct{}),
		joins:     make(parked[machine.JoinResult]),
		syncs:     make(parked[machine.SyncResult]),
	}
	s.tenure, s.endTenure = context.WithCancel(context.Background())
	return s
}

// resign stops the shard without waiting for its lock, which an append may hold.
func (s *shard) resign() {
	s.endTenure()
	s.c.tasks.Go(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.machine = nil
		s.countGroups(0)
		if s.timer != nil {
			s.timer.Stop()
		}
	})
}

// topicsChanged tells the machine without waiting for the lock. A shard that is
// still loading needs no telling: it looks when it starts.
func (s *shard) topicsChanged() {
	if s.sweepDue.Swap(true) {
		return
	}
	s.c.tasks.Go(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sweepDue.Store(false)
		if s.serving() {
			s.step((*machine.Machine).TopicsChanged)
		}
	})
}

func (s *shard) serving() bool { return s.machine != nil && s.tenure.Err() == nil }

// run handles an event under the lock.
func (s *shard) run(ev event) (outcome, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.serving() {
		return outcome{}, kerr.NotCoordinator
	}
	return s.step(ev), nil
}

// step handles an event and everything that follows from it. The caller holds the lock.
func (s *shard) step(ev event) outcome {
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
func (s *shard) append(records []Record) error {
	end, err := s.c.options.Log.Append(s.partition, s.epoch, records)
	switch {
	case err == nil:
		s.end = end
		return nil
	case errors.Is(err, kerr.NotLeaderForPartition):
		return kerr.NotCoordinator
	case blamesProducer(err):
		return err
	case errors.Is(err, kerr.MessageTooLarge):
		s.warn("a group's records are too large; raise max.message.bytes on the topic "+kafka.OffsetsTopic, slog.Any("error", err))
		return errTooLarge
	default:
		s.warn("cannot store a group's records", slog.Any("error", err))
		return kerr.CoordinatorNotAvailable
	}
}

func (s *shard) report(notice machine.Notice) {
	if notice.Warning {
		s.warn(notice.Event, slog.String("group", notice.Group), slog.String("detail", notice.Detail))
		return
	}
	s.logger.Info(notice.Event, "group", notice.Group, "generation", notice.Generation, "detail", notice.Detail)
}

// warn logs, unless it did so a moment ago. The caller holds the lock.
func (s *shard) warn(message string, attributes ...slog.Attr) {
	if now := time.Now(); now.Sub(s.warnedAt) >= warningInterval {
		s.warnedAt = now
		s.logger.LogAttrs(s.tenure, slog.LevelWarn, message, attributes...)
	}
}

func (s *shard) countGroups(now int) {
	if now != s.groups {
		s.c.groups.Add(int64(now - s.groups))
		s.groups = now
	}
}

func (s *shard) setTimer() {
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
func (s *shard) tick() {
	_, _ = s.run((*machine.Machine).Tick) // a shard that has resigned has no deadlines
}

// settle waits until an event's results may be shown. If that cannot be
// confirmed its records may still take effect, so the error is one to retry on.
func (s *shard) settle(ctx context.Context, result outcome) error {
	if result.refusal != nil || int64(result.end) <= s.durable.Load() {
		return result.refusal
	}
	ctx, cancel := context.WithTimeout(ctx, s.c.options.Settings().Group.CommitTimeout)
	defer cancel()
	defer context.AfterFunc(s.tenure, cancel)()
	err := s.c.options.Log.Await(ctx, s.partition, s.epoch, result.end)
	switch {
	case err == nil:
		s.durable.Store(int64(result.end)) // if this lowers it, the cost is one more Await
		return nil
	case s.tenure.Err() != nil, errors.Is(err, kerr.NotLeaderForPartition):
		return kerr.NotCoordinator
	default:
		return kerr.CoordinatorNotAvailable
	}
}
