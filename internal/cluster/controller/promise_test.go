package controller

import (
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
)

const modelNodes = 4

// model follows one partition through any decisions, and knows which replicas hold every committed record.
type model struct {
	t        *testing.T
	image    *metadata.Image
	settings *config.Broker
	level    metadata.Level
	complete []kafka.NodeID
}

var modelPartition = kafka.TopicPartition{Topic: "t"}

func (m *model) partition() metadata.Partition { return m.image.Topic("t").Partitions.At(0) }

func (m *model) decide(decide func(*decision)) {
	before := m.partition()
	m.image = decided(m.t, m.image, m.settings, decide)
	m.complete = filter(m.complete, func(id kafka.NodeID) bool {
		then, _ := before.AssignedAt(id)
		now, _ := m.partition().AssignedAt(id)
		return then == now
	})
}

func drawNodes(t *rapid.T, least int) []kafka.NodeID {
	node := rapid.Map(rapid.Int32Range(0, modelNodes-1), func(id int32) kafka.NodeID { return kafka.NodeID(id) })
	return rapid.SliceOfNDistinct(node, least, modelNodes, rapid.ID).Draw(t, "nodes")
}

func (m *model) drawNode(t *rapid.T) metadata.Node { return *m.image.Node(drawNodes(t, 1)[0]) }

func (m *model) commitRecord(*rapid.T) {
	if p := m.partition(); p.Leader != kafka.NoNode && len(p.ISR) >= p.MinISR {
		m.complete = among(m.complete, p.ISR)
	}
}

func (m *model) alterISR(t *rapid.T) {
	p := m.partition()
	if p.Leader == kafka.NoNode {
		return
	}
	change := ISRChange{Topic: m.image.Topic("t").ID, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch}
	change.ISR = among(p.Replicas, with(drawNodes(t, 0), p.Leader))
	for _, id := range without(change.ISR, p.ISR...) {
		change.Joining, m.complete = append(change.Joining, Joiner{id, m.image.Node(id).Epoch}), with(m.complete, id)
	}
	m.decide(func(d *decision) { d.alterISR([]ISRChange{change}) })
}

func (m *model) restart(t *rapid.T) {
	// A sole replica that loses data is the one loss that takes no unclean recovery.
	node, lost := m.drawNode(t), rapid.Bool().Draw(t, "lost") && len(m.partition().Replicas) > 1
	if lost {
		m.complete = without(m.complete, node.ID)
	}
	registration := metadata.Node{ID: node.ID, Level: m.level}
	m.decide(func(d *decision) { testutil.Must(m.t, d.registerBroker(registration, lost)) })
}

func (m *model) judge(t *rapid.T) {
	node := m.drawNode(t)
	v := fencingChange{
		node: node.ID, epoch: node.Epoch, fenced: rapid.Bool().Draw(t, "fenced"),
		impaired: rapid.Bool().Draw(t, "impaired"),
	}
	m.decide(func(d *decision) { d.updateFencing([]fencingChange{v}) })
}

func (m *model) stop(t *rapid.T) {
	node, led := m.drawNode(t), m.partition().Leader != kafka.NoNode
	m.decide(func(d *decision) { d.beginControlledShutdown(node.ID, node.Epoch) })
	if led && m.partition().Leader == kafka.NoNode {
		t.Fatal("a controlled shutdown left the partition without a leader")
	}
}

func (m *model) reassign(t *rapid.T) {
	request, led := Reassignment{TopicPartition: modelPartition}, m.partition().Leader != kafka.NoNode
	if rapid.Bool().Draw(t, "start") {
		request.Replicas = drawNodes(t, 1)
	}
	m.decide(func(d *decision) { d.reassign([]Reassignment{request}, true) })
	if led && m.partition().Leader == kafka.NoNode {
		t.Fatal("a reassignment left the partition without a leader")
	}
}

func (m *model) setMinimum(t *rapid.T) {
	settings := map[string]string{}
	if minimum := rapid.IntRange(0, 3).Draw(t, "minimum"); minimum > 0 {
		settings["min.insync.replicas"] = strconv.Itoa(minimum)
	}
	m.decide(func(d *decision) {
		testutil.Must(m.t, d.alterSettings(TopicTarget("t"), func(map[string]string) (map[string]string, error) {
			return settings, nil
		}))
	})
}

func (m *model) check(t *rapid.T) {
	p := m.partition()
	sets := p.ReplicaSets()
	trusted := with(p.ISR, sets.ELR...)
	switch leader := m.image.Node(p.Leader); {
	case len(without(trusted, m.complete...)) > 0:
		t.Fatalf("only %v hold every committed record: %s", m.complete, describe(p, 0))
	case len(trusted)+len(sets.LastKnownELR) == 0:
		t.Fatalf("every good replica is forgotten: %s", describe(p, 0))
	case leader != nil && (leader.Fenced || !slices.Contains(p.ISR, p.Leader)):
		t.Fatalf("the leader is fenced or out of sync: %s", describe(p, 0))
	case leader == nil && slices.ContainsFunc(trusted, func(id kafka.NodeID) bool { return m.image.Node(id).Active() }):
		t.Fatalf("an electable replica is passed over: %s", describe(p, 0))
	case p.MinISR < 1 || p.MinISR > len(p.Replicas)-len(sets.Adding):
		t.Fatalf("the minimum cannot be met: %s", describe(p, 0))
	}
}

func TestInSyncAndEligibleReplicasHoldEveryCommittedRecord(t *testing.T) {
	image, settings := clusterOf(t, "aaaa", 1, 3), brokerSettings(t)
	rapid.Check(t, func(r *rapid.T) {
		m := &model{t: t, image: image, settings: settings, complete: image.Topic("t").Partitions.At(0).ISR}
		m.level = metadata.Level(rapid.IntRange(1, int(metadata.CurrentLevel)).Draw(r, "level"))
		m.image = atLevel(t, image, m.level)
		r.Repeat(map[string]func(*rapid.T){
			"": m.check, "commit": m.commitRecord, "isr": m.alterISR, "restart": m.restart, "judge": m.judge,
			"stop":     m.stop,
			"reassign": m.reassign, "minimum": m.setMinimum,
			"review": func(*rapid.T) { m.decide(func(d *decision) { d.rebalanceLeaders(topicSet{all: true}) }) },
		})
	})
}
