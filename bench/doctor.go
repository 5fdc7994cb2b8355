package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/bench/internal/host"
	"github.com/partita-log/partita/test/broker"
)

const (
	aboutDoctor = `Fills one Partita node with partitions that each hold a record, and groups that have commits on them.
Then times the whole command "partita doctor", without sampling. Fails if a run takes over 5 s.`

	doctorLimit = 5 * time.Second
	doctorRuns  = 5
)

// doctorReport is the outcome of `bench/run doctor`.
type doctorReport struct {
	Machine    string    `json:"machine"`
	Broker     string    `json:"broker"`
	Partitions int       `json:"partitions"`
	Topics     int       `json:"topics"`
	Seconds    []float64 `json:"seconds"`
}

func runDoctor(ctx context.Context, args []string) error {
	flags := newFlags("bench/run doctor", aboutDoctor)
	r := doctorReport{Broker: "Partita"}
	flags.IntVar(&r.Partitions, "count", 10_000, "how many partitions in all")
	flags.IntVar(&r.Topics, "topics", 500, "how many topics share them; each has a group")
	kafka := flags.Bool("kafka", false, "audit Apache Kafka instead, which needs three open files for each partition")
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
	defer os.RemoveAll(dir)
	if r.Machine, err = host.Describe(dir); err != nil {
		return err
	}
	if *kafka {
		r.Broker = "Apache Kafka"
	}
	if err := r.measure(ctx, dir, *kafka); err != nil {
		return err
	}
	if slowest := slices.Max(r.Seconds); slowest > doctorLimit.Seconds() {
		err = fmt.Errorf("an audit took %.2f s, over the limit of %v", slowest, doctorLimit)
	}
	return errors.Join(flags.print(r), err)
}

func (r *doctorReport) measure(ctx context.Context, dir string, kafka bool) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	binary, err := broker.BuildPartita(ctx, dir)
	if err != nil {
		return err
	}
	process, err := startAudited(ctx, binary, dir, kafka)
	if err != nil {
		return err
	}
	defer process.Close()
	if err := r.fill(ctx, process.Addr); err != nil {
		return fmt.Errorf("fill the broker: %w\n%s", err, process.LogTail())
	}
	for range doctorRuns {
		cmd := exec.CommandContext(ctx, binary, "doctor", "-b", process.Addr, "--json", "--fail-on=never",
			"--require=min-isr,disk-usage,retention-loss,hot-partition,unused-partitions")
		cmd.Stderr = os.Stderr
		start := time.Now()
		out, err := cmd.Output()
		r.Seconds = append(r.Seconds, time.Since(start).Seconds())
		var report struct {
			Cluster struct {
				Partitions int `json:"partition_count"`
				Groups     int `json:"group_count"`
			}
		}
		if err := errors.Join(err, json.Unmarshal(out, &report)); err != nil {
			return fmt.Errorf("partita doctor: %w", err)
		}
		if c := report.Cluster; c.Partitions < r.Partitions || c.Groups != r.Topics {
			return fmt.Errorf("the audit saw only %d partitions and %d groups", c.Partitions, c.Groups)
		}
	}
	return nil
}

func startAudited(ctx context.Context, binary, dir string, kafka bool) (*broker.Broker, error) {
	if !kafka {
		return broker.StartPartita(ctx, binary, broker.Options{Dir: dir})
	}
	jars, err := broker.FetchJars(ctx)
	if err != nil {
		return nil, err
	}
	return broker.StartKafka(ctx, jars, broker.Options{Dir: dir})
}

func (r *doctorReport) fill(ctx context.Context, addr string) error {
	topics, err := newFleet(addr, r.Topics, r.Partitions/r.Topics)
	if err != nil {
		return err
	}
	defer topics.close()
	if err := topics.create(ctx); err != nil {
		return err
	}
	if err := topics.write(ctx); err != nil {
		return err
	}
	for _, topic := range topics.topics {
		var commits kadm.Offsets
		for partition := range int32(topics.perTopic) {
			commits.AddOffset(topic, partition, 0, -1)
		}
		if err := kadm.NewClient(topics.producer).CommitAllOffsets(ctx, topic+"-readers", commits); err != nil {
			return err
		}
	}
	return nil
}

// WriteText prints the median and the range.
func (r doctorReport) WriteText(w io.Writer) error {
	sorted := slices.Sorted(slices.Values(r.Seconds))
	_, err := fmt.Fprintf(w, "%s\n\n%s, %d partitions in %d topics with a group each: audited in %.2f s (%.2f to %.2f s over %d runs)\n",
		r.Machine, r.Broker, r.Partitions, r.Topics, sorted[len(sorted)/2], sorted[0], sorted[len(sorted)-1], len(sorted))
	return err
}
