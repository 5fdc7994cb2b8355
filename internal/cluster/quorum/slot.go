package quorum

import (
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/storage/disk"
)

// slot is a key of the table. Its value is one of Raft's own messages, in an envelope.
type slot struct {
	key  []byte
	kind envelope.Kind
	name string
}

// The kinds of record in the table. A membership is part of an entry or of the snapshot.
const (
	kindHardState envelope.Kind = iota + 1
	kindSnapshot
	kindEntry
	kindDirectory
	kindMembership
)

const (
	recordVersion envelope.Version = 0
	entryPrefix                    = "e"
)

var (
	hardStateSlot = slot{[]byte("h"), kindHardState, "the election state"}
	snapshotSlot  = slot{[]byte("s"), kindSnapshot, "the snapshot"}
)

func entrySlot(index uint64) slot {
	return slot{binary.BigEndian.AppendUint64([]byte(entryPrefix), index), kindEntry, fmt.Sprintf("entry %d", index)}
}

func (s slot) seal(message proto.Message) ([]byte, error) {
	body, err := proto.Marshal(message)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", s.name, err)
	}
	return envelope.Seal(s.kind, recordVersion, body), nil
}

func (s slot) put(w disk.Writer, message proto.Message) error {
	sealed, err := s.seal(message)
	if err != nil {
		return err
	}
	return w.Put(s.key, sealed)
}

func (s slot) get(r disk.Reader, into proto.Message) error { return s.decode(r.Get(s.key), into) }

func (s slot) decode(sealed []byte, into proto.Message) error {
	if sealed == nil {
		return fmt.Errorf("%s is missing", s.name)
	}
	body, err := envelope.OpenAs(s.kind, recordVersion, sealed)
	if err == nil {
		err = proto.Unmarshal(body, into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}
