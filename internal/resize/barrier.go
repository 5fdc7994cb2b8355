package resize

import (
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// ParentLog is what a parent's log looks like to its leader.
type ParentLog struct {
	Start, Watermark, End kafka.Offset
	Keyed                 bool // some record has had a key

	Barrier kafka.Offset // where the barrier stood when the survey began
	Settled bool         // every transaction below Barrier has ended
	// Committed is then just after the last record below Barrier that is neither a marker nor aborted.
	Committed kafka.Offset
}

// Wait is what keeps a barrier from being sealed. Scripts depend on its values.
type Wait string

// The reasons, in the order in which they fall away.
const (
	ForLeader       Wait = "leader"       // the parent has none, or it did not answer
	ForQuiet        Wait = "quiet"        // the quiet period is running
	ForReplicas     Wait = "replication"  // records below the barrier are not on every in-sync replica
	ForTransactions Wait = "transactions" // one is open below the barrier
	ForController   Wait = "controller"   // the seal is being committed
)

// Barrier is what a parent's leader knows of its barrier within one leader epoch.
// It never leaves the node: the next leader starts again from the end of its log.
type Barrier struct {
	Epoch  kafka.Epoch
	Offset kafka.Offset // above every stale record, once the log has been surveyed
	Wait   Wait

	reopened   metadata.Index
	quietSince time.Time
	surveyed   bool
	keyless    bool
	// proposed means that a seal may take effect at any moment. Only a reopening ends that doubt.
	proposed bool
	checked  bool // the sealed barrier has been compared with the log as it is
}

// NewBarrier starts a leader's quiet period.
func NewBarrier(epoch kafka.Epoch, reopened metadata.Index, now time.Time) *Barrier {
	return &Barrier{Epoch: epoch, Wait: ForQuiet, reopened: reopened, quietSince: now}
}

// Follow starts the quiet period again if the growth has been reopened.
func (f *Barrier) Follow(reopened metadata.Index, now time.Time) {
	if reopened != f.reopened {
		f.reopened = reopened
		f.quietSince = now
		f.proposed = false
		f.checked = false
		f.Wait = ForQuiet
	}
}

// Stale moves the barrier past a batch that was appended in an epoch. It reports
// whether the batch is late: groups may have been let past a barrier that is below it.
func (f *Barrier) Stale(published metadata.Barrier, epoch kafka.Epoch, end kafka.Offset, now time.Time) (late bool) {
	if published.Sealed && end <= published.Pass { // a retry
		return false
	}
	if epoch == f.Epoch { // otherwise the survey finds it, if it was not cut
		f.Offset = max(f.Offset, end)
	}
	f.quietSince = now
	f.keyless = false
	f.Wait = ForQuiet
	return published.Sealed || f.proposed
}

// Trimmed notes that the log's start has moved. It must not come between a survey and its step.
func (f *Barrier) Trimmed() { f.checked = false }

// Due reports whether Step wants a survey now, and whether it will without further events.
func (f *Barrier) Due(published metadata.Barrier, quiet time.Duration, now time.Time) (due, pending bool) {
	if published.Sealed {
		due = published.Pass > 0 && !f.checked
		return due, due
	}
	return !f.surveyed || f.keyless || now.Sub(f.quietSince) >= quiet, true
}

// Step returns the offset to publish, if there is one.
func (f *Barrier) Step(
	published metadata.Barrier, log ParentLog, quiet time.Duration, now time.Time,
) (pass kafka.Offset, publish bool) {
	if published.Sealed {
		// An election that lost records may have left the log shorter than the barrier.
		pass = log.readable(min(published.Pass, log.End))
		f.checked = pass == published.Pass
		return pass, !f.checked
	}
	overtaken := f.Offset != log.Barrier // by a stale batch
	if !f.surveyed {
		f.Offset, f.surveyed = max(f.Offset, log.End), true
	}
	f.keyless = !log.Keyed && !overtaken
	switch {
	case f.keyless:
	case now.Sub(f.quietSince) < quiet || f.Offset != log.Barrier:
		f.Wait = ForQuiet
		return 0, false
	case log.Watermark < f.Offset:
		f.Wait = ForReplicas
		return 0, false
	case !log.Settled:
		f.Wait = ForTransactions
		return 0, false
	default:
		// Some clients commit neither past a transaction's marker nor past aborted records.
		pass = log.readable(log.Committed)
	}
	f.Wait, f.proposed = ForController, true
	return pass, true
}

// readable returns an offset, or 0 if no record is left below it.
func (s ParentLog) readable(offset kafka.Offset) kafka.Offset {
	if offset <= s.Start {
		return 0
	}
	return offset
}
