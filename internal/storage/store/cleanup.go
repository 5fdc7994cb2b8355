package store

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// Policies returns the settings that a log obeys, or nil if its topic is unknown. Such a log is left alone.
type Policies func(ReplicaID) *log.Config

// cleanupTask runs retention or the log cleaner. It visits only the logs that have changed or are due.
type cleanupTask struct {
	schedule
	store    *Store
	policies Policies
	attend   func(ReplicaID)
	name     string
	parallel int
	due      func(log.Summary, *log.Config) kafka.Timestamp
	do       func(*Log, *log.Config, kafka.Timestamp) error
}

func (s *Store) newCleanupTasks(policies Policies, attend func(ReplicaID)) (retention, logCleaner *cleanupTask) {
	retention = &cleanupTask{
		schedule{task: forRetention}, s, policies, attend, "retention", expiriesAtOnce, log.Summary.RetentionDue,
		(*Log).expire,
	}
	logCleaner = &cleanupTask{
		schedule{task: forLogCleaner}, s, policies, attend, "compaction", 1, s.cleaningDue, (*Log).compact,
	}
	return retention, logCleaner
}

// Maintain starts retention, the log cleaner, the probes of the disk and what is left of recovery. It is called once.
// They call attend for each log that they find damaged.
// Recovery also calls it for one with records above the high watermark, which neither task touches.
func (s *Store) Maintain(policies Policies, attend func(ReplicaID)) {
	now := func() kafka.Timestamp { return kafka.TimestampOf(time.Now()) }
	repeat := func(c *cleanupTask, interval func() time.Duration) {
		s.maintainers.Go(func() {
			for clock.Sleep(s.maintaining, max(interval(), time.Millisecond)) {
				c.run(now)
			}
		})
	}
	s.Reschedule(s.Replicas()...)
	retention, logCleaner := s.newCleanupTasks(policies, attend)
	repeat(retention, func() time.Duration { return s.settings().RetentionCheckInterval })
	repeat(logCleaner, func() time.Duration { return s.settings().CleanerBackoff })
	s.maintainers.Go(s.runProbes)
	if s.unsettled.Load() {
		s.maintainers.Go(func() { s.settle(now, attend) })
	}
}

// Reschedule follows a change in the policy of some logs.
func (s *Store) Reschedule(ids ...ReplicaID) {
	for _, l := range s.find(ids...) {
		l.mark(forCleanup)
	}
}

func (c *cleanupTask) run(now func() kafka.Timestamp) {
	for _, l := range c.store.takeMarked(c.task) {
		due := log.Never
		if policy := c.policies(l.id); policy != nil && !l.removed.Load() {
			due = c.due(l.currentSummary(), policy)
		}
		c.set(l, due)
	}
	var running errgroup.Group
	running.SetLimit(c.parallel)
	for _, l := range c.takeDue(now()) {
		running.Go(func() error {
			c.visit(l, now())
			return nil
		})
	}
	_ = running.Wait() // visit reports its own errors
}

func (c *cleanupTask) visit(l *Log, now kafka.Timestamp) {
	s, policy := c.store, c.policies(l.id)
	if policy == nil || s.maintaining.Err() != nil {
		return
	}
	err := l.open(nil, now)
	if err == nil {
		l.Records().ExpireProducers(now - kafka.Timestamp(policy.ProducerExpiryMs))
		err = c.do(l, policy, now)
	}
	switch {
	case errors.Is(err, log.ErrClosed) || errors.Is(err, context.Canceled):
		return
	case errors.As(err, new(*log.Damage)):
		c.attend(l.id) // which reports it
		return
	case err != nil:
		s.logger.Warn(c.name+" failed and will be tried again", "folder", s.fs.Path(l.id.dir()), "error", err)
	}
	l.mark(1 << c.task)
}
