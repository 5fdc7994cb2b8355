package replica

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/store"
)

// A frame is a series of messages. All but hello, credit and steps concern one
// subscription, which the follower names with a handle that it never reuses
// on that stream. So what was under way for an earlier role is simply ignored.
//
// Nodes of different releases share streams, so the numbers of the kinds and the order of their fields must stay.
const (
	// From the follower.
	kindHello envelope.Kind = 1 + iota // it runs under BrokerEpoch
	// To Replica in leader Epoch; its log has Start and End, is synced to Synced, ends in LastEpoch,
	// and may be InTransaction.
	kindSubscribe
	kindProgress    // its log now has Start, and is synced to Synced
	kindUnsubscribe // End is NoOffset, or where it got damaged batches, which a leader of level 1 then checks
	kindCredit      // it is ready for more throttled batches

	// From the leader. After the last two the subscription is over.
	kindBatches  // Data follows what was sent before; the leader's log has Start, and HighWatermark
	kindDiverged // the follower's last epoch is not the leader's: LastEpoch ended at End
	// The leader no longer has what the follower needs next, or what it has; it must begin again at Start.
	kindTruncateFully

	kindPing // from either

	// From the follower, at level 2. It is how a kindSubscribe that is Full is encoded.
	kindSubscribeFull
	// From the leader, at level 2. The batches that follow may stand behind gates from as late as the index Steps.
	kindSteps
	// From the leader, at level 2. The follower needs records that only the bucket has. It must take the archive that
	// Data describes for its log, and subscribe again.
	kindAdopt
)

// handle names a subscription on one stream. Zero is none.
type handle uint64

// message has the fields of every kind. Each kind encodes only its own.
type message struct {
	Kind   envelope.Kind
	Handle handle

	Replica          store.ReplicaID
	BrokerEpoch      metadata.Index
	Steps            metadata.Index
	Epoch, LastEpoch kafka.Epoch
	Start, End       kafka.Offset
	Synced           kafka.Offset
	HighWatermark    kafka.Offset
	Keyed, Throttled bool
	InTransaction    bool
	Full             bool // the follower's disk is, so it wants to hear of the log's bounds, but no batches
	Data             []byte
}

func appendNumbers[T ~int32 | ~int64 | ~uint64](dst []byte, numbers ...T) []byte {
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, int64(n))
	}
	return dst
}

// appendTo encodes m. For kindBatches it stops before the data, which the caller adds behind its length.
func (m *message) appendTo(dst []byte) []byte {
	kind := m.Kind
	if m.Full {
		kind = kindSubscribeFull
	}
	dst = appendNumbers(append(dst, byte(kind), 0), m.Handle)
	switch m.Kind {
	case kindHello:
		dst = appendNumbers(dst, m.BrokerEpoch)
	case kindSteps:
		dst = appendNumbers(dst, m.Steps)
	case kindSubscribe:
		dst = append(dst, m.Replica.Topic[:]...)
		dst = appendNumbers(dst, m.Replica.Partition)
		dst = appendNumbers(dst, m.Replica.AssignedAt)
		dst = appendNumbers(dst, m.Epoch, m.LastEpoch)
		dst = appendNumbers(dst, m.Start, m.End, m.Synced)
		dst = kbin.AppendBool(dst, m.InTransaction)
	case kindProgress:
		dst = appendNumbers(dst, m.Start, m.Synced)
	case kindUnsubscribe:
		dst = appendNumbers(dst, m.End)
	case kindBatches:
		dst = appendNumbers(dst, m.Start, m.HighWatermark)
		dst = kbin.AppendBool(dst, m.Keyed)
		dst = kbin.AppendBool(dst, m.Throttled)
	case kindDiverged:
		dst = appendNumbers(dst, m.LastEpoch)
		dst = appendNumbers(dst, m.End)
	case kindTruncateFully:
		dst = appendNumbers(dst, m.Start)
	case kindAdopt:
		dst = kbin.AppendBytes(dst, m.Data)
	}
	return dst
}

var errCutOff = errors.New("a replication message is cut off")

// eachMessage visits the messages of a frame. Their data points into it.
func eachMessage(frame []byte, visit func(*message) error) error {
	in := kbin.Reader{Src: frame}
	offset := func() kafka.Offset { return kafka.Offset(in.Varlong()) }
	epoch := func() kafka.Epoch { return kafka.Epoch(in.Varlong()) }
	var m message
	for len(in.Src) > 0 {
		m = message{Kind: envelope.Kind(in.Int8())}
		if m.Kind == kindSubscribeFull {
			m.Kind, m.Full = kindSubscribe, true
		}
		if version := envelope.Version(in.Int8()); m.Kind < kindHello || m.Kind > kindAdopt || version != 0 {
			return fmt.Errorf("replication: %w", envelope.Unknown(m.Kind, version))
		}
		m.Handle = handle(in.Varlong())
		switch m.Kind {
		case kindHello:
			m.BrokerEpoch = metadata.Index(in.Varlong())
		case kindSteps:
			m.Steps = metadata.Index(in.Varlong())
		case kindSubscribe:
			m.Replica = store.ReplicaID{
				Topic: in.Uuid(), Partition: kafka.Partition(in.Varlong()), AssignedAt: metadata.Index(in.Varlong()),
			}
			m.Epoch = epoch()
			m.LastEpoch = epoch()
			m.Start = offset()
			m.End = offset()
			m.Synced = offset()
			m.InTransaction = in.Bool()
		case kindProgress:
			m.Start = offset()
			m.Synced = offset()
		case kindUnsubscribe:
			m.End = offset()
		case kindBatches:
			m.Start = offset()
			m.HighWatermark = offset()
			m.Keyed = in.Bool()
			m.Throttled = in.Bool()
			m.Data = in.Bytes()
		case kindDiverged:
			m.LastEpoch = epoch()
			m.End = offset()
		case kindTruncateFully:
			m.Start = offset()
		case kindAdopt:
			m.Data = in.Bytes()
		}
		if !in.Ok() {
			return errCutOff
		}
		if err := visit(&m); err != nil {
			return err
		}
	}
	return nil
}
