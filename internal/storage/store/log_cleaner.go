package store

import (
	"errors"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
)

func (s *Store) cleaningDue(summary log.Summary, policy *log.Config) kafka.Timestamp {
	if !s.settings().CleanerEnable {
		return log.Never
	}
	return summary.CleaningDue(policy)
}

// compact is one pass of the log cleaner. It needs room for a segment, so on a full disk it leaves the reserve to
// those who free space for sure.
func (l *Log) compact(policy *log.Config, now kafka.Timestamp) error {
	s := l.store
	if s.Full() {
		return nil
	}
	err := l.Records().Compact(s.maintaining, policy, s.settings().CleanerBufferBytes, now, l.leftGarbage)
	if disk.IsFull(err) {
		return errors.Join(ErrFull, err)
	}
	return err
}
