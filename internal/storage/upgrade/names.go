package upgrade

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/store"
)

const (
	logsFolder     = "logs"
	catalogueFile  = "catalogue.db"
	segmentIDBytes = 16

	restoreRemedy = "restore the data directory from a backup"
)

var be = binary.BigEndian

func journalFile(generation uint64) string { return fmt.Sprintf("journal.%d", generation%2) }

func folderOf(id store.ReplicaID) string {
	return fmt.Sprintf("%s/%s-%d-%d", logsFolder, id.Topic, id.Partition, id.AssignedAt)
}

// parseFolder recognises exactly the entries of logsFolder that folderOf makes.
func parseFolder(name string) (id store.ReplicaID, ok bool) {
	var topic string
	if _, err := fmt.Sscanf(name, "%22s-%d-%d", &topic, &id.Partition, &id.AssignedAt); err != nil {
		return id, false
	}
	var err error
	id.Topic, err = kafka.ParseUUID(topic)
	return id, err == nil && folderOf(id) == logsFolder+"/"+name
}

// truncationEpoch counts the truncations that a log has had. Appends went on in a new segment after each.
type truncationEpoch uint32

type segmentID struct {
	base  kafka.Offset // the log's end when the segment began
	epoch truncationEpoch
	pass  uint32 // how often compaction has rewritten it
}

func (s segmentID) name() string {
	name := fmt.Sprintf("%020d", s.base)
	if s.epoch > 0 {
		name += fmt.Sprintf(".g%d", s.epoch)
	}
	if s.pass > 0 {
		name += fmt.Sprintf(".c%d", s.pass)
	}
	return name + ".log"
}

func (s segmentID) file(id store.ReplicaID) string { return folderOf(id) + "/" + s.name() }

var appendedName = regexp.MustCompile(`^(\d{20})(?:\.g(\d+))?\.log$`)

// parseAppendedName recognises exactly the names of segments that compaction has not written.
func parseAppendedName(name string) (segmentID, bool) {
	parts := appendedName.FindStringSubmatch(name)
	if parts == nil {
		return segmentID{}, false
	}
	base, _ := strconv.ParseInt(parts[1], 10, 64) // a number that overflows fails the comparison below
	epoch, _ := strconv.ParseUint("0"+parts[2], 10, 32)
	id := segmentID{base: kafka.Offset(base), epoch: truncationEpoch(epoch)}
	return id, id.name() == name
}

func (s segmentID) appendTo(dst []byte) []byte {
	return be.AppendUint32(be.AppendUint32(be.AppendUint64(dst, uint64(s.base)), uint32(s.epoch)), s.pass)
}

func parseSegmentID(data []byte) segmentID {
	return segmentID{kafka.Offset(be.Uint64(data)), truncationEpoch(be.Uint32(data[8:])), be.Uint32(data[12:])}
}
