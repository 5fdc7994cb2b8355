package throughput

import (
	"context"
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

const (
	// fillTimeout bounds the untimed writing that gives a consume row its volume.
	fillTimeout = 5 * time.Minute
	maxReaders  = 2
)

// work is what a broker did in the timed parts of one round.
type work struct {
	bytes         int64
	elapsed       time.Duration
	cpuSeconds    float64
	clientSeconds float64 // of CPU, which the broker could not have
	latencies     []time.Duration
}

func (w *work) add(more work) {
	w.bytes += more.bytes
	w.elapsed += more.elapsed
	w.cpuSeconds += more.cpuSeconds
	w.clientSeconds += more.clientSeconds
	w.latencies = append(w.latencies, more.latencies...)
}

func (w work) record(r *report.Report, c report.Case, recordBytes int) {
	rig.Record(r, c, report.Throughput, float64(w.bytes)/1e6/w.elapsed.Seconds())
	if len(w.latencies) > 0 {
		r.Add(c, report.P99, report.Percentile(w.latencies, 99))
	}
	r.Add(c, report.CPUPerRecord, w.cpuSeconds*1e6/float64(w.bytes/int64(recordBytes)))
}

// lane is one workload on one broker.
type lane struct {
	*rig.Target
	workload workload
	profile  string // where to record the timed parts, if anywhere

	topic    *rig.Topic // nil between topics, as is the producer
	producer *load.Producer
	consumer *load.Consumer // if not nil, it has verified all that was written
}

// open makes sure of a topic in which every partition has been written.
func (l *lane) open(ctx context.Context) (err error) {
	if l.topic != nil {
		return nil
	}
	l.topic, err = l.CreateTopic(ctx, l.workload.Shape)
	if err != nil {
		return err
	}
	l.producer, err = load.NewProducer(ctx, l.Endpoint(), l.topic.Topic, l.workload.Shape)
	if err != nil {
		return err
	}
	return l.producer.Touch(ctx)
}

func (l *lane) connectConsumer(ctx context.Context) (err error) {
	l.consumer, err = load.NewConsumer(ctx, l.Endpoint(), l.topic.Topic, l.producer,
		min(l.workload.Connections, maxReaders))
	return err
}

func (l *lane) verify(ctx context.Context) error {
	if l.consumer != nil {
		return nil
	}
	if err := l.connectConsumer(ctx); err != nil {
		return err
	}
	return l.consumer.Verify(ctx)
}

// retire reads back the topic, if there is one, and lets go of it.
func (l *lane) retire(ctx context.Context, remove bool) error {
	if l.topic == nil {
		return nil
	}
	defer l.disconnect()
	if err := l.verify(ctx); err != nil || !remove {
		return err
	}
	return l.topic.Remove(ctx)
}

func (l *lane) closeConsumer() {
	if l.consumer != nil {
		l.consumer.Close()
		l.consumer = nil
	}
}

func (l *lane) disconnect() {
	l.closeConsumer()
	if l.producer != nil {
		l.producer.Close()
	}
	l.topic, l.producer = nil, nil
}

// produce adds up as many passes as it takes, since a fast broker reaches the volume before the time is up.
// A last sliver of time is not worth a pass.
func (l *lane) produce(ctx context.Context, duration time.Duration) (done work, err error) {
	l.closeConsumer()
	for err == nil && done.elapsed < duration*3/4 {
		err = l.pass(ctx, &done, duration-done.elapsed)
	}
	return done, err
}

func (l *lane) pass(ctx context.Context, done *work, limit time.Duration) error {
	if err := l.open(ctx); err != nil {
		return err
	}
	err := l.timed(done, func() (int64, error) {
		return l.producer.Fill(ctx, l.producer.Written()+l.workload.volume(), limit)
	})
	done.latencies = append(done.latencies, l.producer.Latencies()...)
	if err != nil || l.workload.keepsTopic() {
		return err
	}
	return l.retire(ctx, true)
}

func (l *lane) consume(ctx context.Context, duration time.Duration) (done work, err error) {
	if err := l.open(ctx); err != nil {
		return done, err
	}
	if _, err := l.producer.Fill(ctx, l.workload.volume(), fillTimeout); err != nil {
		return done, err
	}
	if err := l.verify(ctx); err != nil {
		return done, err
	}
	err = l.timed(&done, func() (int64, error) { return l.consumer.Reread(ctx, duration) })
	return done, err
}

// timed adds a piece of work, which returns the bytes that it moved, to done.
func (l *lane) timed(done *work, move func() (int64, error)) (err error) {
	// What came before must not be collected or written back on this time.
	runtime.GC()
	syscall.Sync()
	if l.profile != "" {
		stop, startErr := startProfile(l.profile, l.Pids())
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	cpuSeconds, err := l.CPUSeconds(func() error {
		start := time.Now()
		var bytes int64
		clientSeconds, err := host.CPUDuring(func() (err error) {
			bytes, err = move()
			return err
		}, os.Getpid())
		done.clientSeconds += clientSeconds
		done.bytes, done.elapsed = done.bytes+bytes, done.elapsed+time.Since(start)
		return err
	})
	done.cpuSeconds += cpuSeconds
	return err
}
