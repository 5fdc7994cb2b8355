package replica

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// followerState is a partition's time as a follower in one leader epoch. Within it, it may subscribe many times:
// after a truncation, a failure, or the loss of the stream.
type followerState struct {
	fetcher   *replicaFetcher
	partition *Partition
	epoch     kafka.Epoch

	// The partition's lock guards these.
	leaderHighWatermark kafka.Offset // as last heard; it may be above this log's end
	leaderStart         kafka.Offset // as last heard, but never above this log's high watermark

	// The fetcher's lock guards these.
	handle    handle       // as the leader knows it; 0 if it does not
	damagedAt kafka.Offset // where the leader sent bad batches, or NoOffset
	queued    bool         // it is in the fetcher's queue
	paused    bool         // it must not subscribe yet
	ended     bool         // the role is over; only the unsubscription is left to send
}

// end gives up the subscription for good.
func (fs *followerState) end() {
	fs.change(func() {
		fs.ended = true
		delete(fs.fetcher.partitions, fs)
		delete(fs.fetcher.live, fs.handle)
	})
}

// change edits the state under the fetcher's lock, and has the leader told of the result.
func (fs *followerState) change(edit func()) {
	f := fs.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	f.enqueue(fs)
}

// pause gives up the subscription. Whatever is under way for it will be ignored.
func (fs *followerState) pause() {
	fs.change(func() {
		fs.paused = true
		delete(fs.fetcher.live, fs.handle)
	})
}

func (fs *followerState) resume() { fs.change(func() { fs.paused = false }) }

// backOff pauses until the next ping, so that a lasting fault does not spin.
func (fs *followerState) backOff(damagedAt kafka.Offset) {
	fs.change(func() {
		f := fs.fetcher
		fs.paused = true
		fs.damagedAt = damagedAt
		f.backingOff = append(f.backingOff, fs)
		delete(f.live, fs.handle)
	})
}

// scheduleReport has the leader told of the log's present start and synced end.
func (fs *followerState) scheduleReport() { fs.change(func() {}) }

// acquireLog returns the log while the partition still has this role, which fences what a deposed leader sent.
// On success the caller must call the partition's releaseLog.
func (fs *followerState) acquireLog() (*store.Log, error) {
	p := fs.partition
	p.roleMu.RLock()
	if p.asFollower != fs { // written under both of the partition's locks
		return p.finishAcquire(kerr.FencedLeaderEpoch)
	}
	return p.finishAcquire(nil)
}

// appendReport adds to the frame what the leader should hear of the partition: the end of a subscription, a new one,
// or an acknowledgement.
func (fs *followerState) appendReport(frame []byte) []byte {
	f := fs.fetcher
	f.mu.Lock()
	m := message{Kind: kindUnsubscribe, Handle: fs.handle, End: fs.damagedAt}
	subscribed, wanted := f.live[fs.handle] == fs, !fs.ended && !fs.paused
	if !subscribed && fs.handle != 0 {
		frame = m.appendTo(frame)
		fs.handle = 0
		fs.damagedAt = kafka.NoOffset
	}
	f.mu.Unlock()
	if !wanted {
		return frame
	}

	// Under the role, all that the log holds is this leader's, or will be checked by it.
	l, err := fs.acquireLog()
	if err != nil {
		fs.failed(err)
		return frame
	}
	defer fs.partition.releaseLog()
	tail, err := l.Records().Tail()
	if err == nil && !subscribed && !f.manager.Store.Admits(&fs.partition.topic.settings.Load().Config) {
		err = store.ErrFull
	}
	if err != nil {
		fs.failed(err)
		return frame
	}
	m.Kind = kindProgress
	m.Start = tail.Start
	m.Synced = l.SyncedEnd()
	if !subscribed {
		m.Kind = kindSubscribe
		m.Handle = fs.subscribe()
		m.InTransaction = l.Records().HasOpenTransaction()
		m.Replica = fs.partition.id
		m.Epoch = fs.epoch
		m.LastEpoch = tail.Epoch
		m.End = tail.End
	}
	return m.appendTo(frame)
}

// subscribe returns a new handle, and wants the batches that come under it.
func (fs *followerState) subscribe() handle {
	f := fs.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastHandle++
	fs.handle = f.lastHandle
	f.live[fs.handle] = fs
	return fs.handle
}

// failed backs off after any error but the end of the role.
func (fs *followerState) failed(err error) {
	if !errors.Is(fs.partition.kafkaError(err), kerr.FencedLeaderEpoch) {
		fs.backOff(kafka.NoOffset)
	}
}

// onSynced follows a rise of the log's synced end. The caller holds the partition's lock.
func (fs *followerState) onSynced() {
	fs.advanceHighWatermark()
	fs.scheduleReport()
}

// advanceHighWatermark moves the high watermark towards the leader's, as far as the log is synced, and returns it.
// The caller holds the partition's lock.
func (fs *followerState) advanceHighWatermark() kafka.Offset {
	watermark, _, err := fs.partition.log.Load().AdvanceHighWatermark(fs.leaderHighWatermark, now())
	if err != nil {
		fs.partition.noteFailure(err)
	}
	return watermark
}

// append copies the leader's batches, and reports whether the leader's start has moved.
func (fs *followerState) append(m *message) (startMoved bool) {
	p := fs.partition
	l, err := fs.acquireLog()
	if err != nil {
		fs.failed(err)
		return false
	}
	defer p.releaseLog()
	before := l.SyncedEnd()
	if len(m.Data) > 0 {
		if err := l.AppendCopy(m.Data, m.Keyed, &p.topic.settings.Load().Config, now()); err != nil {
			fs.appendFailed(l, err)
			return false
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	fs.leaderHighWatermark = m.HighWatermark
	if l.SyncedEnd() > before { // without log.sync, no group commit will say so
		fs.scheduleReport()
	}
	// A log's start cannot pass its high watermark. One that is catching up gets further with a later message.
	fs.leaderStart = min(m.Start, fs.advanceHighWatermark())
	bounds, _ := l.Records().Bounds() // advance has noted a failure
	return fs.leaderStart > bounds.Start
}

// appendFailed has the partition subscribe again after a while, from the end of what its log did take.
func (fs *followerState) appendFailed(l *store.Log, err error) {
	p := fs.partition
	bounds, _ := l.Records().Bounds()
	switch {
	case errors.As(err, new(*log.BadCopy)):
		p.topic.manager.Logger.Error("the leader sent damaged records",
			"topic", p.topic.Name, "partition", p.id.Partition, "leader", fs.fetcher.leader, "error", err)
		fs.backOff(bounds.End)
	case errors.Is(err, log.ErrOverlap) && bounds.Start == bounds.End:
		// It is empty, and starts within one of the leader's batches.
		fs.failed(l.TruncateFullyAndStartAt(0, now()))
	default:
		fs.failed(err)
	}
}

// deleteBeforeStart takes up the leader's log start offset (KIP-107). It returns no error, which would end the
// stream for every partition.
func (fs *followerState) deleteBeforeStart() error {
	p := fs.partition
	l, err := fs.acquireLog()
	if err == nil {
		defer p.releaseLog()
		p.mu.Lock()
		start := fs.leaderStart
		p.mu.Unlock()
		_, err = l.DeleteBefore(start)
	}
	if err != nil {
		fs.failed(err)
	}
	fs.scheduleReport()
	return nil
}
