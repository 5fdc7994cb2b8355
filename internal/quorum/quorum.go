// Package quorum commits metadata entries through Raft and applies them.
//
// One goroutine drives the Raft state machine: it stores what Raft asks it to,
// applies what Raft has committed, announces each new image, and only then
// answers the proposer. The log and its snapshot live in one table.
//
// The group has a single voter. That voter elects itself at start-up and cannot
// be deposed, so it needs no clock, and does nothing between proposals.
package quorum

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.etcd.io/raft/v3"

	"github.com/partita-log/partita/internal/disk"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/metadata"
)

// MaxWait bounds every wait on the quorum, whatever the caller's context allows.
const MaxWait = 30 * time.Second

// Options are what a Quorum needs from its node. All are required. The
// callbacks run one at a time, and must not wait for the quorum.
type Options struct {
	FS     disk.FS
	RaftID uint64 // as given to Found
	Logger *slog.Logger
	// OnDelta announces each new image, before its proposer is answered. The
	// first call comes from within Open, and leads from the empty image to the end of the log.
	OnDelta func(metadata.Delta)
	// OnFull is asked to free space when a write finds none. The write is then tried again.
	OnFull func()
	// OnFault reports the error that stopped a running quorum for good, such as a failed sync.
	OnFault func(error)
}

// Quorum is a node's member of the metadata group. It is safe for concurrent use.
type Quorum struct {
	driver    *driver
	proposals chan proposal
	stop      context.CancelFunc
	stopped   chan struct{}
}

// view is what the driver shows to other goroutines.
type view struct {
	image atomic.Pointer[metadata.Image]
	// applying is set while committed entries are being applied, and closed once they are.
	applying atomic.Pointer[chan struct{}]
}

var errStopped = kafka.Errorf(kerr.NotController, "this node is shutting down; try again")

// Open replays the log that Found began, and returns once this node leads the group.
func Open(options Options) (*Quorum, error) {
	log, err := openLog(options.FS)
	if err != nil {
		return nil, err
	}
	d, err := startDriver(options, log)
	if err != nil {
		return nil, errors.Join(err, log.table.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	q := &Quorum{driver: d, proposals: make(chan proposal), stop: stop, stopped: make(chan struct{})}
	go func() {
		defer close(q.stopped)
		if err := d.run(ctx, q.proposals); err != nil {
			options.OnFault(err)
		}
	}()
	return q, nil
}

// Close stops the quorum. No callback runs after it returns.
func (q *Quorum) Close() error {
	q.stop()
	<-q.stopped
	return q.driver.log.table.Close()
}

// Image returns the last image that was announced.
func (q *Quorum) Image() *metadata.Image { return q.driver.image.Load() }

// ReadIndex returns once every entry that was committed before the call has
// been announced. A sole voter's commit index needs no confirming, so callers
// wait only for entries that are being applied, and all share that one wait.
func (q *Quorum) ReadIndex(ctx context.Context) error {
	applying := q.driver.applying.Load()
	if applying == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, MaxWait)
	defer cancel()
	select {
	case <-*applying:
		return nil
	case <-q.stopped:
		return errStopped
	case <-ctx.Done():
		return fmt.Errorf("wait for the latest metadata: %w", ctx.Err())
	}
}

// Commit returns once the entry is durable and its image has been announced.
// After an error whose code is REQUEST_TIMED_OUT the entry may yet take effect.
// After any other, metadata.ErrStale included, it never will.
func (q *Quorum) Commit(ctx context.Context, entry metadata.Entry) error {
	p := proposal{data: entry.Encode(), outcome: make(chan error, 1)}
	// Rehearse: a committed entry that cannot be applied would stop this and every later start.
	if _, err := step(q.Image(), entry.Basis+1, p.data); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, MaxWait)
	defer cancel()
	select {
	case q.proposals <- p:
	case <-q.stopped:
		return errStopped
	case <-ctx.Done():
		return fmt.Errorf("wait for the metadata log: %w", ctx.Err())
	}
	select {
	case err := <-p.outcome:
		return err
	case <-q.stopped:
	case <-ctx.Done():
	}
	return kafka.Errorf(kerr.RequestTimedOut, "the change was not confirmed in time and may still take effect; check before repeating it")
}

func raftConfig(options Options, log *raftLog) *raft.Config {
	return &raft.Config{
		ID:                        options.RaftID,
		Storage:                   log.cache,
		Logger:                    raftLogger{options.Logger},
		ElectionTick:              10,
		HeartbeatTick:             1,
		MaxSizePerMsg:             1 << 20,
		MaxInflightMsgs:           64,
		PreVote:                   true,
		CheckQuorum:               true,
		DisableProposalForwarding: true,
	}
}
