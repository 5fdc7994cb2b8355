package store

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/journal"
	"github.com/partita-log/partita/internal/storage/log"
)

// host is the side of a Log that faces the layers below. It implements log.Host and journal.Waiter.
type host struct{ log *Log }

func (h host) Owner() datafile.Owner { return h.log.id.Owner() }

func (h host) Reader() datafile.Reader { return h.log.store.reader }

func (h host) Write(
	data []byte, end kafka.Offset, flags journal.Flags, policy *log.Config,
) (datafile.Position, error) {
	l, s := h.log, h.log.store
	l.mark(changed) // first, so that a checkpoint which finds the file closed finds the log listed
	record := journal.Record{Kind: journal.Append, Flags: flags, Owner: l.id.Owner(), Offset: end, Data: data}
	// Without log.sync, a topic that sets flush.messages or flush.ms still syncs every write.
	at, err := s.journal.Append(&l.member, &record, s.sync || policy.FlushByCount || policy.FlushByTime)
	switch {
	case err == nil || s.Err() != nil:
	case disk.IsFull(err):
		s.reserve.Release()
		return 0, ErrFull
	default:
		s.noteFailedWrite(err)
	}
	return at, err
}

func (h host) Reached(end kafka.Offset) {
	l := h.log
	// A later append that skipped its sync may have gone further already.
	for old := l.synced.Load(); old < int64(end) && !l.synced.CompareAndSwap(old, int64(end)); {
		old = l.synced.Load()
	}
	l.tellListener()
}

func (l *Log) tellListener() {
	if listener := l.listener.Load(); listener != nil {
		(*listener).Synced()
	}
}

func (h host) Aborts(from kafka.Offset, visit func(log.Abort) bool) error {
	s := h.log.store
	err := scanAborts(s.tables, h.log.id, from, visit)
	if isFatal(err) {
		return s.fail(err)
	}
	return err
}

func (h host) Damaged(damage *log.Damage) {
	l, s := h.log, h.log.store
	s.logger.Error("found damaged records", "replica", l.id, "error", damage)
	l.mark(changed)
	s.checkpointSoon.raise()
	s.damaged.add(l.id)
	s.attendNow.raise()
}

func (h host) Visit(do func(*log.Log) error) error {
	return h.log.store.visit(h.log.id, func(l *Log) error { return do(l.records.Load()) })
}
