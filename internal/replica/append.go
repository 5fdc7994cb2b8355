package replica

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// Receipt is for a batch that is in the leader's log. It is safe only once its Mark has been reached.
type Receipt struct {
	Mark
	Base, LogStart kafka.Offset
	AppendTime     kafka.Timestamp // NoTimestamp unless the topic uses LogAppendTime
}

// Write is a batch that batch.Frame has passed.
type Write struct {
	batch.Header
	Data  []byte // patched in place
	Stage Stage  // that the receipt is for
	// MustFollow refuses the batch unless the log knows its producer, and so can tell whether it is next.
	MustFollow bool
	Guard      kafka.VerificationGuard // for a transactional batch
}

// Append checks a batch and writes it. The retry of a recent batch gets the
// original's offsets, and waits like it. After an error nothing was written.
func (p *Partition) Append(epoch kafka.Epoch, w *Write) (Receipt, error) {
	settings, at := p.topic.settings.Load(), now()
	accepted, err := batch.Accept(w.Header, w.Data, &settings.rules, at)
	if err != nil {
		return Receipt{}, err
	}
	if int64(w.Size) > settings.SegmentBytes {
		return Receipt{}, kafka.Errorf(kerr.RecordListTooLarge,
			"the batch has %d bytes and a segment holds %d; send smaller batches or raise segment.bytes",
			w.Size, settings.SegmentBytes)
	}
	l, err := p.lead(epoch)
	if err != nil {
		return Receipt{}, err
	}
	defer p.done()
	if w.Stage == Replicated {
		if err := p.checkInSync(); err != nil {
			return Receipt{}, err
		}
	}
	//rule:kip890-epoch-voids-guard
	// The log may have been cut since.
	if w.Guard.Verification != kafka.Unverified && w.Guard.Epoch != p.state.LeaderEpoch {
		return Receipt{}, kerr.NotLeaderForPartition
	}
	if w.MustFollow && !l.Records().Knows(w.Producer) {
		return Receipt{}, kafka.Errorf(kerr.OutOfOrderSequenceNumber,
			"producer %d sent sequence %d ahead of a batch that it has yet to retry", w.Producer, w.BaseSequence)
	}
	appended, err := l.AppendGuarded(&accepted, w.Guard, p.state.LeaderEpoch, &settings.Config, at)
	if err != nil {
		return Receipt{}, p.refusal(err)
	}
	receipt := p.appended(l, &appended, w.Stage)
	if settings.LogAppendTime {
		receipt.AppendTime = appended.Timestamp
	}
	return receipt, nil
}

func (p *Partition) checkInSync() error {
	if inSync, needed := len(p.state.ISR), p.state.MinISR; inSync < needed {
		return kafka.Errorf(kerr.NotEnoughReplicas,
			"%d replicas are in sync and the topic needs %d; bring a broker back, or lower min.insync.replicas",
			inSync, needed)
	}
	return nil
}

// appended sends a leader's new batch on its way to a stage.
func (p *Partition) appended(l *store.Log, appended *log.Appended, stage Stage) Receipt {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.SyncedEnd() >= appended.End { // no group commit will follow
		p.advance()
	}
	if len(p.leading.followers) > 0 {
		p.feedFollowers(true)
		p.needsTending()
	}
	return Receipt{
		Mark: Mark{p, p.state.LeaderEpoch, appended.End, stage}, Base: appended.Base, LogStart: appended.LogStart,
		AppendTime: kafka.NoTimestamp,
	}
}

// DeleteBefore deletes the records below an offset, which is the watermark if it
// is kafka.NoOffset. The mark is for the log's new start on every in-sync replica.
func (p *Partition) DeleteBefore(offset kafka.Offset) (Mark, error) {
	l, err := p.lead(kafka.NoEpoch)
	if err != nil {
		return Mark{}, err
	}
	defer p.done()
	bounds, err := l.Records().Bounds()
	switch settings := p.topic.settings.Load(); {
	case err != nil:
		return Mark{}, p.refusal(err)
	case settings.Compact && !settings.Delete:
		return Mark{}, kafka.Errorf(kerr.PolicyViolation,
			"records cannot be deleted from a topic whose cleanup.policy is compact alone")
	case offset == kafka.NoOffset:
		offset = bounds.Watermark
	case offset < 0:
		return Mark{}, kerr.OffsetOutOfRange
	}
	start, err := l.DeleteBefore(offset)
	if err != nil {
		return Mark{}, p.refusal(err)
	}
	p.trimmed()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advanceDeleted()
	p.notify()
	p.feedFollowers(true)
	return Mark{p, p.state.LeaderEpoch, start, Deleted}, nil
}

// advanceDeleted wakes those who wait for a deletion. The caller holds p.mu.
func (p *Partition) advanceDeleted() {
	bounds, _ := p.log.Load().Records().Bounds()
	p.progress.reached[Deleted] = max(p.leading.lowestStart(bounds.Start), 0)
	p.release(p.progress.covers)
}
