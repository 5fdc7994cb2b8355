package record

import (
	"fmt"

	"github.com/partita-log/partita/internal/coordinator/extra"
	"github.com/partita-log/partita/internal/kafka"
)

// Txn is the transaction that a batch of commits belongs to.
type Txn struct {
	Producer kafka.ProducerID
	Epoch    kafka.ProducerEpoch
	Guard    kafka.VerificationGuard // for the append; it is not stored
}

// Pending is a commit that counts only if its transaction commits.
type Pending struct {
	Commit
	Txn *Txn
}

// Encode returns an ordinary commit. Its batch names the transaction.
func (p Pending) Encode(layout extra.Layout) Raw {
	raw := p.Commit.Encode(layout)
	raw.Txn = p.Txn
	return raw
}

func decodePending(raw Raw) (Entry, error) {
	entry, err := Decode(Raw{Key: raw.Key, Value: raw.Value, Headers: raw.Headers})
	if err != nil {
		return nil, err
	}
	commit, ok := entry.(Commit)
	if !ok || commit.Value == nil {
		return nil, fmt.Errorf("a transaction holds a record that is no commit: %w", ErrUnknownFormat)
	}
	return Pending{commit, new(*raw.Txn)}, nil
}

// Marker is the marker of a transaction.
type Marker kafka.Marker

// Encode leaves the bytes to the log.
func (e Marker) Encode(extra.Layout) Raw { return Raw{Marker: new(kafka.Marker(e))} }
