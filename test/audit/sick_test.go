package audit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/driver"
	"github.com/partita-log/partita/test/internal/harness"
	"github.com/partita-log/partita/test/internal/raw"
)

func (s site) testMixedClients(clients []driver.Client) {
	harness.CreateTopic(s, s.addr, "users", 12, nil)
	var records []driver.Record
	for i := range 300 {
		records = append(records, driver.Record{Key: fmt.Sprint("user-", i), Value: "profile"})
	}
	produce := func(name string) {
		clients[slices.IndexFunc(clients, func(c driver.Client) bool { return c.Name == name })].Produce(s, s.addr,
			"users", raw.Zstd, records)
	}
	produce("librdkafka")
	if keys := s.expect("--sample --topic users").Keys[0]; keys.Verdict != "one hash" ||
		!strings.Contains(keys.Hashes[0].Clients, "kcat") {
		s.Errorf("kcat's keys are %+v", keys)
	}
	produce("java")
	summary := s.expect("--sample --topic users", "warning mixed-hashes: users").Findings[0].Summary
	if !strings.Contains(summary, "Java") || !strings.Contains(summary, "kcat") {
		s.Errorf("the finding names the wrong clients: %s", summary)
	}
}

// testSickConsumers has records that are an hour old: a backlog with a hot key, and a transaction that is left open.
func (s site) testSickConsumers() {
	harness.CreateTopic(s, s.addr, "clicks", 2, nil)
	harness.CreateTopic(s, s.addr, "ledger", 1, nil)
	hourAgo := time.Now().Add(-time.Hour)
	var records []*kgo.Record
	for i := range 21_000 {
		key := "crawler"
		if i%5 == 0 {
			key = fmt.Sprint("user-", i)
		}
		records = append(records, &kgo.Record{Topic: "clicks", Key: []byte(key), Timestamp: hourAgo})
	}
	testutil.Must(s, harness.Client(s, s.addr).ProduceSync(s.Context(), records...).FirstErr())
	writer := harness.Client(s, s.addr, kgo.TransactionalID("books"), kgo.TransactionTimeout(10*time.Minute))
	testutil.Must(s, writer.BeginTransaction())
	testutil.Must(s, writer.ProduceSync(s.Context(), &kgo.Record{Topic: "ledger", Timestamp: hourAgo}).FirstErr())
	var starts kadm.Offsets
	starts.AddOffset("clicks", 0, 0, -1)
	starts.AddOffset("clicks", 1, 0, -1)
	testutil.Must(s, harness.Admin(s, s.addr).CommitAllOffsets(s.Context(), "slow", starts))
	s.join("slow", 3, "clicks", kgo.ServerSideBalancer(), kgo.DisableAutoCommit())

	report := s.expect("--show-keys --topic clicks,ledger",
		"warning idle-members: slow clicks",
		"warning hanging-transaction: ledger", "warning hot-partition+skew-cause: clicks")
	if cause := report.Findings[2].Related[0].Summary; !strings.Contains(cause, `One key, "crawler"`) {
		s.Errorf("the cause of the skew is: %s", cause)
	}
	testutil.Must(s, writer.EndTransaction(s.Context(), kgo.TryAbort))
}

// paste runs one of a fix's commands as it was printed, or a Kafka tool's with the same arguments.
func (s site) paste(command string) {
	s.Helper()
	if args, ok := strings.CutPrefix(command, "kafka-reassign-partitions.sh "); ok {
		_, err := harness.Jars(s).RunTool(s.Context(), broker.ReassignPartitions, "", strings.Fields(args)...)
		testutil.Must(s, err)
		return
	}
	cmd := exec.CommandContext(s.Context(), "sh", "-c", command)
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(s.binary)+":"+os.Getenv("PATH"))
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := broker.Run(cmd); err != nil {
		s.Fatalf("%s: %v\n%s", command, err, &output)
	}
}

func (s site) testFixes() {
	harness.CreateTopic(s, s.addr, "risky", 3, harness.Settings{
		"min.insync.replicas": "3", "unclean.leader.election.enable": "true", "segment.ms": "1000",
	})
	_, err := harness.Admin(s, s.addr).CreateTopic(s.Context(), 3, 1, nil, "risky-lone")
	testutil.Must(s, err)
	const topics = "--topic risky*"
	want := []string{
		"warning few-replicas: risky-lone", "warning min-isr: risky", "warning unclean-election: risky",
		"warning segment-count: risky",
	}
	s.await(topics, want...)
	for _, f := range s.expect(topics+" --save-fixes "+filepath.Join(s.TempDir(), "fixes"), want...).Findings[:len(
		want)] {
		s.paste(f.Fix.Commands[0])
	}
	if s.software == "kafka" { // its tool leaves the throttle until --verify is run
		s.await(topics, "warning leftover-throttle: brokers [1 2 3]")
	} else {
		s.await(topics)
	}
}

func (s site) testDeadBroker() {
	harness.CreateTopic(s, s.addr, "copied", 3, nil)
	_, err := harness.Admin(s, s.addr).CreateTopic(s.Context(), 30, 1, nil, "lone")
	testutil.Must(s, err)
	const args = "--topic lone,copied --profile dev --ignore leftover-throttle --timeout 20s"
	s.await(args)
	testutil.Must(s, s.cluster.Node(3).Stop())
	s.await(args, "error offline+under-replicated: brokers [3]")
}
