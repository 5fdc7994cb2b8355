package controller

import (
	"fmt"
	"strings"

	"github.com/cockroachdb/datadriven"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// clusterCommand runs the commands about nodes and replicas. A partition is written TOPIC-NUMBER.
//
//	nodes N...           registers each
//	fence|unfence|impair N... [epoch=E]
//	stop N               unregister N
//	founders N...        accept-loss N
//	isr                  then lines of PARTITION NODE[@EPOCH],... [LEADER_EPOCH/PARTITION_EPOCH]
//	damage N             then lines of PARTITION [ASSIGNED_AT]
//	log-ends             then lines of NODE [PARTITION=EPOCH/END]...
//	recover              review
//	elect preferred|unclean    then lines of PARTITION
//	reassign [same-factor]     then lines of PARTITION [:NODE,...]
//
// Each partition that changes is shown, with its leader and partition epochs.
func (s *script) clusterCommand(d *decision, command *datadriven.TestData, lines []string) {
	var ids []kafka.NodeID
	for _, arg := range command.CmdArgs {
		if arg.Key[0] <= '9' {
			ids = append(ids, kafka.NodeID(s.number(arg.Key)))
		}
	}
	switch command.Cmd {
	case "register":
		s.register(d, command)
	case "nodes":
		for _, id := range ids {
			testutil.Must(s.t, d.registerBroker(metadata.Node{ID: id, Level: metadata.CurrentLevel}, false))
		}
	case "fence", "unfence", "impair":
		s.judge(d, command, ids)
	case "stop":
		d.beginControlledShutdown(ids[0], d.node(ids[0]).Epoch)
	case "unregister":
		err := d.retireNode(ids[0])
		if err == nil {
			err = d.unregisterBroker(ids[0])
		}
		s.answer("unregister", err)
	case "founders":
		d.expectFounders(ids)
	case "accept-loss":
		lost, err := d.acceptLoss(ids[0])
		s.answer("accept-loss", err)
		for _, p := range lost {
			fmt.Fprintf(&s.out, "lost: %s whole=%t\n", p.TopicPartition, p.Whole)
		}
	case "isr":
		d.alterISR(parseAll(lines, s.isrChange))
	case "log-ends":
		s.reportLogEnds(lines)
		fmt.Fprintf(&s.out, "%d stranded\n", len(d.awaitingUncleanRecovery()))
	case "recover":
		d.recoverUnclean(s.logs)
	case "review":
		d.rebalanceLeaders(topicSet{all: true})
	case "elect":
		s.elect(d, command, lines)
	case "reassign":
		s.answerEach(lines, d.reassign(parseAll(lines, s.reassignment), !command.HasArg("same-factor")))
	default:
		command.Fatalf(s.t, "unknown command %q", command.Cmd)
	}
}

func (s *script) register(d *decision, command *datadriven.TestData) {
	var (
		id, disk int
		rack     string
	)
	command.ScanArgs(s.t, "node", &id)
	command.MaybeScanArgs(s.t, "disk", &disk)
	command.MaybeScanArgs(s.t, "rack", &rack)
	level := int(metadata.CurrentLevel)
	command.MaybeScanArgs(s.t, "level", &level)
	node := metadata.Node{
		ID: kafka.NodeID(id), Rack: rack, Directory: kafka.UUID{byte(disk)}, Level: metadata.Level(level),
	}
	if err := d.registerBroker(node, command.HasArg("lost")); err != nil {
		fmt.Fprintf(&s.out, "refused: %v\n", err)
	}
}

func (s *script) judge(d *decision, command *datadriven.TestData, ids []kafka.NodeID) {
	var changes []fencingChange
	for _, id := range ids {
		epoch := uint64(d.node(id).Epoch)
		command.MaybeScanArgs(s.t, "epoch", &epoch)
		changes = append(changes, fencingChange{
			node: id, epoch: metadata.Index(epoch), fenced: command.Cmd == "fence", impaired: command.Cmd == "impair",
		})
	}
	d.updateFencing(changes)
}

func (s *script) partition(line string) kafka.TopicPartition {
	topic, number, _ := strings.Cut(strings.Fields(line)[0], "-")
	return kafka.TopicPartition{Topic: topic, Partition: kafka.Partition(s.number(number))}
}

func (s *script) lookUp(line string) (partitionKey, metadata.Partition) {
	name := s.partition(line)
	topic := s.image.Topic(name.Topic)
	return partitionKey{topic.ID, name.Partition}, topic.Partitions.At(name.Partition)
}

func (s *script) pair(text string) (first, second int32) {
	a, b, _ := strings.Cut(text, "/")
	return s.number(a), s.number(b)
}

func (s *script) isrChange(line string) ISRChange {
	words := strings.Fields(line)
	key, p := s.lookUp(line)
	change := ISRChange{
		Topic: key.topic, Partition: key.number, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch,
	}
	if len(words) > 2 {
		leader, partition := s.pair(words[2])
		change.LeaderEpoch, change.PartitionEpoch = kafka.Epoch(leader), metadata.PartitionEpoch(partition)
	}
	for member := range strings.SplitSeq(words[1], ",") {
		id, epoch, given := strings.Cut(member, "@")
		joiner := Joiner{Node: kafka.NodeID(s.number(id))}
		joiner.Epoch = s.image.Node(joiner.Node).Epoch
		if given {
			joiner.Epoch = metadata.Index(s.number(epoch))
		}
		change.ISR, change.Joining = append(change.ISR, joiner.Node), append(change.Joining, joiner)
	}
	return change
}

func (s *script) reportLogEnds(lines []string) {
	s.logs = logEndReports{s.image, map[kafka.NodeID]logEndsResponse{}}
	for _, line := range lines {
		words, ends := strings.Fields(line), logEndsResponse{}
		for _, word := range words[1:] {
			name, position, _ := strings.Cut(word, "=")
			key, _ := s.lookUp(name)
			epoch, end := s.pair(position)
			ends[key] = logEnd{kafka.Epoch(epoch), kafka.Offset(end)}
		}
		s.logs.answers[kafka.NodeID(s.number(words[0]))] = ends
	}
}

func (s *script) elect(d *decision, command *datadriven.TestData, lines []string) {
	if partitions := parseAll(lines, s.partition); command.HasArg("unclean") {
		s.answerEach(lines, d.electUnclean(partitions, s.logs))
	} else {
		s.answerEach(lines,
			d.editEach(partitions, func(_ int, p *partitionBuilder) error { return d.electPreferred(p) }))
	}
}

func (s *script) reassignment(line string) Reassignment {
	request := Reassignment{TopicPartition: s.partition(line)}
	if _, replicas, ok := strings.Cut(line, ":"); ok {
		request.Replicas = append([]kafka.NodeID{}, s.nodes(replicas)...)
	}
	return request
}

func (s *script) answerEach(lines []string, outcomes []error) {
	for i, err := range outcomes {
		s.answer(s.partition(lines[i]).String(), err)
	}
}

func (s *script) showChanges(before *metadata.Image, notes []note) {
	for topic := range s.image.Topics() {
		earlier := before.TopicByID(topic.ID)
		for number, p := range topic.Partitions.All() {
			if hasPartition(earlier, number) &&
				earlier.Partitions.At(number).PartitionEpoch != p.PartitionEpoch {
				fmt.Fprintf(&s.out, "%s-%d: %s\n", topic.Name, number, describe(p, s.image.Index()))
			}
		}
	}
	for cause, loss := range s.image.Losses() {
		if loss != before.Losses()[cause] {
			fmt.Fprintf(&s.out, "counted: %s %d\n", metadata.LossCause(cause), loss.Events)
		}
	}
	for _, n := range notes {
		if strings.Contains(n.message, "records") {
			fmt.Fprintf(&s.out, "logged: %s %v\n", n.message, n.attributes)
		}
	}
}

// describe calls fresh the replicas that the entry at index assigned.
// describe prints the ELR as "eligible", and the last known ELR as "awaited".
func describe(p metadata.Partition, index metadata.Index) string {
	var text strings.Builder
	fmt.Fprintf(&text, "leader=%d epochs=%d/%d min=%d replicas=%v isr=%v",
		p.Leader, p.LeaderEpoch, p.PartitionEpoch, p.MinISR, p.Replicas, p.ISR)
	sets := p.ReplicaSets()
	fresh := filter(p.Replicas, func(id kafka.NodeID) bool { at, _ := p.AssignedAt(id); return at == index })
	for i, nodes := range [][]kafka.NodeID{sets.ELR, sets.LastKnownELR, sets.Adding, sets.Removing, fresh} {
		if len(nodes) > 0 {
			fmt.Fprintf(&text, " %s=%v", []string{"eligible", "awaited", "adding", "removing", "fresh"}[i], nodes)
		}
	}
	return text.String()
}
