package doctor

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/admin"
)

func TestHealthyClusterHasNoFinding(t *testing.T) {
	f := newFixture()
	produce(f.orders, partitioner.Murmur2, 12, "user-", 1000)
	f.watch(admin.Behind, 0, 0)
	report := f.diagnose()
	if len(report.Findings) > 0 {
		t.Errorf("found:\n%s", prose(report))
	}
	for _, c := range report.Coverage {
		if !c.Complete || c.Status != Passed && (c.Status != NotApplicable || c.Reason == nil) {
			t.Errorf("%s is %s", c.Rule, c.Status)
		}
	}
}

// Any mix of faults and gaps must give a report, and the same one each time.
func TestAnyClusterGetsOneReport(t *testing.T) {
	var changes []func(*fixture)
	for _, rule := range Rules() {
		for _, c := range slices.Concat(clusterCases[rule.ID], groupCases[rule.ID], keyCases[rule.ID],
			fixCases[rule.ID]) {
			if rule.ID != ReplicaLimit { // those are large
				changes = append(changes, c.change)
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture()
		changes[rapid.IntRange(0, len(changes)-1).Draw(t, "change")](f)
		for _, topic := range f.Topics {
			if rapid.IntRange(0, 3).Draw(t, "settings") == 0 {
				topic.Settings = nil
			}
			switch p := topic.Partitions[0]; rapid.IntRange(0, 5).Draw(t, "partition") {
			case 0:
				p.Log = nil
			case 1:
				p.Log.At = nil
			case 2:
				p.Replicas = nil
				p.ISR = nil
				p.Leader = -1
			}
		}
		if rapid.Bool().Draw(t, "kill") {
			f.kill(1)
		}
		report := f.diagnose()
		if _, err := json.Marshal(report); err != nil || !reflect.DeepEqual(report, f.diagnose()) {
			t.Fatalf("the report is unstable, or has no JSON form: %v", err)
		}
	})
}

func TestIgnoring(t *testing.T) {
	f := newFixture()
	f.topic("tmp-1", 3, 1)
	f.topic("keep", 3, 1)
	f.kill(3)
	f.Ignore = []Ignore{{Rule: Offline}, {FewReplicas, "tmp-*"}}
	report := f.diagnose()
	if got, want := outline(report, ""), "warning under-replicated, warning few-replicas"; got != want ||
		report.Coverage[0].Status != Ignored {
		t.Fatalf("got %s, want the symptom to stand alone: %s", got, want)
	}
	if got := report.Findings[1].Subject.String(); got != "topic keep" {
		t.Errorf("the finding is about %s", got)
	}
}

func TestPartialGapIsNotAPass(t *testing.T) {
	f := newFixture()
	f.Gaps = map[admin.Source]admin.Gap{admin.TopicSettings: {Reason: "denied for one topic", Partial: true}}
	f.orders.Settings.Unclean = true
	coverage := f.diagnose().Coverage
	if minISR, unclean := coverage[3], coverage[4]; minISR.Status != Skipped || unclean.Status != Failed ||
		unclean.Complete || *unclean.Reason != "denied for one topic" {
		t.Errorf("got %+v and %+v", minISR, unclean)
	}
}

func TestReassignmentAndRollback(t *testing.T) {
	f := newFixture()
	f.topic("a", 1, 1)
	f.FixDir, f.ConfigFile = "my fixes", "client.properties"
	fix := f.diagnose().Findings[0].Fix
	want := []File{
		{"few-replicas.json", `{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[1,2,3]}]}`},
		{"few-replicas-rollback.json", `{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[1]}]}`},
	}
	undo := "kafka-reassign-partitions.sh --bootstrap-server kafka:9092 --command-config client.properties " +
		"--reassignment-json-file 'my fixes/few-replicas-rollback.json' --execute --throttle 50000000"
	if !slices.Equal(fix.Files, want) || fix.Rollback[0] != undo || fix.Risk != MovesData {
		t.Errorf("got %+v", fix)
	}
}

func TestCommandsAreSafeToPaste(t *testing.T) {
	f := newFixture()
	f.billing.Name = "-x'; rm $HOME"
	unassign(f, 9, 10, 11)
	if got, want := f.diagnose().Findings[0].Fix.Commands[0], `partita group describe -b kafka:9092 -- `+
		`'-x'\''; rm $HOME'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	f = newFixture()
	f.topic("__consumer_offsets", 3, 3)
	planned(f, PlannedTopic{Name: "__consumer_offsets", Partitions: 50})
	if fix := f.diagnose().Findings[0].Fix; len(fix.Commands) > 0 {
		t.Errorf("it offers %q", fix.Commands)
	}
}

func TestOneClientIsNeverMixed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture()
		h := rapid.SampledFrom(slices.Collect(partitioner.All.Hashes())).Draw(t, "hash")
		count := rapid.Int32Range(2, 64).Draw(t, "count")
		topic := f.topic("keyed", int(count), 3)
		produce(topic, h, count, rapid.StringN(1, 8, 20).Draw(t, "prefix"), rapid.IntRange(100, 600).Draw(t, "keys"))
		for i, earlier := range rapid.SliceOfN(rapid.Int32Range(1, count), 0, 2).Draw(t, "earlier counts") {
			produce(topic, h, earlier, fmt.Sprint("old", i, "-"), rapid.IntRange(0, 600).Draw(t, "old keys"))
		}
		if k := analyse(topic); k.mixed() || k.hashes() != 0 && !k.hashes().Has(h) {
			t.Fatalf("%s was taken for %+v", h, k.writers)
		}
	})
}

func TestVerdicts(t *testing.T) {
	f := newFixture()
	for h := range partitioner.All.Hashes() {
		produce(f.topic(h.String(), 12, 3), h, 12, "user-", 100)
	}
	produce(f.topic("grown", 18, 3), partitioner.CRC32, 12, "user-", 100)
	produce(f.topic("single", 1, 3), partitioner.CRC32, 1, "user-", 100)
	produce(f.topic("tiny", 12, 3), partitioner.CRC32, 12, "user-", 3)
	sampleOf(f.topic("logs", 2, 3).Partitions[0]).Add(nil, false)
	for i := range 600 {
		sampleOf(f.orders.Partitions[i%12]).Add(fmt.Append(nil, i), false)
	}
	var got []string
	for _, k := range f.diagnose().Keys {
		line := fmt.Append(nil, k.Topic, ": ", k.Verdict)
		for _, h := range k.Hashes {
			line = fmt.Append(line, " ", h.Hash, k.EarlierCounts)
		}
		got = append(got, string(line))
	}
	want := []string{
		"crc32: one hash crc32 []", "fnv1a: one hash fnv1a []", "fnv1a-masked: one hash fnv1a-masked []",
		"grown: one hash crc32 [12]",
		"kafkajs-legacy: one hash kafkajs-legacy []", "logs: no keys", "murmur2: one hash murmur2 []",
		"murmur2-unmasked: one hash murmur2-unmasked []",
		"orders: custom or unknown", "single: one partition", "tiny: too few keys",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}

func TestManualListsEveryRule(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/reference/doctor.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range Rules() {
		if row := fmt.Sprintf("\n| %d | `%s` |", rule.Number, rule.ID); !strings.Contains(string(manual), row) {
			t.Errorf("docs/reference/doctor.md lacks the row%s", row)
		}
	}
}
