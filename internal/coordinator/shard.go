package coordinator

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/partita-log/partita/internal/kafka"
)

// warningInterval keeps clients that retry a refused request from flooding the node's log.
const warningInterval = 10 * time.Second

// Awaiter is the partitions of a coordinator's topic.
type Awaiter interface {
	// Await returns once the records below end are durable.
	// In another leader epoch it fails with kerr.NotLeaderForPartition.
	Await(ctx context.Context, p kafka.Partition, epoch kafka.Epoch, end kafka.Offset) error
}

// A Shard is one partition for one leader epoch. It is safe for concurrent use.
type Shard struct {
	Partition kafka.Partition
	Epoch     kafka.Epoch
	Logger    *slog.Logger
	Tenure    context.Context // ends on resigning

	options   *Options
	tasks     *sync.WaitGroup
	endTenure context.CancelFunc
	loaded    chan struct{}
	durable   atomic.Int64 // an end that the log is known to have made durable
	warnings  rate.Sometimes
}

func newShard(options *Options, tasks *sync.WaitGroup, partition kafka.Partition, epoch kafka.Epoch) *Shard {
	s := &Shard{
		Partition: partition, Epoch: epoch, Logger: options.Logger.With("coordinator", partition),
		options: options, tasks: tasks, loaded: make(chan struct{}),
		warnings: rate.Sometimes{Interval: warningInterval},
	}
	s.Tenure, s.endTenure = context.WithCancel(context.Background())
	return s
}

// Go runs a task that Close waits for. It must not be called once the driver has been released.
func (s *Shard) Go(task func()) { s.tasks.Go(task) }

// Warn logs, unless it did so a moment ago.
func (s *Shard) Warn(message string, attributes ...slog.Attr) {
	s.warnings.Do(func() { s.Logger.LogAttrs(s.Tenure, slog.LevelWarn, message, attributes...) })
}

// Refusal turns the failure of an append into what a client should hear.
func (s *Shard) Refusal(err error) error {
	if errors.Is(err, kerr.NotLeaderForPartition) {
		return kerr.NotCoordinator
	}
	s.Warn("cannot store a coordinator's records", slog.String("topic", s.options.Topic), slog.Any("error", err))
	return kerr.CoordinatorNotAvailable
}

// Settle waits until the log is durable up to end. If that cannot be confirmed
// the records may still take effect, so the error is one to retry on.
func (s *Shard) Settle(ctx context.Context, end kafka.Offset, timeout time.Duration) error {
	if int64(end) <= s.durable.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(s.Tenure, cancel)()
	err := s.options.Log.Await(ctx, s.Partition, s.Epoch, end)
	switch {
	case err == nil:
		s.durable.Store(int64(end)) // if this lowers it, the cost is one more Await
		return nil
	case s.Tenure.Err() != nil, errors.Is(err, kerr.NotLeaderForPartition):
		return kerr.NotCoordinator
	default:
		return kerr.CoordinatorNotAvailable
	}
}
