package quorum

import (
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/partita-log/partita/internal/disk"
	"github.com/partita-log/partita/internal/envelope"
)

// slot is a key of the table. Its value is one of Raft's own messages, in an envelope.
type slot struct {
	key  []byte
	kind envelope.Kind
	name string
}

const (
	slotVersion envelope.Version = 0
	entryPrefix                  = "e"
)

var (
	hardStateSlot = slot{[]byte("h"), 1, "the election state"}
	snapshotSlot  = slot{[]byte("s"), 2, "the snapshot"}
)

func entrySlot(index uint64) slot {
	return slot{binary.BigEndian.AppendUint64([]byte(entryPrefix), index), 3, fmt.Sprintf("entry %d", index)}
}

func (s slot) put(w disk.Writer, message proto.Message) error {
	body, err := proto.Marshal(message)
	if err != nil {
		return fmt.Errorf("encode %s: %w", s.name, err)
	}
	return w.Put(s.key, envelope.Seal(s.kind, slotVersion, body))
}

func (s slot) get(r disk.Reader, into proto.Message) error {
	sealed := r.Get(s.key)
	if sealed == nil {
		return fmt.Errorf("%s is missing", s.name)
	}
	return s.decode(sealed, into)
}

func (s slot) decode(sealed []byte, into proto.Message) error {
	body, err := envelope.OpenAs(s.kind, slotVersion, sealed)
	if err == nil {
		err = proto.Unmarshal(body, into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}
