package throughput

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/bench/internal/expect"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

func TestFlagsStartOnlyWhatIsNeeded(t *testing.T) {
	for args, want := range map[string]string{
		"--rows consume-1000":                       "1000 10000 [partita-nosync kafka] []",
		"--rows single --brokers partita,kafka-tls": "single [partita kafka-tls] replicas-single [partita]",
		"--rows produce-1 --brokers kafka-flush":    "12 1000 [kafka-flush] []",
		"--rows limit":                              "[] []",
	} {
		b, err := parse(rig.NewFlags("throughput", ""), strings.Fields(args))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, replicated := range []bool{false, true} {
			chosen, modes := b.cast(replicated)
			for _, w := range chosen {
				got = append(got, w.name)
			}
			got = append(got, fmt.Sprint(modes))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %s", args, got, want)
		}
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--rows nothing":          "matches none of produce-12,",
		"--rows (":                "--rows: error parsing",
		"--brokers partita,other": `names "other"; choose from partita-nosync,`,
		"--rounds 0":              "from 1 to",
		"--seconds NaN":           "give seconds from 0.1",
		"--warmup -1":             "give seconds from 0",
		"--set log.sync":          "name=value",
		"partition":               `unexpected argument "partition"`,
	} {
		_, err := parse(rig.NewFlags("throughput", ""), strings.Fields(args))
		expect.Error(t, err, want)
	}
}

func TestTablesAreConsistent(t *testing.T) {
	for _, w := range workloads {
		if w.Partitions%w.PerRequest != 0 {
			t.Errorf("workload %s: %d partitions do not divide into requests of %d", w.name, w.Partitions, w.PerRequest)
		}
		for partition := range w.Partitions {
			if reader := partition * w.Connections / w.Partitions; w.replicated && w.Writer(partition) != reader {
				t.Fatalf("workload %s: partition %d would be read from a follower", w.name, partition)
			}
		}
	}
}

func TestWorkGivesFigures(t *testing.T) {
	var r report.Report
	work{
		bytes: 4e6, elapsed: 2 * time.Second, cpuSeconds: 1,
		latencies: []time.Duration{3 * time.Millisecond, time.Millisecond},
	}.record(&r, report.Case{}, 100)
	for metric, want := range map[report.Metric]float64{report.Throughput: 2, report.P99: 3, report.CPUPerRecord: 25} {
		if got := r.Summary(report.Case{}, metric).Median; got != want {
			t.Errorf("%s is %g, want %g", metric.Name, got, want)
		}
	}
}
