package throughput

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

const (
	aboutSustained = `Writes one 1 KiB record to each of 500 partitions a request, over 10,000 partitions,
without a pause. Partita has its defaults, but looks at retention.bytes every five seconds. Each tenth
of the time is a round. Fails if the end offsets differ from what was acknowledged, or nothing has expired.`

	sustainedRounds = 10
)

var (
	amplification = report.Metric{Name: "Written to disk", Unit: "B for each produced"}
	diskUse       = report.Metric{Name: "Disk use", Unit: "MiB"}

	sustainedRound = report.Row{Name: "sustained-tenth", Label: "Produce, 10,000 partitions, by tenths"}
	sustainedWhole = report.Row{Name: "sustained", Label: "Produce, 10,000 partitions, in all"}
)

// RunSustained measures the wide row for long enough that retention and repacking are in the figure.
func RunSustained(ctx context.Context, args []string) error {
	flags := rig.NewFlags("sustained", aboutSustained)
	duration, retained, shape := 20*time.Minute, 4096, wide(10_000)
	flags.Seconds(&duration, "seconds", 1, "for how many `seconds` to write")
	flags.Count(&retained, "retain", 1<<20, "how many `MiB` the topic retains")
	if err := flags.Parse(args); err != nil {
		return err
	}
	mode := rig.Partita
	mode.Settings = map[string]string{"log.retention.check.interval.ms": "5000"}
	// The frames are made once, so their timestamps say nothing of a record's age.
	mode.TopicSettings = map[string]string{"retention.bytes": fmt.Sprint(retained << 20 / shape.Partitions)}
	return flags.Run(ctx, func(s *rig.Session) (report.Document, error) {
		targets, err := s.Deploy(ctx, []rig.Mode{mode}, false)
		if err != nil {
			return nil, err
		}
		l := &lane{Target: targets[0], workload: workload{Shape: shape}}
		defer l.disconnect()
		r := &report.Report{Machine: s.Machine, Rows: []report.Row{sustainedRound, sustainedWhole}}
		err = l.sustain(ctx, duration, r)
		return r.Judge(), l.Blame(err)
	})
}

func (l *lane) sustain(ctx context.Context, duration time.Duration, r *report.Report) error {
	if err := l.open(ctx); err != nil {
		return err
	}
	var whole work
	var wholeWritten uint64
	for range sustainedRounds {
		done, written, err := l.flood(ctx, duration/sustainedRounds)
		held, heldErr := host.DiskBytes(l.Node().DataDir)
		if err := errors.Join(err, heldErr); err != nil {
			return err
		}
		c := report.Case{Row: sustainedRound.Name, Broker: l.Name}
		done.record(r, c, l.workload.RecordBytes)
		rig.Record(r, c, amplification, float64(written)/float64(done.bytes))
		rig.Record(r, c, diskUse, host.MiB(held))
		whole.add(done)
		wholeWritten += written
	}
	c := report.Case{Row: sustainedWhole.Name, Broker: l.Name}
	whole.record(r, c, l.workload.RecordBytes)
	rig.Record(r, c, amplification, float64(wholeWritten)/float64(whole.bytes))
	return rig.WithAdmin(l.Addr(), func(admin *kadm.Client) error { return l.checkBounds(ctx, admin) })
}

// flood also returns what the broker wrote to disk. Unlike timed, it gives the broker no pause beforehand.
func (l *lane) flood(ctx context.Context, duration time.Duration) (done work, written uint64, err error) {
	before, beforeErr := host.DiskWrittenBytes(l.Node().Pid())
	start := time.Now()
	done.cpuSeconds, err = l.CPUSeconds(func() (err error) {
		done.bytes, err = l.producer.Fill(ctx, math.MaxInt64, duration)
		return err
	})
	done.elapsed, done.latencies = time.Since(start), l.producer.Latencies()
	after, afterErr := host.DiskWrittenBytes(l.Node().Pid())
	return done, after - before, errors.Join(beforeErr, err, afterErr)
}

func (l *lane) checkBounds(ctx context.Context, admin *kadm.Client) error {
	starts, startErr := admin.ListStartOffsets(ctx, l.topic.Name)
	ends, endErr := admin.ListEndOffsets(ctx, l.topic.Name)
	if err := errors.Join(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return err
	}
	var expired, stored int64
	starts.Each(func(start kadm.ListedOffset) { expired += start.Offset })
	ends.Each(func(end kadm.ListedOffset) { stored += end.Offset })
	if acknowledged := l.producer.Written() / int64(l.workload.RecordBytes); stored != acknowledged {
		return fmt.Errorf("the end offsets add up to %d, and %d records were acknowledged", stored, acknowledged)
	}
	if expired == 0 {
		return errors.New("retention deleted nothing, so it is not in the figures; raise --seconds or lower --retain")
	}
	return nil
}
