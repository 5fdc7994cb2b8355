package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
)

// workload gives a produce row and a consume row.
type workload struct {
	name string
	load.Shape
	// volume is how much goes into a topic before it is deleted, and what the consume row
	// reads. It is small enough that the kernel does not slow writers to the disk's pace.
	volume int64
	// produce and consume say which rows are measured.
	produce, consume bool
}

var workloads = []workload{
	{
		name: "12", volume: 2 << 30, produce: true, consume: true,
		Shape: load.Shape{Partitions: 12, PerRequest: 6, PerBatch: 64, RecordBytes: 1024, Connections: 2, InFlight: 5},
	},
	{
		name: "1000", volume: 512 << 20, produce: true, consume: true,
		Shape: load.Shape{Partitions: 1000, PerRequest: 500, PerBatch: 1, RecordBytes: 1024, Connections: 2, InFlight: 5},
	},
}

func (w workload) produceRow() string { return "produce-" + w.name }
func (w workload) consumeRow() string { return "consume-" + w.name }

// server is one broker process. Modes that differ only in topic settings share it, and its warm-up.
type server struct {
	kafka    bool
	settings map[string]string
	modes    []mode
}

// mode is what the report calls a broker.
type mode struct {
	name          string
	topicSettings map[string]*string
	produceOnly   bool
}

var servers = []server{
	{settings: map[string]string{"log.sync": "false"}, modes: []mode{{name: "partita-nosync"}}},
	{
		kafka: true,
		// These only make a deleted topic's files go at once instead of after a minute.
		settings: map[string]string{"log.segment.delete.delay.ms": "200", "log.initial.task.delay.ms": "200"},
		modes: []mode{
			{name: "kafka"},
			{name: "kafka-flush", topicSettings: map[string]*string{"flush.messages": new("1")}, produceOnly: true},
		},
	},
	{modes: []mode{{name: "partita"}}},
}

// pairs compare like with like, and then the two defaults, of which only Partita's syncs.
var pairs = []report.Pair{
	{Broker: "partita-nosync", Baseline: "kafka"},
	{Broker: "partita", Baseline: "kafka-flush"},
	{Broker: "partita", Baseline: "kafka"},
}

func rowNames(workloads []workload) []string {
	var produce, consume []string
	for _, w := range workloads {
		if w.produce {
			produce = append(produce, w.produceRow())
		}
		if w.consume {
			consume = append(consume, w.consumeRow())
		}
	}
	return append(produce, consume...)
}

func modeNames(servers []server) []string {
	var names []string
	for _, s := range servers {
		for _, m := range s.modes {
			names = append(names, m.name)
		}
	}
	return names
}

// selectRows keeps the rows whose names match a regular expression.
func selectRows(pattern string) ([]workload, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("--rows: %w", err)
	}
	var selected []workload
	for _, w := range workloads {
		w.produce = w.produce && wanted.MatchString(w.produceRow())
		w.consume = w.consume && wanted.MatchString(w.consumeRow())
		if w.produce || w.consume {
			selected = append(selected, w)
		}
	}
	if selected == nil {
		return nil, fmt.Errorf("--rows %q matches none of %s", pattern, strings.Join(rowNames(workloads), ", "))
	}
	return selected, nil
}

// selectBrokers keeps the modes in a comma-separated list.
func selectBrokers(list string) ([]server, error) {
	names, known := strings.Split(list, ","), modeNames(servers)
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("--brokers names %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	var selected []server
	for _, s := range servers {
		s.modes = slices.DeleteFunc(slices.Clone(s.modes), func(m mode) bool { return !slices.Contains(names, m.name) })
		if len(s.modes) > 0 {
			selected = append(selected, s)
		}
	}
	return selected, nil
}
