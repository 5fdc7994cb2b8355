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

	"github.com/partita-log/partita/internal/base/invariant"
	"github.com/partita-log/partita/internal/kafka"
)

// warningInterval keeps clients that retry a refused request from flooding the node's log.
const warningInterval = 10 * time.Second

// A Driver runs the shard of one partition for one leader epoch, like CoordinatorContext in Kafka. It has a goroutine
// only while it loads. Its methods are safe for concurrent use, but for those that are for the shard to call.
type Driver[S Shard[Record], Record any] struct {
	Partition kafka.Partition
	Epoch     kafka.Epoch
	Logger    *slog.Logger
	Context   context.Context // ends on resigning

	runtime   *Runtime[S, Record]
	cancel    context.CancelFunc
	loaded    chan struct{} // closed after Shard.OnLoaded
	committed atomic.Int64  // an offset that the high watermark is known to have reached
	updateDue atomic.Bool   // a task is on its way to tell the shard of new metadata
	warnings  rate.Sometimes

	mu     sync.Mutex
	shard  S
	active bool         // from Shard.OnLoaded until Shard.OnUnloaded
	end    kafka.Offset // of the last append, or 0: what was loaded is committed already
	timer  *time.Timer
}

func newDriver[S Shard[Record], Record any](
	r *Runtime[S, Record], partition kafka.Partition, epoch kafka.Epoch,
) *Driver[S, Record] {
	d := &Driver[S, Record]{
		Partition: partition, Epoch: epoch, Logger: r.options.Logger.With("coordinator", partition),
		runtime: r, loaded: make(chan struct{}), warnings: rate.Sometimes{Interval: warningInterval},
	}
	d.Context, d.cancel = context.WithCancel(context.Background())
	return d
}

// Do runs an operation under the lock, and returns nil once what it saw and did may be shown.
// An error of the operation is returned at once, so it must reveal nothing of the shard.
func (d *Driver[S, Record]) Do(ctx context.Context, operation func(S) error) error {
	end, err := d.Run(operation)
	if err != nil {
		return err
	}
	return d.AwaitCommit(ctx, end)
}

// Run is the first half of Do. The caller must pass end to AwaitCommit before it shows a client any result.
// Unless the shard is loaded and the driver has not resigned, it fails with kerr.NotCoordinator.
func (d *Driver[S, Record]) Run(operation func(S) error) (end kafka.Offset, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.active || d.Context.Err() != nil {
		return 0, kerr.NotCoordinator
	}
	err = operation(d.shard)
	return d.end, err
}

// RunIfActive is Run for work that nobody waits for. It reports whether the work was done.
func (d *Driver[S, Record]) RunIfActive(work func(S)) bool {
	_, err := d.Run(func(shard S) error {
		work(shard)
		return nil
	})
	return err == nil
}

// AwaitCommit waits until the log is committed up to end. If that cannot be confirmed
// the records may still take effect, so the error is one to retry on.
func (d *Driver[S, Record]) AwaitCommit(ctx context.Context, end kafka.Offset) error {
	if int64(end) <= d.committed.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, d.runtime.options.CommitTimeout())
	defer cancel()
	defer context.AfterFunc(d.Context, cancel)()
	err := d.runtime.options.Log.Await(ctx, d.Partition, d.Epoch, end)
	switch {
	case err == nil:
		d.committed.Store(int64(end)) // if this lowers it, the cost is one more Await
		return nil
	case d.Context.Err() != nil, errors.Is(err, kerr.NotLeaderForPartition):
		return kerr.NotCoordinator
	default:
		return kerr.CoordinatorNotAvailable
	}
}

// Append is for the shard to call. It writes one atomic batch, and returns the log's error as it is.
func (d *Driver[S, Record]) Append(records ...Record) error {
	d.checkCalledByShard()
	end, err := d.runtime.options.Log.Append(d.Partition, d.Epoch, records)
	if err != nil {
		return err
	}
	if invariant.Enabled && end <= d.end { // a reply would not wait for these records
		invariant.Violated("an append to partition %d of %s ends at %d, and the one before at %d",
			d.Partition, d.runtime.options.Topic, end, d.end)
	}
	d.end = end
	return nil
}

// End is for the shard to call. It returns how far the log must be committed before the shard's state may be shown.
func (d *Driver[S, Record]) End() kafka.Offset {
	d.checkCalledByShard()
	return d.end
}

// SetTimer is for the shard to call. It asks for one call of OnTimer, in place of any that was asked for before.
func (d *Driver[S, Record]) SetTimer(wait time.Duration) {
	d.checkCalledByShard()
	if d.timer == nil {
		d.timer = time.AfterFunc(wait, func() { d.RunIfActive(S.OnTimer) })
		return
	}
	d.timer.Reset(wait)
}

// StopTimer is for the shard to call.
func (d *Driver[S, Record]) StopTimer() {
	d.checkCalledByShard()
	if d.timer != nil {
		d.timer.Stop()
	}
}

// Go is for the shard to call. It starts a task that Runtime.Close waits for, which must end when Context does.
func (d *Driver[S, Record]) Go(task func()) {
	d.checkCalledByShard()
	d.runtime.tasks.Go(task)
}

// checkCalledByShard catches a call from outside the lock, unless another goroutine happens to hold that.
func (d *Driver[S, Record]) checkCalledByShard() {
	if invariant.Enabled && (d.mu.TryLock() || !d.active) {
		invariant.Violated("partition %d of %s is used outside an operation on its shard",
			d.Partition, d.runtime.options.Topic)
	}
}

// Warn logs, unless it did so a moment ago.
func (d *Driver[S, Record]) Warn(message string, attributes ...slog.Attr) {
	d.warnings.Do(func() { d.Logger.LogAttrs(d.Context, slog.LevelWarn, message, attributes...) })
}

// Refusal turns the failure of an append into what a client should hear.
func (d *Driver[S, Record]) Refusal(err error) error {
	if errors.Is(err, kerr.NotLeaderForPartition) {
		return kerr.NotCoordinator
	}
	d.Warn("cannot store a coordinator's records",
		slog.String("topic", d.runtime.options.Topic), slog.Any("error", err))
	return kerr.CoordinatorNotAvailable
}

// scheduleUpdate does not wait for the lock, which an append may hold.
func (d *Driver[S, Record]) scheduleUpdate(onUpdate func(S)) {
	if d.updateDue.Swap(true) {
		return
	}
	d.runtime.tasks.Go(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.updateDue.Store(false) // before the shard looks, so that it misses no image
		if d.active && d.Context.Err() == nil {
			onUpdate(d.shard)
		}
	})
}

// resign refuses every later operation at once. It does not wait for the lock either.
func (d *Driver[S, Record]) resign() {
	d.cancel()
	d.runtime.tasks.Go(d.unload)
}

func (d *Driver[S, Record]) unload() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.active {
		return
	}
	d.StopTimer()
	d.shard.OnUnloaded()
	var none S
	d.shard = none
	d.active = false
}
