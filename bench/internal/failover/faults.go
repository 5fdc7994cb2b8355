package failover

import (
	"sync"
	"syscall"

	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/test/broker"
)

// fault is a row of the failover benchmark.
type fault struct {
	name string
	// controller says that the victim leads the metadata quorum. Otherwise it does not.
	controller bool
	// target is how many times sooner than Kafka's defaults Partita should recover.
	target float64
	// inject returns at once. After end, the node either runs or is ready for Start.
	inject func(*broker.Broker) (end func() error, err error)
}

const killRow = "kill"

var faults = []fault{
	{name: "freeze", target: 3, inject: freeze},
	{name: "sigterm", target: 5, inject: terminate},
	{name: killRow, target: 10, inject: kill},
	{name: "kill-controller", target: 5, inject: kill, controller: true},
}

func freeze(node *broker.Broker) (func() error, error) { return node.Resume, node.Pause() }

func kill(node *broker.Broker) (func() error, error) {
	return func() error { node.Kill(); return nil }, syscall.Kill(node.Pid(), syscall.SIGKILL)
}

func terminate(node *broker.Broker) (func() error, error) {
	stop := sync.OnceValue(node.Stop)
	go stop() //nolint:errcheck // the second call waits for this one, and returns its error
	return stop, nil
}

// contender is a kind of cluster in the failover benchmark.
type contender struct {
	name       string
	kafka      bool
	partitions int
	settings   map[string]string
	// killOnly leaves out the other faults, unless --rows names them.
	killOnly bool
}

var contenders = []contender{
	{name: "partita", partitions: 1000},
	{name: "partita-10000", partitions: 10_000, killOnly: true},
	{name: "kafka", kafka: true, partitions: 1000},
	{
		name: "kafka-2s", kafka: true, partitions: 1000, killOnly: true,
		settings: map[string]string{"broker.session.timeout.ms": "2000", "broker.heartbeat.interval.ms": "250"},
	},
}

func (f fault) String() string     { return f.name }
func (c contender) String() string { return c.name }

func goals() []report.Goal {
	var all []report.Goal
	for _, f := range faults {
		all = append(all, report.Against(f.name, "partita", "kafka", f.target),
			report.Against(f.name, "partita", "kafka-2s", 1))
	}
	return append(all, report.Against(killRow, "partita-10000", "kafka", 5))
}
