package main

import (
	"slices"
	"strings"
	"testing"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestFlagsSelectRowsAndBrokers(t *testing.T) {
	b, err := parseBenchmark(newFlags("bench/run", ""), strings.Fields("--rows consume-12$|produce-1000$ --brokers partita,kafka-flush"))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := rowNames(b.workloads), []string{"produce-1000", "consume-12"}; !slices.Equal(got, want) {
		t.Errorf("got rows %q, want %q", got, want)
	}
	if got, want := modeNames(b.servers), []string{"kafka-flush", "partita"}; !slices.Equal(got, want) {
		t.Errorf("got brokers %q, want %q", got, want)
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--rows nothing":                     "matches none of produce-12,",
		"--rows (":                           "--rows: error parsing",
		"--brokers partita,other":            `names "other"; choose from partita-nosync,`,
		"--rounds 0":                         "at least 1",
		"--seconds NaN":                      "--seconds must be",
		"--warmup -1":                        "--warmup must be",
		"--pid 5":                            "needs --addr",
		"--addr 127.0.0.1:1 --brokers kafka": "leave out --brokers",
		"partition":                          `unexpected argument "partition"`,
	} {
		_, err := parseBenchmark(newFlags("bench/run", ""), strings.Fields(args))
		wantError(t, err, want)
	}
}

func TestTablesAreConsistent(t *testing.T) {
	for _, w := range workloads {
		if w.Partitions%w.PerRequest != 0 {
			t.Errorf("workload %s: %d partitions do not divide into requests of %d", w.name, w.Partitions, w.PerRequest)
		}
	}
	names := modeNames(servers)
	for _, pair := range pairs {
		if !slices.Contains(names, pair.Broker) || !slices.Contains(names, pair.Baseline) {
			t.Errorf("%+v names a broker that is not among %q", pair, names)
		}
	}
}
