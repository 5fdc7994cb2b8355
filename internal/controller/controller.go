// Package controller decides every change to the cluster's metadata.
//
// A decision is a pure function of an image, the broker's settings and a
// request: it yields records and an answer, and changes nothing. The Controller
// makes one decision at a time, commits its records as one entry, and answers
// once the node has applied them. Refusals carry Kafka's codes (see kafka.Error).
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/metadata"
	"github.com/partita-log/partita/internal/quorum"
)

// Options are what a Controller needs from its node. All are required.
type Options struct {
	Quorum   *quorum.Quorum
	Settings func() *config.Broker // as of the last image announced
	Logger   *slog.Logger

	// LogEnd returns the epoch of the last batch in one of this node's replicas, and the end of its log.
	LogEnd func(kafka.TopicID, kafka.Partition) (kafka.Epoch, kafka.Offset, error)
	// Health returns whether the disk is full, and the age of its oldest unfinished write. It must not wait for the disk.
	Health func() (full bool, stalled time.Duration)
}

// Controller is safe for concurrent use. It owns no goroutine, so it needs no closing.
type Controller struct {
	options     Options
	turn        *semaphore.Weighted // held from reading an image until its entry is applied
	producerIDs producerIDs
	lastWarning atomic.Pointer[time.Time]
	nodeEpoch   atomic.Uint64
	leaseLost   atomic.Bool
}

// New returns a controller that commits through the given quorum.
func New(options Options) *Controller {
	return &Controller{options: options, turn: semaphore.NewWeighted(1), producerIDs: producerIDs{turn: semaphore.NewWeighted(1)}}
}

// ReadIndex returns once the node's image holds every change that was committed before the call.
func (c *Controller) ReadIndex(ctx context.Context) error { return c.options.Quorum.ReadIndex(ctx) }

// NodeEpoch returns the epoch of this run of the node, or 0 before it has registered.
func (c *Controller) NodeEpoch() metadata.Index { return metadata.Index(c.nodeEpoch.Load()) }

// Leased reports whether the quorum has lately confirmed that this node's image
// is current. A node without that must send its clients elsewhere.
func (c *Controller) Leased() bool { return !c.leaseLost.Load() }

// decision gathers the records of one entry.
type decision struct {
	image    *metadata.Image
	settings *config.Broker
	newID    func() kafka.TopicID

	records         []metadata.Record
	addedPartitions int
	nodes           map[kafka.NodeID]*metadata.Node // those that it has changed
	topics          map[string]*topicDraft
	scratch         draft
}

func (d *decision) write(record metadata.Record) { d.records = append(d.records, record) }

// commit makes a decision and, unless validateOnly, commits it. If an entry
// that its proposer had given up on gets in first, decide runs again.
func (c *Controller) commit(ctx context.Context, validateOnly bool, decide func(*decision) error) error {
	ctx, cancel := context.WithTimeout(ctx, quorum.MaxWait)
	defer cancel()
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("wait for earlier changes to the metadata: %w", err)
	}
	defer c.turn.Release(1)
	for {
		d := &decision{image: c.options.Quorum.Image(), settings: c.options.Settings(), newID: kafka.NewUUID}
		if err := decide(d); err != nil || validateOnly {
			return err
		}
		entry := d.entry()
		if len(entry.Records) == 0 {
			return nil
		}
		err := c.options.Quorum.Commit(ctx, entry)
		if !errors.Is(err, metadata.ErrStale) {
			return err
		}
	}
}
