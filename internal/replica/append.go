package replica

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/batch"
	"github.com/partita-log/partita/internal/kafka"
)

// Receipt is for a batch that is in the leader's log. It is safe only once its Mark has been reached.
type Receipt struct {
	Mark
	Base, LogStart kafka.Offset
	AppendTime     kafka.Timestamp // NoTimestamp unless the topic uses LogAppendTime
}

// Append checks a batch that batch.Frame has passed, and writes it, patching
// data. The retry of a recent batch gets the original's receipt. After an error nothing was written.
func (p *Partition) Append(epoch kafka.Epoch, h batch.Header, data []byte) (Receipt, error) {
	settings, at := p.topic.settings.Load(), now()
	accepted, err := batch.Accept(h, data, &settings.rules, at)
	if err != nil {
		return Receipt{}, err
	}
	if int64(h.Size) > settings.SegmentBytes {
		return Receipt{}, kafka.Errorf(kerr.RecordListTooLarge, "the batch has %d bytes and a segment holds %d; send smaller batches or raise segment.bytes", h.Size, settings.SegmentBytes)
	}
	l, err := p.lead(epoch)
	if err != nil {
		return Receipt{}, err
	}
	defer p.done()
	appended, err := l.Append(&accepted, p.role.epoch, &settings.Policy, at)
	if err != nil {
		return Receipt{}, p.refusal(err)
	}
	receipt := Receipt{Mark: Mark{p, p.role.epoch, appended.End}, Base: appended.Base, LogStart: appended.LogStart, AppendTime: kafka.NoTimestamp}
	if settings.LogAppendTime {
		receipt.AppendTime = appended.Timestamp
	}
	if l.SyncedEnd() >= appended.End { // no group commit will follow
		p.Synced()
	}
	return receipt, nil
}

// DeleteBefore deletes the records below an offset, which is the watermark if it is kafka.NoOffset, and returns the log's start.
func (p *Partition) DeleteBefore(offset kafka.Offset) (kafka.Offset, error) {
	l, err := p.lead(kafka.NoEpoch)
	if err != nil {
		return 0, err
	}
	defer p.done()
	bounds, err := l.Records().Bounds()
	switch {
	case err != nil:
		return 0, p.refusal(err)
	case !p.topic.settings.Load().Delete && p.topic.settings.Load().Compact:
		return 0, kafka.Errorf(kerr.PolicyViolation, "records cannot be deleted from a topic whose cleanup.policy is compact alone")
	case offset == kafka.NoOffset:
		offset = bounds.Watermark
	case offset < 0:
		return 0, kerr.OffsetOutOfRange
	}
	start, err := l.DeleteBefore(offset)
	p.notify()
	return start, p.refusal(err)
}
