package metadata

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
)

const kindSetLoss recordKind = 33

// LossCause is a kind of event that may have lost acknowledged records. The numbers are stored.
type LossCause uint8

const (
	// UncleanElection gave a partition to a replica that is not known to hold every committed record.
	UncleanElection LossCause = iota
	// LossyRestart let a partition's only replica lead with what it had kept.
	LossyRestart
	// LostDirectory is an operator's word that the only copies in a data directory will not return.
	LostDirectory
	// QuorumRecovery went on from one survivor's metadata.
	QuorumRecovery

	// DamagedRecords is an operator's word that a replica may drop records of which there is no good copy.
	DamagedRecords
	// LossCauses is how many causes there are.
	LossCauses
)

func (c LossCause) String() string {
	return [LossCauses]string{
		"unclean_election", "lossy_restart", "lost_directory", "quorum_recovery", "damaged_records",
	}[c]
}

// Loss sums up the events of one cause. It is metadata, and not a counter in some node's memory, because most such
// events come with a restart, which no scrape sees.
type Loss struct {
	Events int64
	Last   time.Time // to the millisecond; zero while there are none
}

// SetLoss replaces the sum for one cause.
type SetLoss struct {
	Cause LossCause
	Loss  Loss
}

// Losses returns the sums by cause. Events count only from SecondLevel on.
func (m *Image) Losses() [LossCauses]Loss { return m.losses }

// CountLoss returns the record that adds one event.
func (m *Image) CountLoss(cause LossCause, now time.Time) SetLoss {
	return SetLoss{cause, Loss{Events: m.losses[cause].Events + 1, Last: time.UnixMilli(now.UnixMilli())}}
}

func (SetLoss) kind() recordKind { return kindSetLoss }

func (r SetLoss) applyTo(b *builder) error {
	if r.Cause >= LossCauses {
		return fmt.Errorf("no cause of loss has the number %d", uint8(r.Cause))
	}
	b.losses[r.Cause] = r.Loss
	return nil
}

func (r SetLoss) appendBody(dst []byte) []byte {
	dst = append(dst, byte(r.Cause))
	dst = kbin.AppendVarlong(dst, r.Loss.Events)
	return kbin.AppendVarlong(dst, r.Loss.Last.UnixMilli())
}

// appendLosses leaves out the causes without events, so that a snapshot needs no higher level than its entries did.
func (m *Image) appendLosses(dst []byte) []byte {
	for cause, loss := range m.losses {
		if loss.Events != 0 {
			dst = appendRecord(dst, SetLoss{LossCause(cause), loss})
		}
	}
	return dst
}

func (d *decoder) setLoss() SetLoss {
	return SetLoss{LossCause(d.Int8()), Loss{Events: d.Varlong(), Last: time.UnixMilli(d.Varlong())}}
}
