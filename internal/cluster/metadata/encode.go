package metadata

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
)

// An entry and a snapshot are each an envelope around an index and a run of records.
const (
	kindEntry    envelope.Kind = 1
	kindSnapshot envelope.Kind = 2
)

// firstVersion is the only layout of each kind so far.
const firstVersion envelope.Version = 0

// recordKind is stored, so a number is never reused.
type recordKind uint8

const (
	kindRegisterBroker     recordKind = 16
	kindCreateTopic        recordKind = 17
	kindDeleteTopic        recordKind = 18
	kindSetPartitions      recordKind = 19
	kindSetTopicSettings   recordKind = 20
	kindSetNodeSettings    recordKind = 21
	kindReserveProducerIDs recordKind = 22
	kindUnregisterBroker   recordKind = 23
)

// laterKinds holds the level of each kind that came after firstLevel.
var laterKinds = map[recordKind]Level{
	kindSetQuota: SecondLevel,
	kindSetLoss:  SecondLevel, kindReplacePlacements: SecondLevel, kindCreatePackedTopic: SecondLevel,
	kindSetSteps: SecondLevel, kindUpdateStep: SecondLevel, kindSetResize: SecondLevel,
	kindSetGroupSettings: SecondLevel,
	kindSetBucket:        SecondLevel, kindSetTiered: SecondLevel, kindSetDeletedTopic: SecondLevel,
}

// The bits of a node's state.
const (
	stateFenced = 1 << iota
	stateStopping
	stateImpaired
	stateUnguarded
)

func (RegisterBroker) kind() recordKind     { return kindRegisterBroker }
func (CreateTopic) kind() recordKind        { return kindCreateTopic }
func (DeleteTopic) kind() recordKind        { return kindDeleteTopic }
func (SetPartitions) kind() recordKind      { return kindSetPartitions }
func (SetTopicSettings) kind() recordKind   { return kindSetTopicSettings }
func (SetNodeSettings) kind() recordKind    { return kindSetNodeSettings }
func (ReserveProducerIDs) kind() recordKind { return kindReserveProducerIDs }
func (UnregisterBroker) kind() recordKind   { return kindUnregisterBroker }

// Level returns the level that a node must know to apply the entry.
func (e Entry) Level() Level {
	level := firstLevel
	for _, record := range e.Records {
		level = max(level, laterKinds[record.kind()])
	}
	return level
}

// Encode returns the entry as the Raft log holds it.
func (e Entry) Encode() []byte {
	body := appendIndex(nil, e.Basis)
	for _, record := range e.Records {
		body = appendRecord(body, record)
	}
	return envelope.Seal(kindEntry, firstVersion, body)
}

// Snapshot encodes the image as the records that rebuild it. Equal images give equal bytes.
func (m *Image) Snapshot() []byte {
	body := appendIndex(nil, m.index)
	for _, node := range m.nodes {
		body = appendRecord(body, RegisterBroker{node})
	}
	for _, node := range slices.Sorted(maps.Keys(m.settings)) {
		body = appendRecord(body, SetNodeSettings{node, m.settings[node]})
	}
	level := m.Level()
	for topic := range m.Topics() {
		body = topic.appendRecords(body, level)
	}
	for group, settings := range m.GroupsWithSettings() {
		body = appendRecord(body, SetGroupSettings{group, settings})
	}
	body = m.appendQuotas(body)
	body = m.appendLosses(body)
	body = m.appendBucket(body)
	body = appendRecord(body, ReserveProducerIDs{m.nextProducerID})
	body = m.users.appendTo(body)
	for a := range m.acls.All() {
		body = appendRecord(body, AddACL{a})
	}
	return envelope.Seal(kindSnapshot, firstVersion, body)
}

// appendRecords adds those that rebuild the topic.
func (t *Topic) appendRecords(dst []byte, level Level) []byte {
	dst = appendRecord(dst, CreateTopic{*t}.For(level))
	if len(t.Steps) > 0 {
		dst = appendRecord(dst, SetSteps{t.ID, t.Steps})
	}
	if t.Resize != nil {
		dst = appendRecord(dst, SetResize{t.ID, *t.Resize})
	}
	if t.Tiered {
		dst = appendRecord(dst, SetTiered{t.ID})
	}
	return dst
}

func appendRecord(dst []byte, record Record) []byte {
	return record.appendBody(append(dst, byte(record.kind()), byte(firstVersion)))
}

func (r RegisterBroker) appendBody(dst []byte) []byte {
	dst = appendNodeID(dst, r.Node.ID)
	dst = kbin.AppendUuid(dst, r.Node.Directory)
	dst = r.Node.Endpoints.appendTo(dst)
	dst = appendText(dst, r.Node.Rack)
	dst = kbin.AppendUint16(dst, uint16(r.Node.Level))
	dst = appendIndex(dst, r.Node.Epoch)
	state := bit(r.Node.Fenced, stateFenced) | bit(r.Node.InControlledShutdown, stateStopping)
	state |= bit(r.Node.Impaired, stateImpaired) | bit(r.Node.Unguarded, stateUnguarded)
	return append(dst, state)
}

func bit(set bool, mask byte) byte {
	if set {
		return mask
	}
	return 0
}

func (r UnregisterBroker) appendBody(dst []byte) []byte { return appendNodeID(dst, r.Node) }

func (r CreateTopic) appendHead(dst []byte) []byte {
	dst = kbin.AppendUuid(dst, r.Topic.ID)
	dst = appendText(dst, r.Topic.Name)
	dst = appendSettings(dst, r.Topic.Settings)
	return kbin.AppendCompactArrayLen(dst, r.Topic.Partitions.Len())
}

func (r CreateTopic) appendBody(dst []byte) []byte {
	dst = r.appendHead(dst)
	for _, p := range r.Topic.Partitions.All() {
		dst = appendPartition(dst, p)
	}
	return dst
}

func (r DeleteTopic) appendBody(dst []byte) []byte { return kbin.AppendUuid(dst, r.Topic) }

func (r SetPartitions) appendBody(dst []byte) []byte {
	dst = kbin.AppendUuid(dst, r.Topic)
	dst = kbin.AppendCompactArrayLen(dst, len(r.Changes))
	for _, change := range r.Changes {
		dst = appendPartition(kbin.AppendVarint(dst, int32(change.Number)), change.State)
	}
	return dst
}

func (r SetTopicSettings) appendBody(dst []byte) []byte {
	return appendSettings(kbin.AppendUuid(dst, r.Topic), r.Settings)
}

func (r SetNodeSettings) appendBody(dst []byte) []byte {
	return appendSettings(appendNodeID(dst, r.Node), r.Settings)
}

func (r ReserveProducerIDs) appendBody(dst []byte) []byte {
	return kbin.AppendVarlong(dst, int64(r.End))
}

func appendIndex(dst []byte, index Index) []byte { return kbin.AppendVarlong(dst, int64(index)) }

// appendText writes a compact string of any length: kbin's own drops one that is over 32,767 bytes.
func appendText(dst []byte, text string) []byte { return kbin.AppendCompactBytes(dst, []byte(text)) }

func appendSettings(dst []byte, settings map[string]string) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(settings))
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		dst = appendText(appendText(dst, name), settings[name])
	}
	return dst
}

// appendPartition writes index 0 for a replica that is not assigned yet.
func appendPartition(dst []byte, p Partition) []byte {
	dst = appendNodeID(dst, p.Leader)
	dst = kbin.AppendVarint(dst, int32(p.LeaderEpoch))
	dst = kbin.AppendVarint(dst, int32(p.PartitionEpoch))
	dst = kbin.AppendVarint(dst, int32(p.MinISR))
	dst = kbin.AppendCompactArrayLen(dst, len(p.Replicas))
	for _, node := range p.Replicas {
		at, _ := p.AssignedAt(node)
		dst = appendIndex(appendNodeID(dst, node), at)
	}
	return appendRoles(dst, p.ISR, p.ReplicaSets())
}

func (p *Placement) appendTo(dst []byte) []byte {
	dst = kbin.AppendVarint(appendNodeID(dst, p.Leader), int32(p.MinISR))
	return appendRoles(appendEach(dst, p.Replicas, appendNodeID), p.ISR, p.ReplicaSets)
}

func appendRoles(dst []byte, isr []kafka.NodeID, sets ReplicaSets) []byte {
	for _, nodes := range [...][]kafka.NodeID{isr, sets.ELR, sets.LastKnownELR, sets.Adding, sets.Removing} {
		dst = appendEach(dst, nodes, appendNodeID)
	}
	return dst
}

func appendNodeID(dst []byte, node kafka.NodeID) []byte { return kbin.AppendVarint(dst, int32(node)) }
