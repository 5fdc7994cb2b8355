package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/driver"
	"github.com/partita-log/partita/test/internal/harness"
)

// site is a cluster under audit.
type site struct {
	*testing.T
	binary   string
	software string
	cluster  *broker.Cluster
	addr     string
}

// result is what these tests read of the command's JSON.
type result struct {
	Cluster struct {
		Software string
		Brokers  int `json:"broker_count"`
		Groups   int `json:"group_count"`
	}
	Findings []struct {
		Rule, Severity, Summary string
		Subject                 subject
		Fix                     struct{ Commands []string }
		Related                 []struct{ Rule, Summary string }
	}
	Keys []struct {
		Verdict string
		Hashes  []struct{ Hash, Clients string }
	}
	Coverage []struct {
		Rule, Status, Reason string
		Unjudged             []struct{ Reason string }
	}
}

type subject struct {
	Brokers []int
	Topics  []string
	Group   string
}

func (s subject) String() string {
	if len(s.Brokers) > 0 {
		return fmt.Sprint("brokers ", s.Brokers)
	}
	return strings.TrimSpace(s.Group + " " + strings.Join(s.Topics, ","))
}

func TestDoctor(t *testing.T) {
	binary, err := broker.BuildPartita(t.Context(), t.TempDir())
	testutil.Must(t, err)
	clients := driver.Install(t)
	pool := harness.NewPool(t, 4)
	for _, software := range []string{"kafka", "partita"} {
		for _, nodes := range []int{3, 1} {
			pool.Run(fmt.Sprintf("%s/%d", software, nodes), func(t *testing.T) {
				s := start(t, binary, software, nodes)
				s.run("fresh", site.testFresh)
				s.run("healthy", site.testHealthy)
				s.run("sick consumers", site.testSickConsumers)
				if nodes == 1 {
					s.run("kcat and Java", func(s site) { s.testMixedClients(clients) })
				} else {
					s.run("fixes", site.testFixes)
					s.run("dead broker", site.testDeadBroker)
				}
			})
		}
	}
	pool.Wait()
}

func start(t *testing.T, binary string, software string, nodes int) site {
	settings := harness.Settings{"group.initial.rebalance.delay.ms": "0", "transaction.state.log.num.partitions": "3"}
	maps.Copy(settings, harness.BriskConsumerGroups)
	options := broker.ClusterOptions{
		Options: broker.Options{Dir: t.TempDir(), Settings: settings, Heap: "256m"}, Nodes: nodes,
	}
	s := site{T: t, binary: binary, software: software}
	var err error
	switch {
	case software == "kafka":
		// For a quicker start.
		settings["log.cleaner.dedupe.buffer.size"], settings["offsets.topic.num.partitions"] = "4194304", "6"
		s.cluster, err = broker.StartKafkaCluster(t.Context(), harness.Jars(t), options)
	case nodes > 1:
		s.cluster, err = broker.StartPartitaCluster(t.Context(), binary, options)
	default:
		s.cluster = &broker.Cluster{Nodes: make([]*broker.Broker, 1)}
		s.cluster.Nodes[0], err = broker.StartPartita(t.Context(), binary, options.Options)
	}
	testutil.Must(t, err)
	t.Cleanup(s.cluster.Close)
	s.addr = s.cluster.Node(1).Addr
	return s
}

func (s site) run(name string, test func(site)) {
	s.Run(name, func(t *testing.T) {
		s.T = t
		test(s)
	})
}

// doctor runs the command. It ignores how full this machine's disk is.
func (s site) doctor(args ...string) *result {
	s.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(s.Context(), s.binary,
		append([]string{"doctor", "-b", s.addr, "--json", "--fail-on=never", "--ignore=disk-usage"}, args...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := broker.Run(cmd); err != nil {
		s.Fatalf("%v: %s", err, &stderr)
	}
	report := new(result)
	testutil.Must(s, json.Unmarshal(stdout.Bytes(), report))
	return report
}

// problems lists the errors and warnings, each with the rules that it explains.
func problems(report *result) (all []string) {
	for _, f := range report.Findings {
		rules := []string{f.Rule}
		for _, related := range f.Related {
			rules = append(rules, related.Rule)
		}
		if f.Severity != "info" {
			all = append(all, fmt.Sprintf("%s %s: %s", f.Severity, strings.Join(rules, "+"), f.Subject.String()))
		}
	}
	return all
}

// expect audits once.
func (s site) expect(args string, want ...string) *result {
	s.Helper()
	report := s.doctor(strings.Fields(args)...)
	if got := problems(report); !slices.Equal(got, want) {
		s.Fatalf("doctor %s found %q, want %q:\n%+v", args, got, want, report.Findings)
	}
	return report
}

// await audits until a change to the cluster shows.
func (s site) await(args string, want ...string) {
	s.Helper()
	testutil.Eventually(s, func() error {
		if report := s.doctor(strings.Fields(args)...); !slices.Equal(problems(report), want) {
			return fmt.Errorf("doctor %s found %q, want %q:\n%+v", args, problems(report), want, report.Findings)
		}
		return nil
	})
}
