package doctor

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/balance"
)

// throttleBytes is the rate, in bytes a second, at which a proposed reassignment copies.
const throttleBytes = 50_000_000

// leaderElection is the one tool of Kafka's that, before 4.2, has another name for --command-config.
const leaderElection = "kafka-leader-election"

// command spells a command with the flags that reach this cluster.
func (a *audit) command(addressFlag, configFlag string, before []string, after ...string) string {
	if a.config.Address != "" {
		before = append(before, addressFlag, a.config.Address)
	}
	if a.config.ConfigFile != "" && configFlag != "" {
		before = append(before, configFlag, a.config.ConfigFile)
	}
	return words.Shell(append(before, after...)...)
}

// partita spells one of our commands, which work with Kafka too. Name is its argument, if it has one.
func (a *audit) partita(subcommand, name string, flags ...string) string {
	if name == "" {
		return a.partitaOn(subcommand, nil, flags...)
	}
	return a.partitaOn(subcommand, []string{name}, flags...)
}

func (a *audit) partitaOn(subcommand string, names []string, flags ...string) string {
	args, flags := strings.Fields("partita "+subcommand), slices.Concat(flags, a.config.SecurityFlags)
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "-") }) {
		return a.command("-b", "--command-config", append(args, flags...), append([]string{"--"}, names...)...)
	}
	return a.command("-b", "--command-config", slices.Concat(args, names, flags))
}

func (a *audit) kafkaTool(tool string, args ...string) string {
	configFlag := "--command-config"
	if a.config.Librdkafka {
		configFlag = ""
	} else if tool == leaderElection {
		configFlag = "--admin.config"
	}
	return a.command("--bootstrap-server", configFlag, []string{tool + ".sh"}, args...)
}

// toolsNote says what Kafka's tools lack if the audit logged in by flags, or by a file that is not Java's.
func (a *audit) toolsNote(fix Fix) string {
	isKafkas := func(command string) bool { return strings.HasPrefix(command, "kafka-") }
	if !a.config.Librdkafka && len(a.config.SecurityFlags) == 0 || !slices.ContainsFunc(fix.Commands, isKafkas) {
		return ""
	}
	return " Kafka's tools take security settings only from a Java client's properties file, so give them one."
}

// configure spells, for each topic, a change of its settings.
func (a *audit) configure(topics []*admin.Topic, flags ...string) (commands []string) {
	for _, t := range topics {
		commands = append(commands, a.partita("topic config", t.Name, flags...))
	}
	return commands
}

// multiple returns the least multiple of step that is at least n.
func multiple(step, n int) int { return (n + step - 1) / step * step }

// even plans an even placement of the topics, with at least minReplicas replicas each. It is empty if there is none.
func (a *audit) even(topics []*admin.Topic, minReplicas int) []balance.Move {
	var nodes []balance.Node
	for _, b := range a.Brokers {
		nodes = append(nodes, balance.Node{ID: b.ID, Rack: b.Rack})
	}
	var partitions []balance.Partition
	for _, t := range topics {
		for _, p := range t.Partitions {
			if !p.Moving() && p.Leader >= 0 {
				partitions = append(partitions, balance.Partition{
					Topic: t.Name, Number: p.Number, Replicas: distinctInOrder(p.Replicas),
					Bytes: p.Bytes, Traffic: p.BytesIn(time.Hour),
				})
			}
		}
	}
	moves, _ := balance.Even(nodes, partitions, minReplicas) // it fails only for want of brokers
	return moves
}

func distinctInOrder(ids []int32) (kept []int32) {
	for _, id := range ids {
		if !slices.Contains(kept, id) {
			kept = append(kept, id)
		}
	}
	return kept
}

// reassign is the fix that makes moves. On Partita, `cluster rebalance` with rebalanceFlags stands in for Kafka's tool.
func (a *audit) reassign(advice string, moves []balance.Move, rebalanceFlags ...string) Fix {
	if len(moves) == 0 {
		return Fix{Risk: MovesData, Advice: advice + " That needs more brokers than are up."}
	}
	if wait := a.reasonToWait(); wait != "" {
		return postponed(advice, wait)
	}
	copies, bytes := 0, int64(0)
	for _, m := range moves {
		copies += m.Copies()
		bytes += int64(m.Copies()) * a.Partition(m.Topic, m.Number).Bytes
	}
	stem := string(a.rule)
	a.fileNames[a.rule]++
	if a.fileNames[a.rule] > 1 {
		stem += "-" + strconv.Itoa(a.fileNames[a.rule])
	}
	fix := Fix{Risk: MovesData, Files: []File{
		{stem + ".json", reassignmentJSON(moves, func(m balance.Move) []int32 { return m.Target })},
		{stem + "-rollback.json", reassignmentJSON(moves, func(m balance.Move) []int32 { return m.Replicas })},
	}}
	apply := func(file File) []string {
		path := filepath.Join(cmp.Or(a.config.FixDir, "."), file.Name)
		return []string{
			a.kafkaTool("kafka-reassign-partitions",
				"--reassignment-json-file", path, "--execute", "--throttle", strconv.Itoa(throttleBytes)),
			a.kafkaTool("kafka-reassign-partitions", "--reassignment-json-file", path, "--verify"),
		}
	}
	fix.Commands, fix.Rollback = apply(fix.Files[0]), apply(fix.Files[1])
	fix.Advice = advice + " That copies " + words.Count(copies, "replica")
	if bytes > 0 {
		fix.Advice += " (" + size(float64(bytes)) + ")"
	}
	if a.Software == admin.Partita {
		fix.Commands = []string{a.partita("cluster rebalance", "", append(rebalanceFlags, "--throttle", "50MB")...)}
		fix.Advice += ". The command covers every topic; --dry-run shows its moves."
	} else {
		fix.Advice += ". Repeat --verify until it has cleared the throttle."
		fix.moves, fix.aim = moves, advice
	}
	if slices.ContainsFunc(moves, a.pausesWrites) {
		fix.Advice += " Writes with acks=all are refused until enough new replicas have caught up, " +
			"unless min.insync.replicas is lowered meanwhile."
	}
	return fix
}

// pausesWrites reports whether a move lifts the cap that the replica count has put on min.insync.replicas.
func (a *audit) pausesWrites(m balance.Move) bool {
	settings := a.Topic(m.Topic).Settings
	return settings != nil && settings.MinISR > len(m.Replicas) && len(m.Target) > len(m.Replicas)
}

// reasonToWait is empty if replicas can be moved now.
func (a *audit) reasonToWait() string {
	switch {
	case len(a.down) > 0:
		return "First start or decommission " + Subject{Brokers: a.down}.String()
	case a.Reassigning && a.Software != admin.Partita:
		return "Let the running reassignment finish"
	}
	return ""
}

func postponed(advice, reason string) Fix {
	return Fix{
		Risk: MovesData, Advice: advice + " " + reason + ", and then audit again for the command.",
		Commands: []string{}, Rollback: []string{}, Files: []File{},
	}
}

// separateMoves leaves each partition in the reassignment of the first finding that moves it. A file names all of a
// partition's replicas, so a second one that was made from the same placement would undo the first.
func (a *audit) separateMoves(findings []Finding) {
	claimed := map[*admin.Partition]RuleID{}
	claimant := func(m balance.Move) RuleID { return claimed[a.Partition(m.Topic, m.Number)] }
	for i := range findings {
		fix := &findings[i].Fix
		if clash := slices.IndexFunc(fix.moves, func(m balance.Move) bool { return claimant(m) != "" }); clash >= 0 {
			*fix = postponed(fix.aim, "The fix for "+string(claimant(fix.moves[clash]))+
				" moves some of these partitions: apply that one")
		}
		for _, m := range fix.moves {
			claimed[a.Partition(m.Topic, m.Number)] = findings[i].Rule
		}
	}
}

// reassignmentJSON writes the file that kafka-reassign-partitions reads.
func reassignmentJSON(moves []balance.Move, replicas func(balance.Move) []int32) string {
	type placement struct {
		Topic     string  `json:"topic"`
		Partition int32   `json:"partition"`
		Replicas  []int32 `json:"replicas"`
	}
	file := struct {
		Version    int         `json:"version"`
		Partitions []placement `json:"partitions"`
	}{Version: 1}
	for _, m := range moves {
		file.Partitions = append(file.Partitions, placement{m.Topic, m.Number, replicas(m)})
	}
	text, _ := json.Marshal(file) // strings and numbers always encode
	return string(text)
}
