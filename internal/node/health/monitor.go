// Package health tells how a running node is doing: whether it is ready, and
// the figures behind its metrics. It works only when it is asked.
package health

import (
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/partita-log/partita/internal/base/meter"
	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/coordinator/group"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/replica/heal"
	"github.com/partita-log/partita/internal/replica/share"
	"github.com/partita-log/partita/internal/replica/tier"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/internal/storage/store"
)

// Options are the parts of a node that serves.
type Options struct {
	NodeID      kafka.NodeID
	Settings    func() *config.Broker
	Quorum      *quorum.Quorum
	Controller  *controller.Controller
	Peers       *peer.Transport // nil without a cluster port
	Store       *store.Store
	Replicas    *replica.Manager
	Healer      *heal.Healer
	Shares      *share.Manager
	Tier        *tier.Manager   // nil without a bucket
	Bucket      *object.Metered // likewise
	Groups      *group.Coordinator
	Traffic     *meter.Traffic // nil if nobody will call Read
	Connections func() (open, limit int)
}

// Monitor is safe for concurrent use.
type Monitor struct {
	Options
	surveys    singleflight.Group
	watermarks *peer.Endpoint[question, answer]
}

// New returns a monitor, which from then on answers other nodes' questions about watermarks.
func New(options Options) *Monitor {
	m := &Monitor{Options: options}
	m.watermarks = watermarksCall.Bind(m.NodeID, m.Peers, m.serveWatermarks)
	m.watermarks.Handle()
	return m
}

// Reading is a node's state at one moment.
type Reading struct {
	Census
	*Survey // nil if it took too long
	Traffic *meter.Traffic
	Shares  share.Figures
	Remote  *Remote // nil without a bucket

	Connections, ConnectionLimit int
	Groups                       int
	HoldBreaches                 uint64

	IsController, HasController, Leased bool
	Term                                uint64
	Voters                              int

	Data                     store.Usage
	Syncs                    meter.Spans
	DiskFull, DiskFailing    bool
	FailedWrites             uint64
	Stalled                  time.Duration
	DiskBytes, DiskFreeBytes int64 // 0 if the system will not say
}

// Remote is a node's work with the bucket.
type Remote struct {
	tier.Status
	Usage          object.Usage
	UploadInterval time.Duration
}

// Read takes at most surveyTimeout, even if the disk or other nodes do not answer.
func (m *Monitor) Read() *Reading {
	r := &Reading{
		Census: takeCensus(m.Quorum.Image(), m.NodeID), Survey: m.awaitSurvey(), Traffic: m.Traffic,
		Groups: m.Groups.Count(), HoldBreaches: m.Groups.Breaches(), Leased: m.Controller.Leased(),
		Syncs: m.Store.Syncs(), DiskFull: m.Store.Full(), Stalled: m.Store.Stalled(),
		DiskFailing: m.Store.Failing() != nil, FailedWrites: m.Store.FailedWrites(), Data: m.Store.Usage(),
	}
	r.Shares = m.Shares.Figures()
	if m.Tier != nil {
		r.Remote = &Remote{m.Tier.Status(), m.Bucket.Usage(), m.Settings().Remote.UploadInterval}
	}
	r.Connections, r.ConnectionLimit = m.Connections()
	leader, term, known := m.Quorum.Leader()
	_, voters := m.Quorum.Members()
	r.IsController = known && leader == m.NodeID
	if r.Remote != nil && !r.IsController {
		r.Remote.Stored = nil // it would stay as it was when this node last was that
	}
	r.HasController = known
	r.Term = term
	r.Voters = len(voters)
	if _, total, free, err := m.Store.Volume(); err == nil {
		r.DiskBytes, r.DiskFreeBytes = total, free
	}
	return r
}
