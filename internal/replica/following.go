package replica

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// use returns the log while the partition still has this role. On success the caller must call the partition's done.
func (w *following) use() (*store.Log, error) {
	p := w.partition
	p.roleMu.RLock()
	if p.following != w { // written under both of the partition's locks
		return p.use(kerr.FencedLeaderEpoch)
	}
	return p.use(nil)
}

// tell adds to the frame what the leader should hear of the partition.
func (w *following) tell(frame []byte) []byte {
	f := w.fetcher
	f.mu.Lock()
	m := message{Kind: kindUnsubscribe, Handle: w.handle, End: w.damagedAt}
	subscribed, wanted := f.live[w.handle] == w, !w.ended && !w.paused
	if !subscribed && w.handle != 0 {
		frame = m.appendTo(frame)
		w.handle = 0
		w.damagedAt = kafka.NoOffset
	}
	f.mu.Unlock()
	if !wanted {
		return frame
	}

	// Under the role, all that the log holds is this leader's, or will be checked by it.
	l, err := w.use()
	if err != nil {
		w.failed(err)
		return frame
	}
	defer w.partition.done()
	tail, err := l.Records().Tail()
	if err == nil && !subscribed && !f.manager.Store.Admits(&w.partition.topic.settings.Load().Config) {
		err = store.ErrFull
	}
	if err != nil {
		w.failed(err)
		return frame
	}
	m.Kind = kindProgress
	m.Start = tail.Start
	m.Synced = l.SyncedEnd()
	if !subscribed {
		m.Kind = kindSubscribe
		m.Handle = w.subscribe()
		m.InTransaction = l.Records().HasOpenTransaction()
		m.Replica = w.partition.id
		m.Epoch = w.epoch
		m.LastEpoch = tail.Epoch
		m.End = tail.End
	}
	return m.appendTo(frame)
}

func (w *following) subscribe() handle {
	f := w.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastHandle++
	w.handle, f.live[f.lastHandle] = f.lastHandle, w
	return w.handle
}

// failed rests after any error but the end of the role.
func (w *following) failed(err error) {
	if !errors.Is(w.partition.refusal(err), kerr.FencedLeaderEpoch) {
		w.rest(kafka.NoOffset)
	}
}

// synced follows a rise of the log's synced end. The caller holds the partition's lock.
func (w *following) synced() {
	w.advance()
	w.change(func() {})
}

// advance moves the watermark towards the leader's, and returns it. The caller holds the partition's lock.
func (w *following) advance() kafka.Offset {
	watermark, _, err := w.partition.log.Load().AdvanceWatermark(w.watermark, now())
	if err != nil {
		w.partition.noteFailure(err)
	}
	return watermark
}

// append copies the leader's batches, and reports whether the leader's start has moved.
func (w *following) append(m *message) (startMoved bool) {
	p := w.partition
	l, err := w.use()
	if err != nil {
		w.failed(err)
		return false
	}
	defer p.done()
	before := l.SyncedEnd()
	if len(m.Data) > 0 {
		if err := l.AppendCopy(m.Data, m.Keyed, &p.topic.settings.Load().Config, now()); err != nil {
			w.refused(l, err)
			return false
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	w.watermark = m.Watermark
	if l.SyncedEnd() > before { // without log.sync, no group commit will say so
		w.change(func() {})
	}
	// A log's start cannot pass its watermark. One that is catching up gets further with a later message.
	w.start = min(m.Start, w.advance())
	bounds, _ := l.Records().Bounds() // advance has noted a failure
	return w.start > bounds.Start
}

func (w *following) refused(l *store.Log, err error) {
	p := w.partition
	bounds, _ := l.Records().Bounds()
	switch {
	case errors.As(err, new(*log.BadCopy)):
		p.topic.manager.Logger.Error("the leader sent damaged records",
			"topic", p.topic.Name, "partition", p.id.Partition, "leader", w.fetcher.leader, "error", err)
		w.rest(bounds.End)
		// It is empty, and starts within one of the leader's batches.
	case errors.Is(err, log.ErrOverlap) && bounds.Start == bounds.End:
		w.failed(l.Restart(0, now()))
	default:
		w.failed(err)
	}
}

func (w *following) deleteBeforeStart() error {
	p := w.partition
	l, err := w.use()
	if err == nil {
		defer p.done()
		p.mu.Lock()
		start := w.start
		p.mu.Unlock()
		_, err = l.DeleteBefore(start)
	}
	if err != nil {
		w.failed(err)
	}
	w.change(func() {})
	return nil
}

// realign does what the leader has ordered, and subscribes again.
func (w *following) realign(order *message) error {
	l, err := w.use()
	if err == nil {
		defer w.partition.done()
		if order.Kind == kindRestart {
			err = l.Restart(order.Start, now())
		} else {
			err = w.truncate(l, order.LastEpoch, order.End)
		}
	}
	if err != nil {
		w.failed(err)
	} else {
		w.resume()
	}
	return nil
}

// truncate cuts the log to where the leader says that an epoch ended, or where
// it ended here if that is sooner. The next subscription then compares the
// epoch before, until both agree (KIP-101, KIP-279). The replica's own watermark
// plays no part: it lags, and records above it may have been acknowledged.
func (w *following) truncate(l *store.Log, epoch kafka.Epoch, leaderEnd kafka.Offset) error {
	end := leaderEnd
	if epoch != kafka.NoEpoch {
		_, ownEnd := l.Records().EpochEnd(epoch)
		end = min(end, ownEnd)
	}
	p := w.partition
	bounds, err := l.Records().Bounds()
	if err != nil {
		return err
	}
	if end < bounds.Watermark {
		p.topic.manager.Logger.Warn("dropping records that were acknowledged but that the leader lacks",
			"topic", p.topic.Name, "partition", p.id.Partition, "from", end, "to", bounds.Watermark-1,
			"leader", w.fetcher.leader)
	}
	if end >= bounds.End { // the epoch that it ends in has no records left, as after retention
		return l.Restart(0, now())
	}
	return l.Truncate(end, now())
}
