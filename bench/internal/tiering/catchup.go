package tiering

import (
	"context"
	"errors"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/bench/internal/latency"
	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

const (
	catchUpTarget = 0.7
	directly      = "seaweedfs"
)

var (
	catchingUp = report.Row{Name: "catch-up", Label: "Catch up from the bucket"}
	alone      = report.Case{Row: "latency-alone", Broker: onServer}
	beside     = report.Case{Row: "latency-beside", Broker: onServer}
)

func (b *bench) catchUp(ctx context.Context) error {
	b.Rows = append(b.Rows, catchingUp)
	b.Goals = append(b.Goals, report.Against(catchingUp.Name, onServer, directly, catchUpTarget))
	return b.visit(ctx, b.server.mode(onServer), narrow, func(s *site) error {
		if err := s.fill(ctx, b.mib); err != nil {
			return err
		}
		if err := s.awaitAll(ctx, offloaded); err != nil {
			return err
		}
		syscall.Sync() // the server's files must not be written back on a reader's time
		steps := []func(context.Context, *site) error{b.readDirectly, b.readThroughBroker, b.probeAlone, b.probeBeside}
		for step := range rig.Alternate(b.rounds, steps) {
			if err := step(ctx, s); err != nil {
				return err
			}
		}
		return s.verify(ctx)
	})
}

func (b *bench) readDirectly(ctx context.Context, s *site) error {
	speed, err := b.server.readSpeed(ctx, s.Mode)
	if err == nil {
		rig.Record(&b.Report, report.Case{Row: catchingUp.Name, Broker: directly}, report.Throughput, speed)
	}
	return err
}

// readThroughBroker restarts it, so that its cache is empty.
func (b *bench) readThroughBroker(ctx context.Context, s *site) error {
	if err := s.Node().Restart(ctx); err != nil {
		return err
	}
	if err := errors.Join(s.topic.Await(ctx, narrow.Partitions), s.awaitAll(ctx, offloaded)); err != nil {
		return err
	}
	return s.consume(ctx, func(consumer *load.Consumer) error {
		began := time.Now()
		read, err := consumer.Reread(ctx, 0)
		if err == nil {
			speed := float64(read) / 1e6 / time.Since(began).Seconds()
			rig.Record(&b.Report, report.Case{Row: catchingUp.Name, Broker: onServer}, report.Throughput, speed)
		}
		return err
	})
}

func (b *bench) probeAlone(ctx context.Context, s *site) error { return b.probe(ctx, s, alone) }

func (b *bench) probeBeside(ctx context.Context, s *site) error {
	return s.consume(ctx, func(consumer *load.Consumer) error {
		probing, stop := context.WithCancel(ctx)
		var neighbour errgroup.Group
		neighbour.Go(func() (err error) {
			for err == nil && probing.Err() == nil {
				_, err = consumer.Reread(ctx, 0)
			}
			return err
		})
		err := b.probe(ctx, s, beside)
		stop()
		return errors.Join(err, neighbour.Wait())
	})
}

func (b *bench) probe(ctx context.Context, s *site, c report.Case) error {
	plain := *s.Target
	plain.TopicSettings = nil
	latencies, err := latency.Probe(ctx, &plain, *b.rate, b.probeTime)
	if err == nil {
		rig.Record(&b.Latency, c, report.P99, report.Percentile(latencies, 99))
	}
	return err
}
