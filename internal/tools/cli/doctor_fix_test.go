package cli_test

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/doctor"
	"github.com/partita-log/partita/partitatest"
)

// fixCase provokes a rule, runs what doctor prints, and checks the data.
type fixCase struct {
	rule  doctor.RuleID
	name  string
	needs need
	run   func(*clinic)
}

// need is what a case asks for, beyond any three brokers that it shares with the others.
type need uint8

const (
	ownNodes   need = 1 << iota // it starts Partita itself
	onPartita                   // the rule or the fix is Partita's own
	alone                       // the fix covers the whole cluster
	kafkaTools                  // the fix has a command of Kafka's
)

func fixCases() []fixCase { return slices.Concat(keyFixes, groupFixes, clusterFixes, bucketFixes) }

func TestEveryRuleHasItsFixRun(t *testing.T) {
	for _, rule := range doctor.Rules() {
		if !slices.ContainsFunc(fixCases(), func(c fixCase) bool { return c.rule == rule.ID }) {
			t.Errorf("no case of TestFixes runs the fix of %s", rule.ID)
		}
	}
}

// TestFixes runs on three nodes of Partita, or on the three of Kafka in PARTITA_TEST_BROKERS. The cases that need
// Kafka's tools are run by test/audit, which puts those on the path and sets PARTITA_TEST_TOOLS.
func TestFixes(t *testing.T) {
	t.Parallel()
	kafka, tools := os.Getenv("PARTITA_TEST_BROKERS"), os.Getenv("PARTITA_TEST_TOOLS") != ""
	addr := kafka
	if addr == "" {
		addr = partitatest.Start(t, partitatest.Nodes(3), partitatest.Settings("growth.quiet.ms=100")).Addr()
	}
	for _, one := range fixCases() {
		if kafka != "" && one.needs&(ownNodes|onPartita) != 0 || kafka == "" && tools != (one.needs&kafkaTools != 0) {
			continue
		}
		t.Run(string(one.rule)+"/"+one.name, func(t *testing.T) {
			if kafka == "" || one.needs&alone == 0 {
				t.Parallel()
			}
			c := &clinic{
				T: t, rule: one.rule, onKafka: kafka != "", prefix: "fix-" + strings.ToLower(rand.Text()[:8]) + "-",
				dir: t.TempDir(), history: map[string]map[string][]string{}, clock: time.Now().Add(-time.Hour),
			}
			if one.needs&alone != 0 && kafka == "" {
				c.start(3, "auto.leader.rebalance.enable=false")
			} else if one.needs&ownNodes == 0 {
				c.connect(addr)
			}
			one.run(c)
		})
	}
}

// clinic is one case's view of a cluster. Its topics and groups are those whose names have its prefix.
type clinic struct {
	*testing.T
	rule              doctor.RuleID
	onKafka           bool
	addr, prefix, dir string
	client            *kgo.Client
	admin             *kadm.Client

	history map[string]map[string][]string // by topic and key, the values that were written
	clock   time.Time                      // of the last record
}

func (c *clinic) connect(addr string) {
	c.addr = addr
	c.client = c.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	c.admin = kadm.NewClient(c.client)
}

func (c *clinic) start(nodes int, settings ...string) *partitatest.Cluster {
	cluster := partitatest.Start(c, partitatest.Nodes(nodes), partitatest.Settings(settings...))
	c.connect(cluster.Addr())
	return cluster
}

func (c *clinic) newClient(options ...kgo.Opt) *kgo.Client {
	made, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(c.addr, ",")...),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond))...)
	testutil.Must(c, err)
	c.Cleanup(made.Close)
	return made
}

// shell runs a command as if it had been pasted.
func (c *clinic) shell(command string) string {
	c.Helper()
	cmd := exec.CommandContext(c.Context(), "sh", "-c", command)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = c.dir, &stderr
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	stdout, err := cmd.Output()
	if err != nil {
		c.Fatalf("%s: %v\n%s%s", command, err, stdout, &stderr)
	}
	return string(stdout)
}

func (c *clinic) partita(args ...any) string {
	c.Helper()
	return c.shell(strings.TrimSpace(fmt.Sprintln(append([]any{"partita"}, args...)...)) + " -b " + c.addr)
}

// finding returns that of the case's rule, or the one that has taken it in.
func (c *clinic) finding(report *doctor.Report) (doctor.Finding, error) {
	for _, f := range report.Findings {
		if f.Rule == c.rule || slices.ContainsFunc(f.Related, func(r doctor.Related) bool { return r.Rule == c.rule }) {
			return f, nil
		}
	}
	return doctor.Finding{}, fmt.Errorf("%s is not among %+v", c.rule, report.Findings)
}

func (c *clinic) audit(flags ...any) (doctor.Finding, error) {
	c.Helper()
	report := new(doctor.Report)
	text := c.partita(append([]any{"doctor --json --fail-on never --topic '*" + c.prefix + "*'"}, flags...)...)
	testutil.Must(c, json.Unmarshal([]byte(text), report))
	return c.finding(report)
}

// find audits until the rule fires.
func (c *clinic) find(flags ...any) (f doctor.Finding) {
	c.Helper()
	testutil.Eventually(c, func() (err error) {
		f, err = c.audit(flags...)
		return err
	})
	c.Logf("%s\n%s\nFix (%s): %s\n%s", f.Summary, f.Consequence, f.Fix.Risk, f.Fix.Advice,
		strings.Join(f.Fix.Commands, "\n"))
	return f
}

// cured audits until the rule is quiet.
func (c *clinic) cured(flags ...any) {
	c.Helper()
	testutil.Eventually(c, func() error {
		if f, err := c.audit(flags...); err == nil {
			return fmt.Errorf("it still finds %+v", f)
		}
		return nil
	})
}

// findAsIf is find for a fault that a test has no disk or time to bring about. It changes the real snapshot instead.
func (c *clinic) findAsIf(change func(*admin.Snapshot)) doctor.Finding {
	c.Helper()
	conn, err := client.Connect(c.Context(), client.Settings{Brokers: strings.Split(c.addr, ","), Timeout: patience})
	testutil.Must(c, err)
	defer conn.Close()
	snapshot, err := admin.Collect(c.Context(), admin.Options{
		NewClient: conn.NewClient, Own: conn.RequestOwn, Timeout: patience, Topics: []string{c.prefix + "*"},
	})
	testutil.Must(c, err)
	change(snapshot)
	f, err := c.finding(doctor.Diagnose(snapshot, doctor.Config{Address: c.addr}))
	testutil.Must(c, err)
	for _, file := range f.Fix.Files {
		testutil.Must(c, os.WriteFile(filepath.Join(c.dir, file.Name), []byte(file.Content), 0o600))
	}
	return f
}

// apply runs all of a fix's commands, and returns their output.
func (c *clinic) apply(f doctor.Finding) (output string) {
	c.Helper()
	if len(f.Fix.Commands) == 0 {
		c.Fatalf("the fix has no command: %s", f.Fix.Advice)
	}
	for _, command := range f.Fix.Commands {
		output += c.shell(command)
	}
	return output
}

// advises checks the words of a fix that the case then carries out by hand.
func (c *clinic) advises(f doctor.Finding, words string) {
	c.Helper()
	if !strings.Contains(f.Fix.Advice, words) {
		c.Fatalf("the advice lacks %q: %s", words, f.Fix.Advice)
	}
	for _, command := range f.Fix.Commands {
		c.shell(command)
	}
}

func (c *clinic) topic(name string, partitions int, settings ...string) string {
	c.Helper()
	return c.create(c.prefix+name, partitions, -1, settings...)
}

func (c *clinic) create(name string, partitions, replicas int, settings ...string) string {
	c.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	_, err := c.admin.CreateTopic(c.Context(), int32(partitions), int16(replicas), configs, name)
	testutil.Must(c, err)
	c.awaitCount(name, partitions)
	return name
}

// grow adds partitions as Kafka does. On Partita the topic must have growth.order=off.
func (c *clinic) grow(topic string, to int) {
	c.Helper()
	replies, err := c.admin.UpdatePartitions(c.Context(), to, topic)
	testutil.Must(c, cmp.Or(err, replies.Error()))
	c.awaitCount(topic, to)
}

// plain are the settings of a topic that grows as it would on Kafka.
func (c *clinic) plain(settings ...string) []string {
	if c.onKafka {
		return settings
	}
	return append(settings, "growth.order=off")
}

func (c *clinic) awaitCount(topic string, count int) {
	c.Helper()
	testutil.Eventually(c, func() error {
		c.client.PurgeTopicsFromClient(topic)
		ends, err := c.admin.ListEndOffsets(c.Context(), topic)
		if err := cmp.Or(err, ends.Error()); err != nil || len(ends[topic]) != count {
			return fmt.Errorf("%s has %d partitions, and not %d: %w", topic, len(ends[topic]), count, err)
		}
		return nil
	})
}
