// Package soak checks that a node's memory, descriptors and disk use stay flat under steady work.
package soak

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
	"github.com/partita-log/partita/test/broker"
)

const (
	about = `Writes 1 KiB records at a fixed rate to one Partita node: half to a topic with retention, and
half to a compacted one. A group reads both and commits; a second member joins and leaves, and
connections come and go. Fails if a record is lost, or unless memory, descriptors and disk use
are as low in the last quarter of the run as in the second.

The logs reach their full size after about 50,000 records, which must fall in the first quarter.`

	samples = 360
	// samplesPerLine thins out the progress.
	samplesPerLine = 12
)

// settings make the background work come often enough to be seen many times.
var settings = map[string]string{
	"log.retention.check.interval.ms": "5000", "log.cleaner.backoff.ms": "5000",
	"offsets.topic.segment.bytes": segmentBytes,
}

// Run prints the samples so far even if the run fails.
func Run(ctx context.Context, args []string) error {
	flags := rig.NewFlags("soak", about)
	duration := time.Hour
	rate := 400
	flags.Seconds(&duration, "seconds", 10, "how many `seconds` the run lasts")
	flags.Count(&rate, "rate", 100_000, "`records` a second")
	if err := flags.Parse(args); err != nil {
		return err
	}
	return flags.Run(ctx, func(s *rig.Session) (report.Document, error) {
		node, err := s.Start(ctx, false, broker.Options{Settings: settings})
		if err != nil {
			return nil, err
		}
		o := &outcome{Machine: s.Machine}
		if err := o.measure(ctx, node, duration, rate); err != nil {
			return o, fmt.Errorf("%w\n%s", err, node.LogTail())
		}
		return o, o.judge()
	})
}

func (o *outcome) measure(ctx context.Context, node *broker.Broker, duration time.Duration, rate int) error {
	t, err := newTraffic(ctx, node.Addr)
	if err != nil {
		return err
	}
	defer t.close()
	// The steady member outlives the rest, to read what they leave.
	reading, whileReading := errgroup.WithContext(ctx)
	whileReading, stopReading := context.WithCancel(whileReading)
	defer stopReading()
	reading.Go(func() error { return t.member(whileReading) })
	reading.Go(func() error {
		defer stopReading()
		work, working := errgroup.WithContext(whileReading)
		end := time.Now().Add(duration)
		work.Go(func() error { return repeat(working, writePeriod, end, t.writer(rate)) })
		work.Go(func() error { return repeat(working, visitPeriod, end, t.visit) })
		work.Go(func() error { return repeat(working, 2*guestStay, end, t.guest) })
		work.Go(func() error { return repeat(working, duration/samples, end, o.sampler(node)) })
		if err := work.Wait(); err != nil {
			return err
		}
		return rig.Eventually(whileReading, rig.PollInterval, func(context.Context) error { return t.allRead() })
	})
	err = reading.Wait()
	o.Records = t.sent
	o.Visits = t.visits
	o.Guests = t.guests
	return err
}

// repeat calls do once in each period until the end.
func repeat(ctx context.Context, period time.Duration, end time.Time, do func(context.Context) error) error {
	over := time.After(time.Until(end))
	for tick := time.Tick(period); ; {
		if err := do(ctx); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-over:
			return nil
		case <-tick:
		}
	}
}

func (o *outcome) sampler(node *broker.Broker) func(context.Context) error {
	start := time.Now()
	return func(context.Context) error {
		usage, usageErr := host.Sample(node.Pid())
		disk, diskErr := host.DiskBytes(node.DataDir)
		cpu, cpuErr := host.CPUSeconds(node.Pid())
		if err := errors.Join(usageErr, diskErr, cpuErr); err != nil {
			return err
		}
		s := sample{
			time.Since(start).Seconds(), cpu, host.MiB(usage.NowResidentBytes), float64(usage.Descriptors),
			host.MiB(disk),
		}
		if len(o.Samples)%samplesPerLine == 0 {
			fmt.Fprintf(os.Stderr, "  %5.0f s: %.1f MiB resident, %.0f descriptors, %.0f MiB on disk\n",
				s.Seconds, s.ResidentMiB, s.Descriptors, s.DiskMiB)
		}
		o.Samples = append(o.Samples, s)
		return nil
	}
}
