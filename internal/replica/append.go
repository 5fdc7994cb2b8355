package replica

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// AppendInfo is for a batch that is in the leader's log. It may be acknowledged only once its
// RequiredOffset has been reached.
type AppendInfo struct {
	RequiredOffset
	Base, LogStart kafka.Offset
	AppendTime     kafka.Timestamp // NoTimestamp unless the topic uses LogAppendTime
}

// Write is a batch that batch.Frame has passed.
type Write struct {
	batch.Header
	Data []byte    // patched in place
	Acks Condition // Replicated for acks=all, and otherwise Synced
	// MustFollow refuses the batch unless the log knows its producer, and so can tell whether it is next.
	MustFollow bool
	Guard      kafka.VerificationGuard // for a transactional batch
	Within     *Gathering              // nil for a write on its own

	// These are for a batch whose partition Moves. Accepted takes the place of Header and Data.
	Accepted *batch.Accepted
	Via      *Via
}

// Accept checks a batch that batch.Frame has passed against the topic's settings, and patches it in place.
func (t *Topic) Accept(h *batch.Header, data []byte) (batch.Accepted, error) {
	return batch.Accept(*h, data, &t.settings.Load().rules, t.manager.clock.read())
}

// Append checks a batch and writes it. The retry of a recent batch gets the
// original's offsets, and waits like it. After an error nothing was written.
func (p *Partition) Append(epoch kafka.Epoch, w *Write) (AppendInfo, error) {
	g := w.Within
	if g == nil {
		g = new(p.topic.manager.gather())
		defer g.Done()
	}
	settings := p.topic.settings.Load()
	accepted, err := w.accept(settings, g)
	switch {
	case err != nil:
		return AppendInfo{}, err
	case settings.recodes(&accepted.Header):
		return p.appendRecoded(epoch, w, accepted, settings, g)
	}
	return p.appendAccepted(epoch, w, &accepted, settings, g)
}

// appendAccepted writes a batch that is as it is to be stored.
func (p *Partition) appendAccepted(
	epoch kafka.Epoch, w *Write, accepted *batch.Accepted, settings *settings, g *Gathering,
) (AppendInfo, error) {
	if int64(accepted.Size) > settings.SegmentBytes {
		return AppendInfo{}, kafka.Errorf(kerr.RecordListTooLarge,
			"the batch has %d bytes and a segment holds %d; send smaller batches or raise segment.bytes",
			accepted.Size, settings.SegmentBytes)
	}
	g.beforeAppend()
	a, l, err := p.acquireLeaderLogIf(epoch, g.leased)
	if err != nil {
		return AppendInfo{}, err
	}
	defer a.releaseLog()
	if err := p.checkRoute(w.Via); err != nil {
		return AppendInfo{}, err
	}
	if w.Acks == Replicated {
		if err := a.checkMinISR(); err != nil {
			return AppendInfo{}, err
		}
	}
	//rule:kip890-epoch-voids-guard
	// Under another leader the log may have been truncated, and with it the marker that would void the guard (KIP-890).
	if w.Guard.Verification != kafka.Unverified && w.Guard.Epoch != a.state.LeaderEpoch {
		return AppendInfo{}, kerr.NotLeaderForPartition
	}
	if w.MustFollow && !l.Records().Knows(accepted.Producer) && !w.Guard.Past.Exists() {
		return AppendInfo{}, kafka.Errorf(kerr.OutOfOrderSequenceNumber,
			"producer %d sent sequence %d ahead of a batch that it has yet to retry",
			accepted.Producer, accepted.BaseSequence)
	}
	guard := w.Guard
	guard.MustFollow = w.MustFollow
	appended, err := l.AppendGuarded(accepted, guard, a.state.LeaderEpoch, &settings.Config, g.at)
	if err != nil {
		return AppendInfo{}, a.kafkaError(err)
	}
	if !appended.Duplicate {
		p.topic.noteArrival(int64(accepted.Count))
	}
	info := a.afterAppend(l, &appended, w.Acks, g)
	if settings.LogAppendTime {
		info.AppendTime = appended.Timestamp
	}
	return info, nil
}

func (w *Write) accept(s *settings, g *Gathering) (batch.Accepted, error) {
	if w.Accepted != nil {
		return *w.Accepted, nil
	}
	g.beforeCheck(&w.Header)
	return batch.Accept(w.Header, w.Data, &s.rules, g.at)
}

// checkMinISR refuses a write that could not be acknowledged, before it is in the log. The caller shares roleMu.
func (p *awakePartition) checkMinISR() error {
	if inSync, needed := len(p.state.ISR), p.state.MinISR; inSync < needed {
		return kafka.Errorf(kerr.NotEnoughReplicas,
			"%d replicas are in sync and the topic needs %d; bring a broker back, or lower min.insync.replicas",
			inSync, needed)
	}
	return nil
}

// afterAppend starts the replication of a leader's new batch. The caller has acquired the log as leader.
func (p *awakePartition) afterAppend(l *store.Log, appended *log.Appended, acks Condition, g *Gathering) AppendInfo {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.SyncedEnd() >= appended.End { // as for a duplicate, which is in no round of the journal
		p.advanceHighWatermark()
	}
	if len(p.asLeader.followers) > 0 {
		p.notifyFollowers(g)
		p.scheduleISRCheck()
	}
	return AppendInfo{
		RequiredOffset: p.require(appended.End, acks), Base: appended.Base,
		LogStart:   appended.LogStart,
		AppendTime: kafka.NoTimestamp,
	}
}

// DeleteBefore serves DeleteRecords. It deletes the records below an offset, which is the high watermark if it is
// kafka.NoOffset. What it returns is reached when the low watermark is: all of the ISR has the new log start offset.
func (p *Partition) DeleteBefore(offset kafka.Offset) (RequiredOffset, error) {
	a, l, err := p.acquireLeaderLog(kafka.NoEpoch)
	if err != nil {
		return RequiredOffset{}, err
	}
	defer a.releaseLog()
	bounds, err := l.Records().Bounds()
	switch settings := p.topic.settings.Load(); {
	case err != nil:
		return RequiredOffset{}, a.kafkaError(err)
	case settings.Compact && !settings.Delete:
		return RequiredOffset{}, kafka.Errorf(kerr.PolicyViolation,
			"records cannot be deleted from a topic whose cleanup.policy is compact alone")
	case settings.Carrying:
		return RequiredOffset{}, kafka.Errorf(kerr.PolicyViolation,
			"records cannot be deleted while a resize moves the topic's keys, since older values could take their "+
				"place; wait until partita topic describe shows that it has ended")
	case offset == kafka.NoOffset:
		offset = bounds.HighWatermark
	case offset < 0:
		return RequiredOffset{}, kerr.OffsetOutOfRange
	}
	start, err := l.DeleteBefore(offset)
	if err != nil {
		return RequiredOffset{}, a.kafkaError(err)
	}
	return a.announceStart(start), nil
}

// announceStart follows a deletion. The caller has acquired the log as leader.
func (p *awakePartition) announceStart(start kafka.Offset) RequiredOffset {
	p.trimmed()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advanceLowWatermark()
	p.notifyWatchers()
	p.notifyFollowers(nil)
	return p.require(start, Deleted)
}
