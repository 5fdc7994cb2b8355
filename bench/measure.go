package main

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
)

// fillTimeout bounds the untimed writing that gives a consume row its volume.
const fillTimeout = 5 * time.Minute

// target is a broker that is running.
type target struct {
	addr    string
	pid     int    // zero if unknown
	dataDir string // empty if unknown
}

// measure returns a sample for each of the workload's rows. A fast broker fills a topic
// before the time is up, so the produce row adds up passes over as many topics as it takes.
func (t target) measure(ctx context.Context, w workload, m mode, duration time.Duration) ([]report.Sample, error) {
	w.consume = w.consume && !m.produceOnly
	if duration == 0 || !w.produce && !w.consume {
		return nil, nil
	}
	first := pass{target: t, workload: w, produceFor: duration}
	if w.consume {
		first.consumeFor = duration / 2
	}
	if err := first.run(ctx, m); err != nil {
		return nil, err
	}
	var samples []report.Sample
	if w.produce {
		produced := first.produced
		// A last sliver of time is not worth a topic of its own.
		for left := remaining(duration, produced); left > duration/4; left = remaining(duration, produced) {
			next := pass{target: t, workload: w, produceFor: left}
			if err := next.run(ctx, m); err != nil {
				return nil, err
			}
			produced = produced.Plus(next.produced)
		}
		samples = append(samples, report.Sample{Row: w.produceRow(), Broker: m.name, Work: produced})
	}
	if w.consume {
		samples = append(samples, report.Sample{Row: w.consumeRow(), Broker: m.name, Work: first.consumed})
	}
	return samples, nil
}

func remaining(duration time.Duration, done report.Work) time.Duration {
	return duration - time.Duration(done.Seconds*float64(time.Second))
}

// pass is the life of one topic: it is created, written, verified, perhaps read against the clock, and deleted.
type pass struct {
	target
	workload               workload
	produceFor, consumeFor time.Duration
	produced, consumed     report.Work
}

func (p *pass) run(ctx context.Context, m mode) (err error) {
	topic, err := p.createTopic(ctx, p.workload.Partitions, m.topicSettings)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, topic.remove(ctx)) }()
	producer, err := load.NewProducer(ctx, p.addr, topic.Topic, p.workload.Shape)
	if err != nil {
		return err
	}
	defer producer.Close()
	if err := p.write(ctx, producer); err != nil {
		return err
	}
	consumer, err := load.NewConsumer(ctx, p.addr, topic.Topic, producer, p.workload.Connections)
	if err != nil {
		return err
	}
	defer consumer.Close()
	if err := consumer.Verify(ctx); err != nil || p.consumeFor == 0 {
		return err
	}
	p.consumed, err = p.timed(func() (int64, error) { return consumer.Reread(ctx, p.consumeFor) })
	return err
}

func (p *pass) write(ctx context.Context, producer *load.Producer) (err error) {
	if err := producer.Touch(ctx); err != nil {
		return err
	}
	syscall.Sync() // what came before must not be written back on this pass's time
	p.produced, err = p.timed(func() (int64, error) { return producer.Fill(ctx, p.workload.volume, p.produceFor) })
	if err != nil || p.consumeFor == 0 {
		return err
	}
	// Every broker is read at the same volume, however fast it writes.
	_, err = producer.Fill(ctx, p.workload.volume, fillTimeout)
	return err
}

// timed runs work, which returns the bytes that it moved.
func (t target) timed(work func() (int64, error)) (report.Work, error) {
	before, err := t.cpuSeconds()
	if err != nil {
		return report.Work{}, err
	}
	start := time.Now()
	bytes, err := work()
	elapsed := time.Since(start)
	if err != nil {
		return report.Work{}, err
	}
	after, err := t.cpuSeconds()
	return report.Work{Bytes: bytes, Seconds: elapsed.Seconds(), CPUSeconds: after - before}, err
}

func (t target) cpuSeconds() (float64, error) {
	if t.pid == 0 {
		return 0, nil
	}
	return host.CPUSeconds(t.pid)
}
