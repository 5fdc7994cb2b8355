package store

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// AppendCopy is Append for batches from the leader's log.
func (l *Log) AppendCopy(data []byte, keyed bool, policy *log.Config, now kafka.Timestamp) error {
	_, err := l.write(data, policy, func(records *log.Log) (log.Appended, error) {
		return records.AppendCopy(data, keyed, policy, now)
	})
	return err
}

// TruncateFullyAndStartAt durably empties the log, and makes it start at an offset.
// A crash may leave it empty at offset 0.
func (l *Log) TruncateFullyAndStartAt(start kafka.Offset, now kafka.Timestamp) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.truncate(0, now); err != nil || start == 0 {
		return err
	}
	return l.change(record{Kind: kindStart, TruncationEpoch: l.Records().TruncationEpoch(), Offset: start},
		func() error {
			l.Records().SkipTo(start)
			l.synced.Store(int64(start))
			return nil
		})
}
