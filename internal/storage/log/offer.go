package log

import (
	"errors"

	"github.com/partita-log/partita/internal/kafka"
)

// maxOfferBytes bounds an offer, unless its first batch is larger.
const maxOfferBytes = 4 << 20

// Need asks another replica for the batches that end above From, and not above To.
type Need struct {
	From, To  kafka.Offset
	LastEpoch kafka.Epoch // of the log that asks
}

// Offer is what a replica has of a Need, from its start up to Next.
type Offer struct {
	Next kafka.Offset
	// Intact means that Data has every batch that the replica holds there. Otherwise it has none of them to give.
	Intact bool
	Data   []byte

	// The replica's latest epoch up to the Need's, and where that ends. They tell how far the two logs agree.
	Epoch    kafka.Epoch
	EpochEnd kafka.Offset
	// Compaction has seen every key below CleanedTo, and has taken no marker at or above UnmarkedTo.
	CleanedTo, UnmarkedTo kafka.Offset
}

// Offer answers a Need, with verified batches.
func (l *Log) Offer(n Need) (Offer, error) {
	truncationEpoch := l.TruncationEpoch()
	o := Offer{Next: n.To}
	o.Epoch, o.EpochEnd = l.EpochEnd(n.LastEpoch)
	before, err := l.Bounds()
	before.Start = l.LocalStart()
	switch {
	case err != nil || n.From >= min(n.To, before.End):
		return o, err
	case n.From < before.Start:
		o.Next = min(n.To, before.Start)
		return o, nil
	}
	next, err := l.gatherOffer(&o, n.From, min(n.To, before.End))
	damage, damaged := errors.AsType[*Damage](err)
	switch {
	case damaged && next == n.From:
		o.Next = min(damage.To, n.To)
	case err != nil && !damaged:
		return Offer{}, err
	default:
		o.Next, o.Intact = next, true
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.truncationEpoch != truncationEpoch || l.localStart() > n.From { // what has gone must not pass for a gap
		return Offer{}, errMoved
	}
	o.CleanedTo, o.UnmarkedTo = l.cleanedTo, l.unmarkedTo
	return o, nil
}

// gatherOffer adds the batches between two offsets while there is room, and returns how far it has come.
func (l *Log) gatherOffer(o *Offer, from, to kafka.Offset) (kafka.Offset, error) {
	for from < to {
		v, ok, err := l.viewAbove(from, to)
		if !ok {
			return to, err
		}
		full := false
		err = v.walkFrom(from, func(c *cursor) bool {
			full = len(o.Data) > 0 && len(o.Data)+c.Size > maxOfferBytes
			if !full {
				o.Data, from = append(o.Data, c.data...), c.End()
			}
			return !full
		})
		if err != nil || full {
			return from, l.conclude(err)
		}
		from = min(v.end, to)
	}
	return to, nil
}

// agreesUpTo returns the offset below which the offering log has the same history as this one. Two logs that have a
// batch of the same epoch at the same offset agree up to there (KIP-101).
func (l *Log) agreesUpTo(o *Offer) kafka.Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, e := range l.epochs {
		switch {
		case e.epoch != o.Epoch:
		case i+1 < len(l.epochs):
			return min(o.EpochEnd, l.epochs[i+1].offset)
		default:
			return min(o.EpochEnd, l.End)
		}
	}
	return 0
}
