package replica

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

// ErrHealing means that a scan has met damaged records, of which another replica may have a good copy.
var ErrHealing = kafka.Errorf(kerr.KafkaStorageError, "some of the partition's records are damaged, and being healed")

// Healer is what replicas need of package heal. Its methods must not block.
type Healer interface {
	// Attend has a replica healed, if it is damaged.
	Attend(store.ReplicaID)
	// MaySkip reports whether waiting any longer for a damaged range is of no use.
	MaySkip(store.ReplicaID, *log.Damage) bool
}

// skipsInScan lets a coordinator load without records that no replica has. Their keys fall back to their earlier
// states, which costs less than all of the partition's other keys would.
func (p *awakePartition) skipsInScan(damage *log.Damage) bool {
	m := p.topic.manager
	skips := m.Healer != nil && m.Healer.MaySkip(p.id, damage)
	if skips {
		m.Logger.Error("a coordinator loads without some damaged records; whoever they were about falls back to an "+
			"earlier state", "topic", p.topic.Name, "partition", p.id.Partition, "from", damage.From, "to", damage.To-1)
	}
	return skips
}

func isDamagedBelow(l *store.Log, offset kafka.Offset) bool {
	damage := l.Records().Damage()
	return len(damage) > 0 && damage[0].From < offset
}
