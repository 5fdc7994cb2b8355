package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/clock"
)

const (
	// loadWait is how long a request waits for its shard to load. Most loads
	// take far less, and a client that is refused backs off for longer.
	loadWait = 2 * time.Second

	firstLoadRetry = 100 * time.Millisecond
	lastLoadRetry  = time.Minute
)

// load replays the partition until that succeeds or the shard resigns. A part
// of the log is never served: its keys would fall back to older states.
func (s *Shard) load(driver Driver, turns chan struct{}) {
	for pause := firstLoadRetry; ; pause = min(2*pause, lastLoadRetry) {
		select {
		case turns <- struct{}{}:
		case <-s.Tenure.Done():
			return
		}
		err := driver.Load()
		<-turns
		switch {
		case s.Tenure.Err() != nil:
			return
		case err == nil:
			close(s.loaded)
			return
		case awaitsCluster(err):
			pause = firstLoadRetry
		default:
			s.Logger.Error("cannot load a coordinator's partition; it is unavailable until this succeeds",
				"topic", s.options.Topic, "error", err, "retry", pause)
		}
		if !clock.Sleep(s.Tenure, pause) {
			return
		}
	}
}

// awaitsCluster tells the errors that pass as soon as other nodes are back, and cost nothing to meet again.
func awaitsCluster(err error) bool {
	return errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.NotEnoughReplicas) ||
		errors.Is(err, kerr.NotEnoughReplicasAfterAppend)
}

// AwaitLoad returns once the driver has loaded, or that has taken too long.
func (s *Shard) AwaitLoad(ctx context.Context) error {
	select {
	case <-s.loaded:
		return nil
	default:
	}
	select {
	case <-s.loaded:
		return nil
	case <-s.Tenure.Done():
		return kerr.NotCoordinator
	case <-ctx.Done():
	case <-time.After(loadWait):
	}
	return kerr.CoordinatorLoadInProgress
}
