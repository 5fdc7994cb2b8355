package metadata

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
)

var errMalformed = errors.New("a metadata record is malformed")

// DecodeEntry reads what Entry.Encode wrote. The result does not point into sealed.
func DecodeEntry(sealed []byte) (Entry, error) {
	d, err := open(kindEntry, sealed)
	if err != nil {
		return Entry{}, err
	}
	entry := Entry{Basis: d.index()}
	err = d.eachRecord(func(record Record) error {
		entry.Records = append(entry.Records, record)
		return nil
	})
	return entry, err
}

// DecodeSnapshot reads what Image.Snapshot wrote. The result does not point into sealed.
func DecodeSnapshot(sealed []byte) (*Image, error) {
	d, err := open(kindSnapshot, sealed)
	if err != nil {
		return nil, err
	}
	b := newBuilder(Empty(), d.index())
	if err := d.eachRecord(func(record Record) error { return record.applyTo(b) }); err != nil {
		return nil, err
	}
	b.countPlacements()
	return b.Image, nil
}

// decoder reads zeros once it has run out of bytes, and says so at the end of the record.
type decoder struct {
	kbin.Reader
	pool pool
}

func open(kind envelope.Kind, sealed []byte) (*decoder, error) {
	body, err := envelope.OpenAs(kind, firstVersion, sealed)
	return &decoder{Reader: kbin.Reader{Src: body}}, err
}

func (d *decoder) eachRecord(visit func(Record) error) error {
	for d.Ok() && len(d.Src) > 0 {
		record, err := d.record()
		if !d.Ok() {
			break
		}
		if err != nil {
			return err
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	if err := d.Complete(); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	return nil
}

func (d *decoder) record() (Record, error) {
	kind, version := recordKind(d.Int8()), envelope.Version(d.Int8())
	if version == firstVersion {
		switch kind {
		case kindRegisterBroker:
			return RegisterBroker{d.node()}, nil
		case kindUnregisterBroker:
			return UnregisterBroker{d.nodeID()}, nil
		case kindCreateTopic:
			topic := d.topicHead()
			topic.Partitions = d.partitions()
			return CreateTopic{topic}, nil
		case kindCreatePackedTopic:
			return d.createPackedTopic()
		case kindReplacePlacements:
			return d.replacePlacements(), nil
		case kindDeleteTopic:
			return DeleteTopic{d.Uuid()}, nil
		case kindSetPartitions:
			return SetPartitions{d.Uuid(), list(d, d.change)}, nil
		case kindSetTopicSettings:
			return SetTopicSettings{d.Uuid(), d.settings()}, nil
		case kindSetNodeSettings:
			return SetNodeSettings{d.nodeID(), d.settings()}, nil
		case kindSetGroupSettings:
			return SetGroupSettings{d.CompactString(), d.settings()}, nil
		case kindSetByteRates, kindSetQuota:
			return d.setQuota(kind), nil
		case kindSetBucket:
			return d.setBucket(), nil
		case kindSetTiered:
			return SetTiered{d.Uuid()}, nil
		case kindSetDeletedTopic:
			return d.setDeletedTopic(), nil
		case kindSetLoss:
			return d.setLoss(), nil
		case kindSetSplits, kindSetSteps:
			return d.setSteps(kind == kindSetSteps), nil
		case kindUpdateSplit, kindUpdateStep:
			return d.updateStep(kind == kindUpdateStep), nil
		case kindSetResize:
			return d.setResize(), nil
		case kindSetUser:
			return SetUser{d.CompactString(), list(d, d.credential)}, nil
		case kindSetLoginState:
			return SetLoginState{d.CompactString(), list(d, d.CompactString)}, nil
		case kindAddACL:
			return AddACL{d.acl()}, nil
		case kindRemoveACL:
			return RemoveACL{d.acl()}, nil
		case kindReserveProducerIDs:
			return ReserveProducerIDs{kafka.ProducerID(d.Varlong())}, nil
		}
	}
	return nil, envelope.Unknown(envelope.Kind(kind), version)
}

// list reads a counted run. The reader refuses a count above the number of bytes left.
func list[T any](d *decoder, item func() T) []T {
	count := d.CompactArrayLen()
	if count <= 0 {
		return nil
	}
	items := make([]T, count)
	for i := range items {
		items[i] = item()
	}
	return items
}

func (d *decoder) index() Index         { return Index(d.Varlong()) }
func (d *decoder) nodeID() kafka.NodeID { return kafka.NodeID(d.Varint()) }

func (d *decoder) node() Node {
	node := Node{
		ID:        d.nodeID(),
		Directory: d.Uuid(),
		Endpoints: list(d, d.endpoint),
		Rack:      d.CompactString(),
		Level:     Level(d.Uint16()),
		Epoch:     d.index(),
	}
	state := d.Int8()
	node.Fenced = state&stateFenced != 0
	node.InControlledShutdown = state&stateStopping != 0
	node.Impaired = state&stateImpaired != 0
	node.Unguarded = state&stateUnguarded != 0
	return node
}

func (d *decoder) settings() map[string]string {
	count := d.CompactArrayLen()
	if count <= 0 {
		return nil
	}
	settings := map[string]string{}
	for range count {
		name := d.CompactString()
		settings[name] = d.CompactString()
	}
	return settings
}

func (d *decoder) change() PartitionChange {
	return PartitionChange{d.number(), d.cell().partition()}
}

func (d *decoder) topicHead() Topic {
	return Topic{ID: d.Uuid(), Name: d.CompactString(), Settings: d.settings()}
}

func (d *decoder) partitions() Partitions {
	return makeCells(int(d.CompactArrayLen()), func(kafka.Partition) cell { return d.cell() })
}

func (d *decoder) cell() cell {
	p := Placement{Leader: d.nodeID()}
	c := cell{leaderEpoch: kafka.Epoch(d.Varint()), partitionEpoch: PartitionEpoch(d.Varint())}
	p.MinISR = int(d.Varint())
	var indexes assignments
	p.Replicas = list(d, func() kafka.NodeID {
		node := d.nodeID()
		indexes = append(indexes, d.index())
		return node
	})
	p.ISR, p.ReplicaSets = d.nodeIDs(), d.replicaSets()
	c.placement, c.assignedAt = d.pool.placement(p), d.pool.assigned(indexes)
	return c
}

func (d *decoder) nodeIDs() []kafka.NodeID { return list(d, d.nodeID) }

func (d *decoder) replicaSets() ReplicaSets {
	return ReplicaSets{ELR: d.nodeIDs(), LastKnownELR: d.nodeIDs(), Adding: d.nodeIDs(), Removing: d.nodeIDs()}
}
