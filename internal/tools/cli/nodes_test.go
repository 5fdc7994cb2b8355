package cli_test

import (
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/partita-log/partita/partitatest"
)

// TestClusterScripts gives each script a cluster of its own, in this process.
func TestClusterScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata/cluster")
}

type nodesKey struct{}

type nodes struct {
	t       testing.TB
	cluster *partitatest.Cluster
}

// nodes start COUNT | add | sync | stop ID... | kill ID... | restart ID... controls the script's cluster.
func nodesCommand(ts *testscript.TestScript, _ bool, args []string) {
	n := ts.Value(nodesKey{}).(*nodes)
	var numbers []int32
	for _, arg := range args[1:] {
		number, err := strconv.ParseInt(arg, 10, 32)
		ts.Check(err)
		numbers = append(numbers, int32(number))
	}
	switch args[0] {
	case "start":
		// Only the commands may move leaders.
		n.cluster = partitatest.Start(n.t, partitatest.Nodes(int(numbers[0])),
			partitatest.Settings("auto.leader.rebalance.enable=false"))
	case "add":
		n.cluster.AddNode()
	case "sync":
		n.cluster.AwaitSync()
	case "stop":
		n.cluster.Stop(numbers...)
	case "kill":
		n.cluster.Kill(numbers...)
	case "restart":
		n.cluster.Restart(numbers...)
	default:
		ts.Fatalf("nodes cannot %s", args[0])
	}
	ts.Setenv("PARTITA_BROKERS", n.cluster.Addr())
}
