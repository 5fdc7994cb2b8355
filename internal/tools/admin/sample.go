package admin

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/partitioner"
)

// maxShownKeyBytes cuts a key that the user has asked to see.
const maxShownKeyBytes = 80

// Sample sums up records of one partition. It holds no value, and no key unless KeepKeys is set.
type Sample struct {
	KeepKeys bool
	Whole    bool // every record of the partition was read

	Records, Keyless int
	Keys             map[Digest]*SampledKey
}

// Digest stands for a key: the first 8 bytes of its SHA-256.
type Digest uint64

// SampledKey is one key of a sample.
type SampledKey struct {
	Digest  Digest
	text    string
	Sums    [8]uint32 // by partitioner.Hash, of which a partitioner.Set has room for 8
	Records int
	Deleted bool         // its last record is a tombstone
	Offset  kafka.Offset // of that record, in a snapshot
}

// Add counts a record, and returns its key's entry, or nil. Records come in the order of their offsets.
func (s *Sample) Add(key []byte, tombstone bool) *SampledKey {
	s.Records++
	if len(key) == 0 {
		s.Keyless++
		return nil
	}
	sum := sha256.Sum256(key)
	id := Digest(binary.BigEndian.Uint64(sum[:]))
	seen := s.Keys[id]
	if seen == nil {
		seen = &SampledKey{Digest: id}
		for h := range partitioner.All.Hashes() {
			seen.Sums[h] = h.Sum(key)
		}
		if s.KeepKeys {
			seen.text = string(key[:min(len(key), maxShownKeyBytes)])
		}
		if s.Keys == nil {
			s.Keys = map[Digest]*SampledKey{}
		}
		s.Keys[id] = seen
	}
	seen.Records++
	seen.Deleted = tombstone
	return seen
}

// String shows the key if it was kept, and otherwise its digest.
func (k *SampledKey) String() string {
	if k.text != "" {
		return strconv.Quote(k.text)
	}
	return fmt.Sprintf("sha256:%016x", uint64(k.Digest))
}
