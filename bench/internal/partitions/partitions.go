// Package partitions measures what very many partitions cost on one node.
package partitions

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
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

// Run takes Partita, with very many partitions, through a restart and a crash.
func Run(ctx context.Context, args []string) error {
	flags := rig.NewFlags("partitions", aboutPartitions)
	var r partitionsReport
	flags.IntVar(&r.Partitions, "count", 100_000, "how many partitions in all")
	flags.IntVar(&r.Topics, "topics", 10, "how many topics share them; try 10000 for many small ones")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if err := checkCount(r.Partitions, r.Topics); err != nil {
		return err
	}
	return flags.Run(ctx, func(s *rig.Session) (report.Document, error) {
		r.Machine = s.Machine
		if err := r.measure(ctx, s); err != nil {
			return nil, err
		}
		return r, r.verdict()
	})
}

func checkCount(partitions, topics int) error {
	if topics < 1 || partitions < topics || partitions%topics != 0 {
		return fmt.Errorf("--count %d must be a positive multiple of --topics %d", partitions, topics)
	}
	return nil
}

func (r *partitionsReport) measure(ctx context.Context, session *rig.Session) error {
	process, err := session.Start(ctx, false, broker.Options{FileLimit: fileLimit})
	if err != nil {
		return err
	}
	defer process.Close()
	topics, err := rig.NewFleet(process.Addr, r.Topics, r.Partitions/r.Topics)
	if err != nil {
		return err
	}
	defer topics.Close()
	write := step{"write to each", topics.Write}
	read := step{"read all back", topics.Read}
	start := step{"start", process.Start}
	stop := step{"stop on SIGTERM", func(context.Context) error { return process.Stop() }}
	kill := step{"kill -9", func(context.Context) error { process.Kill(); return nil }}
	return r.take(ctx, process, []step{
		{"create", topics.Create}, write, read,
		stop, start, read, write,
		kill, start, read, write, read,
	})
}

func (r *partitionsReport) take(ctx context.Context, process *broker.Broker, steps []step) error {
	for _, s := range steps {
		result, err := s.measure(ctx, process)
		if err != nil {
			return fmt.Errorf("%s: %w\n%s", s.name, err, process.LogTail())
		}
		fmt.Fprintf(os.Stderr, "  %-16s %6.2f s %5.0f MiB\n",
			s.name, result.Seconds, host.MiB(result.PeakResidentBytes))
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
		var last host.Usage
		last, err = host.Sample(process.Pid())
		peak = peak.Max(last.Peak)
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
		return fmt.Errorf("resident memory reached %.1f MiB, over the limit of %.0f MiB",
			host.MiB(peak), host.MiB(memoryLimit))
	}
	return nil
}

// Tables has a line for each step.
func (r partitionsReport) Tables() []report.Table {
	peak := r.peak()
	t := report.Table{
		Title: fmt.Sprintf("%d partitions in %d topics: nothing lost, at most %.0f MiB resident and %d descriptors",
			r.Partitions, r.Topics, host.MiB(peak.ResidentBytes), peak.Descriptors),
		Header: []string{"Step", "Seconds", "Peak MiB", "Peak descriptors"},
	}
	for _, s := range r.Steps {
		t.Rows = append(t.Rows, []string{
			s.Name, report.Number(s.Seconds), report.Number(host.MiB(s.PeakResidentBytes)),
			fmt.Sprint(s.PeakDescriptors),
		})
	}
	return []report.Table{t}
}
