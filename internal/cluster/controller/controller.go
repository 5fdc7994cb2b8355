// Package controller decides every change to the cluster's metadata, as KRaft's controller does.
//
// A decision is a pure function of an image, the broker's settings and a
// request: it yields records and an answer, and changes nothing. Every node has
// a Controller, which makes one decision at a time, commits its records as one
// entry, and answers once the node has applied them. If another node's entry
// gets in first, it claims a turn and decides again (see commit). Refusals carry
// Kafka's codes (see kafka.Error).
//
// So, unlike in Kafka, no request is forwarded to the active controller, which is that of the Raft leader. It alone
// takes the brokers' heartbeats, and makes the decisions that nobody asks for (see activeController).
//
// Every decision keeps one promise: a replica that is in the ISR or the ELR
// holds every committed record. Only setUncleanLeader starts from anything less.
//
// # Where things are
//
//	broker registration, broker epoch     lifecycle.go, registration.go
//	broker heartbeats and fencing         heartbeats.go, fencing.go, active.go
//	controlled shutdown                   controlled_shutdown.go
//	ISR changes (AlterPartition)          isr.go
//	ELR and last known ELR                elr.go
//	clean, preferred, unclean elections   leader_election.go
//	unclean recovery                      unclean_recovery.go, log_ends.go
//	reassignment                          reassignment.go
//	what follows from any of those        partition_rules.go
//	changes to whole topics               sweep.go, review.go
//
// # Locks
//
// Three semaphores are held across a commit, and taken in this order: producerIDs.turn, Controller.requests,
// Controller.deciding. A decision may then take activeController.mu, which is never held across I/O. Apply takes none
// of them, since the holder of deciding waits for it.
package controller

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/partita-log/partita/internal/base/latest"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
)

// Options are what a Controller needs from its node.
type Options struct {
	Quorum   *quorum.Quorum
	Settings func() *config.Broker // as of the last image announced
	Logger   *slog.Logger
	// MayHaveLostData says that this node may lack records that its last run acknowledged.
	MayHaveLostData bool

	// The rest serve Run, and the methods that involve other nodes.
	Peers *peer.Transport // nil without a cluster port
	// LogEnd returns the epoch of the last batch in one of this node's replicas, and the end of its log.
	LogEnd func(kafka.TopicID, kafka.Partition) (kafka.Epoch, kafka.Offset, error)
	// Health returns whether the disk is full, and the age of its oldest unfinished write.
	// It must not wait for the disk.
	Health func() (full bool, stalled time.Duration)
}

// Controller is safe for concurrent use. It has goroutines only within Run.
type Controller struct {
	options     Options
	self        kafka.NodeID
	requests    *semaphore.Weighted // held by the one client's request that may wait for deciding; taken first
	deciding    *semaphore.Weighted // held from reading an image until its entry is applied
	producerIDs producerIDs
	warnings    rate.Sometimes
	brokerEpoch atomic.Uint64
	lease       lease
	images      *latest.Value[*metadata.Image] // as given to Apply
	unreviewed  unreviewed
	logEnds     *peer.Endpoint[logEndsRequest, logEndsResponse]
}

// warningInterval spaces out the warnings about failures that repeat many times a second.
const warningInterval = 10 * time.Second

// New returns a controller that commits through the given quorum.
func New(options Options) *Controller {
	c := &Controller{
		options: options, self: kafka.NodeID(options.Settings().NodeID),
		requests: semaphore.NewWeighted(1), deciding: semaphore.NewWeighted(1),
		producerIDs: producerIDs{turn: semaphore.NewWeighted(1)},
		warnings:    rate.Sometimes{Interval: warningInterval},
		images:      latest.New(options.Quorum.Image()),
	}
	c.lease.start()
	c.logEnds = logEndsCall.Bind(c.self, options.Peers, c.reportLogEnds)
	return c
}

// Apply tells the controller of each new image, from before the node registers. It never waits.
func (c *Controller) Apply(delta metadata.Delta) {
	c.unreviewed.add(delta)
	c.images.Set(delta.After)
}

// awaitImage returns the latest image once it satisfies a condition. Once ctx has ended it returns nil, whatever the
// image, which is what ends the loops that call it.
func (c *Controller) awaitImage(ctx context.Context, satisfies func(*metadata.Image) bool) *metadata.Image {
	image, _ := c.images.Await(ctx, func(image *metadata.Image) bool { return ctx.Err() == nil && satisfies(image) })
	return image
}

func (c *Controller) warn(message string, err error) {
	c.warnings.Do(func() { c.options.Logger.Warn(message, "error", err) })
}
