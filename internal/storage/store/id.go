package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// ReplicaID names one log for good. A partition that leaves a node and returns
// gets another, so nothing left of the old replica can pass for the new one.
type ReplicaID struct {
	Topic      kafka.TopicID
	Partition  kafka.Partition
	AssignedAt metadata.Index
}

var be = binary.BigEndian

// String holds no text that a user chose.
func (id ReplicaID) String() string {
	return fmt.Sprintf("%s-%d-%d", id.Topic, id.Partition, id.AssignedAt)
}

// Owner returns the id's stored form.
func (id ReplicaID) Owner() (owner datafile.Owner) {
	copy(owner[:], id.Topic[:])
	be.PutUint32(owner[16:], uint32(id.Partition))
	be.PutUint64(owner[20:], uint64(id.AssignedAt))
	return owner
}

// ReplicaOf undoes ReplicaID.Owner.
func ReplicaOf(owner datafile.Owner) ReplicaID {
	return ReplicaID{
		kafka.TopicID(owner[:]), kafka.Partition(be.Uint32(owner[16:])), metadata.Index(be.Uint64(owner[20:])),
	}
}

// compare orders ids as their stored forms sort.
func (id ReplicaID) compare(other ReplicaID) int {
	if id.Topic != other.Topic {
		return bytes.Compare(id.Topic[:], other.Topic[:])
	}
	return cmp.Or(cmp.Compare(id.Partition, other.Partition), cmp.Compare(id.AssignedAt, other.AssignedAt))
}
