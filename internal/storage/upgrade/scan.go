package upgrade

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// scanner finds the good batches of a segment. A batch's checksum leaves out its offset, its length and its epoch, so
// those must also fit the batches around it, and what the catalogue says.
type scanner struct {
	*window
	stored  *segment     // its size is 0 if the catalogue does not know it
	limit   kafka.Offset // a truncation has voided what ends above it
	durable kafka.Offset // past the stored bytes, bad ones are damage below this offset, and else a torn write
	// epochOf returns the epoch that wrote an offset, as far as that was known before the scan, or NoEpoch.
	epochOf func(kafka.Offset) kafka.Epoch

	end      kafka.Offset // of the last good batch
	epoch    kafka.Epoch  // likewise
	goodTo   int64        // the position that follows it
	disputed int64        // a batch there is at odds with the one before, and either may be the wrong one; or 0
}

// found is a good batch. Its data lasts until the scan goes on.
type found struct {
	batch.Header
	data      []byte
	position  int64
	afterLoss bool // bad bytes precede it
}

// scan visits the good batches. Whether any are missing behind the last is for the caller to say.
func (s *scanner) scan(visit func(*found) error) error {
	for position := int64(0); position < s.size && s.end < s.limit; {
		b, good, err := s.judge(position)
		switch {
		case err != nil:
			return err
		case good:
			b.afterLoss = position > s.goodTo
			position += int64(b.Size)
			s.end, s.epoch, s.goodTo = b.End(), b.Epoch, position
			err = visit(&b)
		case position >= s.stored.size && s.end >= s.durable:
			return nil
		default:
			position, err = s.resume(position)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// header reports false unless what stands at a position may be the header of a batch that ends within the file.
func (s *scanner) header(position int64) (batch.Header, bool, error) {
	data, err := s.peek(position, batch.HeaderBytes)
	h, malformed := batch.ParseHeader(data)
	return h, err == nil && malformed == nil && position+int64(h.Size) <= s.size, err
}

func (s *scanner) judge(position int64) (b found, good bool, err error) {
	b.position = position
	b.Header, good, err = s.header(position)
	if !good || position > 0 && position == s.disputed || !s.fits(&b) {
		return b, false, err
	}
	b.data, err = s.read(position, int64(b.Size))
	if err != nil || batch.Verify(b.data) != nil {
		return b, false, err
	}
	if b.Base == s.end && b.Epoch == s.epoch {
		return b, true, nil
	}
	next, follows, err := s.header(position + int64(b.Size))
	return b, !follows || !s.refutes(&next, &b), err
}

// fits holds a batch against the one before it, and against the catalogue and the journal.
func (s *scanner) fits(b *found) bool {
	after := b.position + int64(b.Size)
	switch {
	case b.Base < s.end || b.End() > s.limit:
		return false
	case b.position >= s.stored.size:
		// The durable offset is always the end of a batch.
		return b.Base >= s.stored.end && b.Epoch >= s.epoch && (s.end >= s.durable || b.End() <= s.durable)
	case after > s.stored.size || b.End() > s.stored.end || (after == s.stored.size) != (b.End() == s.stored.end):
		return false
	}
	epoch := s.epochOf(b.End() - 1)
	return epoch == kafka.NoEpoch || epoch == b.Epoch
}

// refutes reports whether the next batch shows that the offset or the epoch of b has grown.
func (s *scanner) refutes(next *batch.Header, b *found) bool {
	if b.position >= s.stored.size && s.epoch <= next.Epoch && next.Epoch < b.Epoch {
		return true
	}
	earliestEnd := s.end + b.End() - b.Base
	if next.Base >= b.End() || next.Base < earliestEnd { // the two agree, or the next cannot be right
		return false
	}
	if next.Base > earliestEnd {
		s.disputed = b.position + int64(b.Size)
	}
	return true
}

// resume returns where the batches may go on after a bad one, or the file's size.
func (s *scanner) resume(bad int64) (int64, error) {
	// Its length is most likely right. That is the safer way, since a record's value may itself hold a batch.
	h, ok, err := s.header(bad)
	if ok {
		ok, err = s.isBoundary(bad + int64(h.Size))
	}
	if ok || err != nil {
		return bad + int64(h.Size), err
	}
	for position := bad + 1; position+batch.HeaderBytes <= s.size; position++ {
		data, err := s.read(position, batch.HeaderBytes)
		if err != nil {
			return 0, err
		}
		if !batch.HasMagic(data) {
			continue
		}
		b, ok, err := s.judge(position)
		if ok && b.Base > s.end && b.End() != s.durable && b.End() != s.limit {
			ok, err = s.isBoundary(position + int64(b.Size))
		}
		if ok && b.Base > s.end || err != nil {
			return position, err
		}
	}
	return s.size, nil
}

// isBoundary reports whether the batches end at a position, or an intact one begins there.
func (s *scanner) isBoundary(position int64) (bool, error) {
	if position == s.size || position == s.stored.size {
		return true, nil
	}
	h, ok, err := s.header(position)
	if !ok {
		return false, err
	}
	data, err := s.read(position, int64(h.Size))
	return err == nil && batch.Verify(data) == nil, err
}
