package batch

import "github.com/partita-log/partita/internal/kafka"

// NewEmpty returns a batch without records or a producer, which spans the offsets from base up to end.
// There may be at most math.MaxInt32 of those.
func NewEmpty(base, end kafka.Offset, epoch kafka.Epoch, at kafka.Timestamp) (Header, []byte) {
	h := Header{
		Base: base, LastDelta: int32(end - base - 1), Epoch: epoch, BaseTimestamp: at, MaxTimestamp: at,
		Producer: kafka.NoProducer, ProducerEpoch: -1, BaseSequence: -1,
	}
	data := make([]byte, HeaderBytes)
	h.seal(data)
	return h, data
}
