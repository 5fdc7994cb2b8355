package log

import (
	"crypto/sha256"
	"hash/maphash"

	"github.com/partita-log/partita/internal/kafka"
)

// keyMap holds the latest offset of each key in a fixed amount of memory. It
// stores 128 bits of a key's SHA-256, so that nobody can make two keys collide
// and have compaction drop another's record.
type keyMap struct {
	slots []keySlot
	room  int
	seed  maphash.Seed
}

type keySlot struct {
	digest [16]byte
	next   kafka.Offset // the offset plus one, so that the zero slot is free
}

const (
	keySlotBytes = 24
	minKeySlots  = 16
)

// newKeyMap returns a map for that many keys, or for as many as fit in maxBytes.
func newKeyMap(keys, maxBytes int64) *keyMap {
	slots := max(min(keys+keys/4+1, maxBytes/keySlotBytes), minKeySlots)
	return &keyMap{slots: make([]keySlot, slots), room: int(slots - (slots+9)/10), seed: maphash.MakeSeed()}
}

// slot returns the key's slot, or the free one where it belongs.
func (m *keyMap) slot(key []byte) (*keySlot, [16]byte) {
	sum := sha256.Sum256(key)
	digest := [16]byte(sum[:])
	size := uint64(len(m.slots))
	for i := maphash.Bytes(m.seed, digest[:]) % size; ; i = (i + 1) % size {
		if slot := &m.slots[i]; slot.next == 0 || slot.digest == digest {
			return slot, digest
		}
	}
}

// put reports false, and changes nothing, if the key is new and the map is full.
func (m *keyMap) put(key []byte, offset kafka.Offset) bool {
	slot, digest := m.slot(key)
	if slot.next == 0 {
		if m.room == 0 {
			return false
		}
		m.room--
	}
	*slot = keySlot{digest, offset + 1}
	return true
}

// supersedes reports whether the map knows a later record of the key.
func (m *keyMap) supersedes(key []byte, offset kafka.Offset) bool {
	slot, _ := m.slot(key)
	return slot.next > offset+1
}
