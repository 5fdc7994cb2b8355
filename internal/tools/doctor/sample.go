package doctor

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/partita-log/partita/internal/kafka/partitioner"
)

// maxShownKeyBytes cuts a key that the user has asked to see.
const maxShownKeyBytes = 80

// Sample sums up records of one partition. It holds no value, and no key unless KeepKeys is set.
type Sample struct {
	KeepKeys bool
	Whole    bool // every record of the partition was read

	records, keyless int
	keys             map[digest]*sampledKey
}

// digest stands for a key: the first 8 bytes of its SHA-256.
type digest uint64

type sampledKey struct {
	digest  digest
	text    string
	sums    [8]uint32 // by keyhash.Hash, of which a keyhash.Set has room for 8
	records int
	deleted bool // its last record is a tombstone
}

// Add counts a record. Records come in the order of their offsets.
func (s *Sample) Add(key []byte, tombstone bool) {
	s.records++
	if len(key) == 0 {
		s.keyless++
		return
	}
	sum := sha256.Sum256(key)
	id := digest(binary.BigEndian.Uint64(sum[:]))
	seen := s.keys[id]
	if seen == nil {
		seen = &sampledKey{digest: id}
		for h := range partitioner.All.Hashes() {
			seen.sums[h] = h.Sum(key)
		}
		if s.KeepKeys {
			seen.text = string(key[:min(len(key), maxShownKeyBytes)])
		}
		if s.keys == nil {
			s.keys = map[digest]*sampledKey{}
		}
		s.keys[id] = seen
	}
	seen.records++
	seen.deleted = tombstone
}

func (k *sampledKey) String() string {
	if k.text != "" {
		return strconv.Quote(k.text)
	}
	return fmt.Sprintf("sha256:%016x", uint64(k.digest))
}
