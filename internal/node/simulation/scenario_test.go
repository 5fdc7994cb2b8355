package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
)

// budget is how much synced or acknowledged data the faults of a run may destroy.
type budget string

const (
	// noLoss destroys none. Any replication factor and any minimum must then do.
	noLoss budget = "no loss"
	// oneLoss destroys one node's at a time, which a minimum of two in-sync replicas survives.
	oneLoss budget = "one loss"
	// anyLoss destroys any, and allows unclean elections. Records may go, but replicas must still come to agree.
	anyLoss budget = "any loss"
)

// scenario is what a seed fixes about the cluster.
type scenario struct {
	nodes   int
	budget  budget
	sync    bool // log.sync
	unclean bool
	// transactional trades some of the other partitions for those of transactions and their coordinators.
	transactional bool
	// resizing folds and splits a topic again and again: that of the transactions, if there are any.
	resizing bool
	// tiering gives the cluster a bucket. Its topics are tiered from the start if offloading, and else only copied.
	tiering, offloading bool
	awake               int // max.awake.partitions

	latency, meanGap         time.Duration // the most that a healthy link takes; between faults
	lagLimit, checkpointTime time.Duration
}

func newScenario(seed uint64) scenario {
	rng := rand.New(rand.NewPCG(seed, 0))
	// Neighbouring seeds differ in kind, so that a few of them cover all.
	s := []scenario{
		{budget: noLoss, sync: true}, {budget: oneLoss, sync: true}, {budget: oneLoss},
		{budget: noLoss, sync: true}, {budget: oneLoss, sync: true}, {budget: anyLoss},
	}[seed%6]
	s.nodes, s.unclean = oneOf(rng, 3, 3, 4, 5), s.budget == anyLoss && rng.IntN(2) == 0
	s.transactional = seed%12 == 3 || seed%12 == 4 || seed%12 == 8 || seed%12 == 9 // of each kind but anyLoss
	s.resizing = seed%12 == 1 || seed%12 == 3 || seed%12 == 6 || seed%12 == 8 || seed%12 == 11
	s.latency = oneOf[time.Duration](rng, 0, 5, 40) * time.Millisecond
	s.meanGap = oneOf[time.Duration](rng, 300, 700, 1500) * time.Millisecond
	s.lagLimit = oneOf[time.Duration](rng, 500, 1500, 4000) * time.Millisecond
	s.checkpointTime = oneOf[time.Duration](rng, 1, 5, 60) * time.Second
	s.awake = []int{1, 1000, 1, 1, 2}[seed%5] // with so few, replicas sleep and wake all the time
	s.tiering = (seed+seed/12)%2 == 1         // each kind in every other dozen
	s.offloading = s.tiering && rng.IntN(5) > 0
	if s.tiering { // only what a checkpoint has sealed is let go of
		s.checkpointTime = min(s.checkpointTime, 2*time.Second)
	}
	return s
}

func (s scenario) summary() string {
	return fmt.Sprintf("%d nodes, %s, log.sync %t, unclean elections %t, links up to %v, a fault every %v, "+
		"lag limit %v, a checkpoint every %v, %d replicas awake, transactions %t, resizing %t, tiering %t",
		s.nodes, s.budget, s.sync, s.unclean, s.latency, s.meanGap, s.lagLimit, s.checkpointTime, s.awake,
		s.transactional, s.resizing, s.tiering)
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// upTo returns a span that is as often short as long.
func upTo(rng *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(limit)+1)) >> rng.IntN(4)
}

func hostName(id kafka.NodeID) string { return fmt.Sprint("n", id) }

// fewestCopies is the lowest replication factor and minimum that the budget allows.
func (s scenario) fewestCopies() int {
	if s.budget == oneLoss {
		return 2
	}
	return 1
}

func (s scenario) settings(id kafka.NodeID) (*config.Static, error) {
	var peers []string
	for peer := range kafka.NodeID(s.nodes) {
		peers = append(peers, fmt.Sprintf("%d@%s:9093", peer, hostName(peer)))
	}
	values := map[string]string{
		"node.id": fmt.Sprint(id), "listeners": "PLAINTEXT://" + hostName(id) + ":9092", "http.listener": "off",
		"cluster.peers":           strings.Join(peers, ","),
		"cluster.allow.plaintext": "true",
		"log.sync":                strconv.FormatBool(s.sync), "log.journal.bytes": "1048576",
		"log.reserve.bytes": "65536", "log.max.open.files": "8",
		"log.cleaner.backoff.ms": "1000", "log.scrub.interval.ms": fmt.Sprint(scrubTime.Milliseconds()),
		"max.awake.partitions":                    strconv.Itoa(s.awake),
		"log.flush.offset.checkpoint.interval.ms": fmt.Sprint(s.checkpointTime.Milliseconds()),
		"replica.lag.time.max.ms":                 fmt.Sprint(s.lagLimit.Milliseconds()),
		"transaction.state.log.num.partitions":    strconv.Itoa(coordinatorPartitions),
		"growth.quiet.ms":                         "200", "growth.watch.ms": "500",
	}
	if s.tiering {
		maps.Copy(values, tierSettings())
	}
	var flags []config.Assignment
	for name, value := range values {
		flags = append(flags, config.Assignment{Name: name, Value: value, Origin: "the simulation"})
	}
	return config.Load(config.Sources{Flags: flags})
}

const (
	plainTopic     = "plain"
	compactedTopic = "compacted"
	resizedTopic   = "resized"

	transactionalTopic          = "transactional"
	compactedTransactionalTopic = "transactional-compacted"
	coordinatorPartitions       = 2
)

// resized names the topic that a resizing scenario resizes.
func (s scenario) resized() string {
	if s.transactional {
		return transactionalTopic
	}
	return resizedTopic
}

func (s scenario) topics() []controller.NewTopic {
	topic := func(name string, partitions int32, cleanup string) controller.NewTopic {
		t := controller.NewTopic{
			Name: name, Partitions: partitions, ReplicationFactor: 3, Settings: map[string]*string{
				"cleanup.policy": &cleanup, "segment.ms": new("1500"), "min.cleanable.dirty.ratio": new("0.1"),
				"min.insync.replicas": new("2"), "unclean.leader.election.enable": new(strconv.FormatBool(s.unclean)),
			},
		}
		if s.tiering && cleanup == "delete" {
			t.Settings["remote.storage.enable"] = new(strconv.FormatBool(s.offloading))
			t.Settings["local.retention.ms"] = new("1000")
		}
		return t
	}
	if s.resizing && !s.transactional {
		return []controller.NewTopic{topic(plainTopic, 1, "delete"), topic(resizedTopic, resizedWidth, "delete")}
	}
	if s.budget == anyLoss { // a record that is lost may already have displaced others on some replicas
		return []controller.NewTopic{topic(plainTopic, 3, "delete")}
	}
	if s.transactional {
		width := int32(1)
		if s.resizing {
			width = resizedWidth
		}
		return []controller.NewTopic{
			topic(plainTopic, 1, "delete"),
			topic(transactionalTopic, width, "delete"), topic(compactedTransactionalTopic, 1, "compact"),
			{Name: kafka.TransactionsTopic, Partitions: coordinatorPartitions, ReplicationFactor: 3},
		}
	}
	return []controller.NewTopic{topic(plainTopic, 2, "delete"), topic(compactedTopic, 1, "compact,delete")}
}
