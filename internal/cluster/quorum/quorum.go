// Package quorum commits metadata entries through Raft and applies them: it is KRaft's metadata quorum. It also keeps
// the membership, which is Raft's configuration: which nodes are members, which of them vote, and where they are.
// A member that does not vote is a learner to Raft, and an observer to Kafka.
//
// A node with a cluster port calls Form, which founds or joins a cluster if the
// data directory has none yet, and then Open. One without calls only Open.
//
// # Goroutines and locks
//
// One goroutine, the driver, owns the Raft state machine, and waits for nothing
// but its next event. Writes to the table, messages to other members and the
// announcement of new images each run beside it, so that a slow disk or a busy
// node never silences a leader. A cluster of one needs no clock, and does
// nothing between proposals.
//
// Other goroutines reach the driver through post and ask, and read what it publishes in view. The only lock is
// announcer.mu, which is never held across a call to anything else.
//
// # The order of an entry's life
//
// An entry is committed, stored here, applied (driver.state) and announced (Options.OnDelta, then Image).
// The first two come in either order. A caller hears of its entry only after the last.
package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/latest"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
)

// MaxWait bounds every wait on the quorum, whatever the caller's context allows.
const MaxWait = 30 * time.Second

// Options are what a Quorum needs from its node. The callbacks must not wait for the quorum.
type Options struct {
	FS     disk.FS
	NodeID kafka.NodeID
	RaftID uint64 // as given to Found
	Rack   string // for the placement of a restored cluster's partitions
	Logger *slog.Logger

	// Transport is nil on a node without a cluster port, which needs none of the next four.
	Transport       *peer.Transport
	Peers           map[kafka.NodeID]string // the founders, this node among them
	Join            []string
	NeverAlone      bool                   // refuse to grow a single node: a Kafka file names the others
	ElectionTimeout time.Duration          // zero for one second
	RenewRaftID     func() (uint64, error) // durably gives the data directory a new Raft id

	// OnDelta announces each new image, one at a time and before its proposer is
	// answered. A delta may span several entries. The first comes from within
	// Open, and leads from the empty image to all that this node knows to be committed.
	OnDelta func(metadata.Delta)
	// OnFull is asked to free space when a write finds none. The write is then tried again.
	OnFull func()
	// OnFault reports the error that stopped a running quorum for good: a failed sync, say, or a *Dismissal.
	OnFault func(error)
}

// timeout is the unit of all the quorum's patience.
func (o Options) timeout() time.Duration { return cmp.Or(o.ElectionTimeout, time.Second) }

// Quorum is a node's member of the metadata group. It is safe for concurrent use.
type Quorum struct {
	options   Options
	cluster   kafka.UUID
	driver    *driver // other goroutines reach it through post and ask
	announcer *announcer
	view      *latest.Value[view]
	running   context.Context
	stop      context.CancelCauseFunc
	tasks     *sync.WaitGroup
}

var errStopped = kafka.Errorf(kerr.NotController, "this node is shutting down; try again")

// Open starts the node's member of the group. A directory that belongs to no
// cluster becomes a cluster of one. A sole voter leads by the time Open returns.
func Open(options Options) (*Quorum, error) {
	log, err := openLog(options)
	if err != nil {
		return nil, err
	}
	q := &Quorum{
		options: options, announcer: newAnnouncer(options.OnDelta), view: latest.New(view{leader: kafka.NoNode}),
		tasks: &sync.WaitGroup{},
	}
	q.running, q.stop = context.WithCancelCause(context.Background())
	q.driver, err = startDriver(q, log)
	if err != nil {
		q.stop(nil)
		q.tasks.Wait()
		return nil, errors.Join(err, log.table.Close())
	}
	q.cluster = log.directory.cluster
	q.announcer.begin(q.driver.state)
	q.tasks.Go(func() { q.announcer.run(q.running) })
	q.tasks.Go(func() {
		if err := q.driver.run(); err != nil {
			q.stop(err)
			options.OnFault(err)
		}
	})
	if options.Transport != nil {
		options.Transport.Handle(peer.Raft, q.receive)
		options.Transport.Handle(peer.Join, answering(q.answer))
		q.tasks.Go(q.watchBootstrapAddresses)
	}
	return q, nil
}

// Close stops the quorum. No callback runs after it returns.
func (q *Quorum) Close() error {
	q.stop(nil)
	q.tasks.Wait()
	return q.driver.log.table.Close()
}

// ClusterID returns the id that the cluster was given when it was founded.
func (q *Quorum) ClusterID() kafka.UUID { return q.cluster }

// Image returns the last image that was announced.
func (q *Quorum) Image() *metadata.Image {
	announced := q.announcer.announced.Get()
	return announced.image
}

// post hands the driver a function to run between two of its events.
func (q *Quorum) post(ctx context.Context, event func(*driver)) error {
	select {
	case q.driver.events <- event:
		return nil
	case <-q.running.Done():
		return errStopped
	case <-ctx.Done():
		return fmt.Errorf("wait for the metadata quorum: %w", ctx.Err())
	}
}

// ask is post for a function with a result.
func ask[T any](ctx context.Context, q *Quorum, question func(*driver) T) (answer T, err error) {
	done := make(chan struct{})
	err = q.post(ctx, func(d *driver) {
		answer = question(d)
		close(done)
	})
	if err == nil {
		<-done // the driver has taken the function, and runs it at once
	}
	return answer, err
}

// await waits for a channel to be ready, on behalf of a caller.
func (q *Quorum) await(ctx context.Context, ready <-chan struct{}) error {
	select {
	case <-ready:
		return nil
	case <-q.running.Done():
		return errStopped
	case <-ctx.Done():
		return fmt.Errorf("wait for the metadata quorum, which needs a majority of its voters: %w", ctx.Err())
	}
}

// pause waits for a change or for a while, and fails only if the caller must give up.
func (q *Quorum) pause(ctx context.Context, changed <-chan struct{}, limit time.Duration) error {
	while, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := q.await(while, changed); ctx.Err() != nil || errors.Is(err, errStopped) {
		return err
	}
	return nil
}
