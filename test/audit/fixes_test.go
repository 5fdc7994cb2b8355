package audit

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

var (
	toolFixes  = flag.Bool("tool-fixes", false, "run the fixes that doctor prints for Partita with Kafka's tools")
	kafkaFixes = flag.Bool("kafka-fixes", false, "run every fix that doctor prints on three brokers of Apache Kafka")
)

// TestFixes runs the command line's test of that name with Kafka's tools on the path: with -tool-fixes the cases that
// need those on Partita, or with -kafka-fixes all of them on Apache Kafka.
func TestFixes(t *testing.T) {
	if !*toolFixes && !*kafkaFixes {
		t.Skip("it starts a JVM for each command, so it needs -tool-fixes or -kafka-fixes")
	}
	jars, bin := harness.Jars(t), t.TempDir()
	for name, tool := range map[string]broker.Tool{
		"configs": broker.Configs, "leader-election": broker.LeaderElection,
		"reassign-partitions": broker.ReassignPartitions, "transactions": broker.Transactions,
	} {
		java := jars.Java(t.Context(), nil, "org.apache.kafka.tools."+string(tool))
		script := "#!/bin/sh\nexec " + words.Shell(java.Args...) + " \"$@\"\n"
		testutil.Must(t, os.WriteFile(filepath.Join(bin, "kafka-"+name+".sh"), []byte(script), 0o700))
	}
	var output bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-run=^TestFixes$", "./internal/tools/cli")
	cmd.Dir, cmd.Stdout, cmd.Stderr = broker.Repository(), &output, &output
	cmd.Env = append(os.Environ(), "PARTITA_TEST_TOOLS=1", "PATH="+bin+":"+os.Getenv("PATH"))
	if *kafkaFixes {
		cluster, err := broker.StartKafkaCluster(t.Context(), jars, broker.ClusterOptions{
			Nodes: 3, Options: broker.Options{Dir: t.TempDir(), Heap: "384m", Settings: harness.Settings{
				"group.initial.rebalance.delay.ms": "0", "auto.leader.rebalance.enable": "false",
				"log.cleaner.enable": "false", "offsets.topic.num.partitions": "6",
				"transaction.state.log.num.partitions": "3",
			}},
		})
		testutil.Must(t, err)
		defer cluster.Close()
		cmd.Env = append(cmd.Env, "PARTITA_TEST_BROKERS="+cluster.Node(1).Addr)
	}
	if err := broker.Run(cmd); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
}
