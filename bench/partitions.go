package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/test/broker"
)

const (
	aboutPartitions = `Runs Partita with default settings under ulimit -n 1024. Creates the partitions, writes a record
to each with an idempotent producer and reads all back. Then reads and writes again after
SIGTERM, and after kill -9. Fails if a record is lost or resident memory passes 512 MiB.`

	fileLimit   = 1024
	memoryLimit = 512 << 20
	stepTimeout = 10 * time.Minute
)

// partitionsReport is the outcome of `bench/run partitions`.
type partitionsReport struct {
	Machine    string       `json:"machine"`
	Partitions int          `json:"partitions"`
	Topics     int          `json:"topics"`
	Steps      []stepResult `json:"steps"`
}

type stepResult struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
	// PeakResidentBytes counts from the start of the broker's process, and PeakDescriptors from that of the step.
	PeakResidentBytes uint64 `json:"peak_resident_bytes"`
	PeakDescriptors   int    `json:"peak_descriptors"`
}

type step struct {
	name string
	run  func(context.Context) error
}

func runPartitions(ctx context.Context, args []string) error {
	flags := newFlags("bench/run partitions", aboutPartitions)
	var r partitionsReport
	flags.IntVar(&r.Partitions, "count", 100_000, "how many partitions in all")
	flags.IntVar(&r.Topics, "topics", 10, "how many topics share them; try 10000 for many small ones")
	if err := flags.parse(args); err != nil {
		return err
	}
	if r.Topics < 1 || r.Partitions < r.Topics || r.Partitions%r.Topics != 0 {
		return fmt.Errorf("--count %d must be a positive multiple of --topics %d", r.Partitions, r.Topics)
	}
	dir, err := flags.workDir()
	if err != nil {
		return err
	}
	defer func() {
		fmt.Fprintln(os.Stderr, "removing", dir, "(a folder for each partition, so this can take a while)")
		os.RemoveAll(dir)
	}()
	if r.Machine, err = host.Describe(dir); err != nil {
		return err
	}
	if err := r.measure(ctx, dir); err != nil {
		return err
	}
	return errors.Join(flags.print(r), r.verdict())
}

func (r *partitionsReport) measure(ctx context.Context, dir string) error {
	binary, err := broker.BuildPartita(ctx, dir)
	if err != nil {
		return err
	}
	process, err := broker.StartPartita(ctx, binary, broker.Options{Dir: dir, FileLimit: fileLimit})
	if err != nil {
		return err
	}
	defer process.Close()
	topics, err := newFleet(process.Addr, r.Topics, r.Partitions/r.Topics)
	if err != nil {
		return err
	}
	defer topics.close()
	write, read, start := step{"write to each", topics.write}, step{"read all back", topics.read}, step{"start", process.Start}
	stop := step{"stop on SIGTERM", func(context.Context) error { return process.Stop() }}
	kill := step{"kill -9", func(context.Context) error { process.Kill(); return nil }}
	for _, s := range []step{
		{"create", topics.create}, write, read,
		stop, start, read, write,
		kill, start, read, write, read,
	} {
		result, err := s.measure(ctx, process)
		if err != nil {
			return fmt.Errorf("%s: %w\n%s", s.name, err, process.LogTail())
		}
		fmt.Fprintf(os.Stderr, "  %-16s %6.2f s %5.0f MiB\n", s.name, result.Seconds, mebibytes(result.PeakResidentBytes))
		r.Steps = append(r.Steps, result)
	}
	return nil
}

func (s step) measure(ctx context.Context, process *broker.Broker) (stepResult, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	stopWatching, start := host.Watch(process.Pid()), time.Now()
	err := s.run(ctx)
	elapsed, peak := time.Since(start), stopWatching()
	if err == nil && process.Pid() != 0 {
		var last host.Peak
		last, err = host.Sample(process.Pid())
		peak = peak.Max(last)
	}
	return stepResult{s.name, elapsed.Seconds(), peak.ResidentBytes, peak.Descriptors}, err
}

func (r partitionsReport) peak() host.Peak {
	var peak host.Peak
	for _, s := range r.Steps {
		peak = peak.Max(host.Peak{ResidentBytes: s.PeakResidentBytes, Descriptors: s.PeakDescriptors})
	}
	return peak
}

func (r partitionsReport) verdict() error {
	if peak := r.peak().ResidentBytes; peak > memoryLimit {
		return fmt.Errorf("resident memory reached %.1f MiB, over the limit of %.0f MiB", mebibytes(peak), mebibytes(memoryLimit))
	}
	return nil
}

// WriteText prints a line for each step.
func (r partitionsReport) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\n\nSTEP\tSECONDS\tPEAK MiB\tPEAK DESCRIPTORS\n", r.Machine)
	for _, s := range r.Steps {
		fmt.Fprintf(table, "%s\t%.2f\t%.0f\t%d\n", s.Name, s.Seconds, mebibytes(s.PeakResidentBytes), s.PeakDescriptors)
	}
	peak := r.peak()
	fmt.Fprintf(table, "\n%d partitions in %d topics: nothing lost, at most %.0f MiB resident and %d descriptors\n",
		r.Partitions, r.Topics, mebibytes(peak.ResidentBytes), peak.Descriptors)
	return table.Flush()
}

func mebibytes(bytes uint64) float64 { return float64(bytes) / (1 << 20) }
