package store

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
)

// The kinds of journal record. All are at version 0.
const (
	kindAppend   envelope.Kind = 1 + iota // batches that end at Offset were written at a position of a segment
	kindDurable                           // the log was synced in place up to Offset
	kindTruncate                          // the log was truncated at Offset, which started TruncationEpoch
	kindStart                             // the log starts at Offset
	kindRemove                            // the replica was removed
)

// record is one event in the journal.
type record struct {
	Kind            envelope.Kind
	Replica         ReplicaID
	TruncationEpoch log.TruncationEpoch
	Offset          kafka.Offset

	// Only for kindAppend. The segment is of the record's truncation epoch.
	Base     kafka.Offset
	Position int64
	Data     []byte
}

var errBadRecord = errors.New("a record is cut off")

func (r *record) appendTo(dst []byte) []byte {
	dst = r.Replica.appendTo(append(dst, byte(r.Kind), 0))
	dst = be.AppendUint64(be.AppendUint32(dst, uint32(r.TruncationEpoch)), uint64(r.Offset))
	if r.Kind == kindAppend {
		dst = kbin.AppendBytes(be.AppendUint32(be.AppendUint64(dst, uint64(r.Base)), uint32(r.Position)), r.Data)
	}
	return dst
}

// eachRecord visits the records of one commit. Their data points into payload.
func eachRecord(payload []byte, visit func(*record) error) error {
	for in := (kbin.Reader{Src: payload}); len(in.Src) > 0; {
		r := record{Kind: envelope.Kind(in.Int8())}
		if version := envelope.Version(in.Int8()); r.Kind < kindAppend || r.Kind > kindRemove || version != 0 {
			return envelope.Unknown(r.Kind, version)
		}
		id := in.Span(replicaIDBytes)
		r.TruncationEpoch, r.Offset = log.TruncationEpoch(in.Uint32()), kafka.Offset(in.Int64())
		if r.Kind == kindAppend {
			r.Base = kafka.Offset(in.Int64())
			r.Position = int64(in.Uint32())
			r.Data = in.Bytes()
		}
		if !in.Ok() {
			return errBadRecord
		}
		r.Replica = parseReplicaID([replicaIDBytes]byte(id))
		if err := visit(&r); err != nil {
			return err
		}
	}
	return nil
}
