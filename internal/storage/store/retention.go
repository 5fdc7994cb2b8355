package store

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// expiriesAtOnce lets many logs share the journal commit of their new start.
const expiriesAtOnce = 64

// expire is retention: it deletes the segments that retention.ms and retention.bytes no longer keep.
func (l *Log) expire(policy *log.Config, now kafka.Timestamp) error {
	if guard := l.store.guard; guard != nil {
		if !guard.MayExpire(l.id) {
			return nil
		}
		defer guard.Trimmed(l.id)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.deleteBefore(l.Records().Expired(policy, now))
	return err
}
