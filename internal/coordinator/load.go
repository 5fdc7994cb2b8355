package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/replica"
)

const (
	// loadWait is how long a request waits for its shard to load. Most loads
	// take far less, and a client that is refused backs off for longer.
	loadWait = 2 * time.Second

	firstLoadRetry = 100 * time.Millisecond
	lastLoadRetry  = time.Minute
	// lastHealingRetry is for a load that has met damage, which is soon healed or found lost.
	lastHealingRetry = 2 * time.Second
)

// load replays the partition until that succeeds or the driver resigns. A part of the log is not served, since its
// keys would fall back to older states. The exception is damage that no replica can heal, which the log passes over.
func (d *Driver[S, Record]) load() {
	for pause := firstLoadRetry; ; pause = min(2*pause, lastLoadRetry) {
		select {
		case d.runtime.loads <- struct{}{}:
		case <-d.Context.Done():
			return
		}
		err := d.tryLoad()
		<-d.runtime.loads
		switch {
		case d.Context.Err() != nil:
			return
		case err == nil:
			close(d.loaded)
			return
		case errors.Is(err, replica.ErrHealing):
			pause = min(pause, lastHealingRetry)
		case awaitsCluster(err):
			pause = firstLoadRetry
		default:
			d.Logger.Error("cannot load a coordinator's partition; it is unavailable until this succeeds",
				"topic", d.runtime.options.Topic, "error", err, "retry", pause)
		}
		if !clock.Sleep(d.Context, pause) {
			return
		}
	}
}

// tryLoad replays into a new shard without the lock, since nothing else can reach that yet.
func (d *Driver[S, Record]) tryLoad() error {
	shard := d.runtime.newShard(d)
	if err := d.runtime.options.Log.Load(d.Context, d.Partition, d.Epoch, shard.Replay); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.Context.Err(); err != nil { // unload may have come and gone
		return err
	}
	d.shard = shard
	d.active = true
	shard.OnLoaded()
	return nil
}

// awaitsCluster tells the errors that pass as soon as other nodes are back, and cost nothing to meet again.
func awaitsCluster(err error) bool {
	return errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.NotEnoughReplicas) ||
		errors.Is(err, kerr.NotEnoughReplicasAfterAppend)
}

// AwaitLoad returns once the shard has loaded, or that has taken too long.
func (d *Driver[S, Record]) AwaitLoad(ctx context.Context) error {
	select {
	case <-d.loaded:
		return nil
	default:
	}
	select {
	case <-d.loaded:
		return nil
	case <-d.Context.Done():
		return kerr.NotCoordinator
	case <-ctx.Done():
	case <-time.After(loadWait):
	}
	return kerr.CoordinatorLoadInProgress
}
