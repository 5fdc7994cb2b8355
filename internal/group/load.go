package group

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/group/machine"
)

const (
	// loadWait is how long a request waits for its shard to load. Most loads
	// take far less, and a client that is refused backs off for longer.
	loadWait = 2 * time.Second

	firstLoadRetry = 100 * time.Millisecond
	lastLoadRetry  = time.Minute
)

// load replays the partition until that succeeds or the shard resigns. A part
// of the log is never served: its groups would fall back to older offsets.
func (s *shard) load() {
	for pause := firstLoadRetry; ; pause = min(2*pause, lastLoadRetry) {
		m, err := s.replay()
		if err == nil {
			s.start(m)
			return
		}
		if s.tenure.Err() != nil {
			return
		}
		if awaitsCluster(err) {
			pause = firstLoadRetry
		} else {
			s.logger.Error("cannot load groups; they are unavailable until this succeeds", "error", err, "retry", pause)
		}
		select {
		case <-time.After(pause):
		case <-s.tenure.Done():
			return
		}
	}
}

// awaitsCluster tells the errors that pass as soon as other nodes are back, and cost nothing to meet again.
func awaitsCluster(err error) bool {
	return errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.NotEnoughReplicas) || errors.Is(err, kerr.NotEnoughReplicasAfterAppend)
}

func (s *shard) replay() (*machine.Machine, error) {
	select {
	case s.c.loads <- struct{}{}:
		defer func() { <-s.c.loads }()
	case <-s.tenure.Done():
		return nil, s.tenure.Err()
	}
	m := machine.New()
	return m, s.c.options.Log.Load(s.tenure, s.partition, s.epoch, m.Replay)
}

func (s *shard) start(m *machine.Machine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tenure.Err() != nil {
		return
	}
	s.machine = m
	s.step((*machine.Machine).Start)
	close(s.loaded)
}

func (s *shard) awaitLoad(ctx context.Context) error {
	select {
	case <-s.loaded:
		return nil
	default:
	}
	select {
	case <-s.loaded:
		return nil
	case <-s.tenure.Done():
		return kerr.NotCoordinator
	case <-ctx.Done():
	case <-time.After(loadWait):
	}
	return kerr.CoordinatorLoadInProgress
}
