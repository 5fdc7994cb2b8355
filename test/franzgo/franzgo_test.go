package franzgo

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

// leftOut matches the tests that are not run.
var leftOut = "^Test(" + strings.Join([]string{
	// These are unit tests that never reach the broker. They aim a client at port 1, which is not ours to dial.
	"AuditFailedRecordSentinels", "AuditFlush.*", "AuditFullPromiseRing.*", "AuditPurgeVsProduce.*",
	"AuditTxnRecheck.*",
	"CanceledProduceRequestNotFailing", "CreateReqSkipsPendingSeqResetWithInflight", "Merge.*", "OptValues.*",
	"ProduceRequestCount", "RackAwarePartitioning", "ReadersWaitForFirstPartitions", "Renumber", "UndoStagedBatches.*",
}, "|") + ")$"

// leftOutOfClusters polls until it has seen two topics, and counts __consumer_offsets as one.
// So it stops too early whenever its own two are on different nodes and one answers late.
const leftOutOfClusters = "^Test848RegexBrokerResolves$"

// skipThemselves lists the tests that find a feature missing, by that feature. No other test may skip.
var skipThemselves = map[string][]string{
	"a SASL listener": {"TestOAuthAuth", "TestSCRAMAuth", "TestSCRAMAuthBadCredentials"},
	// It skips with Kafka too, which also advertises Produce from version 0.
	"an advertised minimum of Produce v3": {"TestIssueProduceBrokerTooOldFailsRecords"},
}

var onOneNode = flag.Bool("one-node", false, "run the suite on one node too")

func TestIntegrationSuite(t *testing.T) {
	if *onOneNode {
		t.Run("one node", func(t *testing.T) { testSuite(t, 1) })
	}
	t.Run("three nodes", func(t *testing.T) { testSuite(t, 3) })
}

func testSuite(t *testing.T, nodes int) {
	settings := maps.Clone(harness.BriskConsumerGroups)
	maps.Copy(settings, harness.BriskShareGroups)
	// In TestShareGroupETL one consumer releases all of four fetches, and others leave with records in hand. At the end
	// of so short a backlog they can all meet the same record, which the test expects to outlast them on any broker.
	settings["group.share.delivery.count.limit"] = "10"
	seeds := strings.Join(harness.StartSubjectCluster(t, nodes, settings).Addrs(), ",")
	skip := leftOut
	if nodes > 1 {
		skip += "|" + leftOutOfClusters
	}
	var stdout, stderr bytes.Buffer
	// Most of these tests wait rather than compute.
	cmd := exec.CommandContext(t.Context(), "go", "test", "-json", "-count=1", "-vet=off", "-parallel=16", "-skip",
		skip, "github.com/twmb/franz-go/pkg/kgo")
	cmd.Env = append(os.Environ(), "KGO_SEEDS="+seeds, "KGO_TEST_RF="+strconv.Itoa(nodes),
		"KGO_TEST_RECORDS=20000", "KGO_LOG_LEVEL=none")
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	runErr := broker.Run(cmd)

	outcomes, output := parse(t, &stdout)
	for _, test := range outcomes["fail"] {
		t.Errorf("failed: %s\n%s", test, strings.Join(output[test], ""))
	}
	if runErr != nil {
		t.Fatalf("%v\n%s", runErr, &stderr)
	}
	if !slices.Contains(outcomes["pass"], "TestGroupETL") {
		t.Errorf("the suite's main test did not run; these passed: %q", outcomes["pass"])
	}
	if harness.SubjectIsPartita() {
		checkSkips(t, outcomes["skip"])
	}
	t.Logf("%d passed and %d skipped themselves", len(outcomes["pass"]), len(outcomes["skip"]))
}

// parse sorts the events of `go test -json` into test names by outcome, and output by test name.
func parse(t *testing.T, events *bytes.Buffer) (outcomes, output map[string][]string) {
	outcomes, output = map[string][]string{}, map[string][]string{}
	for decoder := json.NewDecoder(events); decoder.More(); {
		var event struct{ Action, Test, Output string }
		testutil.Must(t, decoder.Decode(&event))
		if event.Output != "" {
			output[event.Test] = append(output[event.Test], event.Output)
		} else {
			outcomes[event.Action] = append(outcomes[event.Action], event.Test)
		}
	}
	return outcomes, output
}

func checkSkips(t *testing.T, skipped []string) {
	for feature, tests := range skipThemselves {
		for _, test := range tests {
			if !slices.Contains(skipped, test) {
				t.Errorf("%s no longer skips for want of %s: take it off the list", test, feature)
			}
			skipped = slices.DeleteFunc(skipped, func(name string) bool { return name == test })
		}
	}
	for _, test := range skipped {
		t.Errorf("%s skipped itself, and is not on the list", test)
	}
}
