package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// ReplicaID names one log for good. A partition that leaves a node and returns
// gets another, so nothing left of the old replica can pass for the new one.
type ReplicaID struct {
	Topic      kafka.TopicID
	Partition  kafka.Partition
	AssignedAt metadata.Index
}

const (
	logsDir        = "logs"
	replicaIDBytes = 28
)

var be = binary.BigEndian

// String is also the name of the log's folder. It holds no text that a user chose.
func (id ReplicaID) String() string {
	return fmt.Sprintf("%s-%d-%d", id.Topic, id.Partition, id.AssignedAt)
}

func (id ReplicaID) dir() string { return logsDir + "/" + id.String() }

// parseFolder recognises exactly the names that String makes.
func parseFolder(name string) (id ReplicaID, ok bool) {
	var topic string
	if _, err := fmt.Sscanf(name, "%22s-%d-%d", &topic, &id.Partition, &id.AssignedAt); err != nil {
		return id, false
	}
	var err error
	id.Topic, err = kafka.ParseUUID(topic)
	return id, err == nil && id.String() == name
}

func (id ReplicaID) appendTo(dst []byte) []byte {
	return be.AppendUint64(be.AppendUint32(append(dst, id.Topic[:]...), uint32(id.Partition)), uint64(id.AssignedAt))
}

func parseReplicaID(data [replicaIDBytes]byte) ReplicaID {
	return ReplicaID{
		kafka.TopicID(data[:]), kafka.Partition(be.Uint32(data[16:])), metadata.Index(be.Uint64(data[20:])),
	}
}

// compare orders ids as their bytes sort.
func (id ReplicaID) compare(other ReplicaID) int {
	return cmp.Or(bytes.Compare(id.Topic[:], other.Topic[:]), cmp.Compare(id.Partition, other.Partition),
		cmp.Compare(id.AssignedAt, other.AssignedAt))
}
