package partitions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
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

// RunDoctor times an audit.
func RunDoctor(ctx context.Context, args []string) error {
	flags := rig.NewFlags("doctor", aboutDoctor)
	r := doctorReport{Broker: "Partita"}
	flags.IntVar(&r.Partitions, "count", 10_000, "how many partitions in all")
	flags.IntVar(&r.Topics, "topics", 500, "how many topics share them; each has a group")
	kafka := flags.Bool("kafka", false, "audit Apache Kafka instead, which needs three open files for each partition")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if err := checkCount(r.Partitions, r.Topics); err != nil {
		return err
	}
	if *kafka {
		r.Broker = "Apache Kafka"
	}
	return flags.Run(ctx, func(s *rig.Session) (report.Document, error) {
		r.Machine = s.Machine
		if err := r.measure(ctx, s, *kafka); err != nil {
			return nil, err
		}
		if slowest := slices.Max(r.Seconds); slowest > doctorLimit.Seconds() {
			return r, fmt.Errorf("an audit took %.2f s, over the limit of %v", slowest, doctorLimit)
		}
		return r, nil
	})
}

func (r *doctorReport) measure(ctx context.Context, s *rig.Session, kafka bool) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	binary, err := s.Binary(ctx)
	if err != nil {
		return err
	}
	process, err := s.Start(ctx, kafka, broker.Options{})
	if err != nil {
		return err
	}
	defer process.Close()
	if err := Fill(ctx, process.Addr, r.Partitions, r.Topics); err != nil {
		return fmt.Errorf("fill the broker: %w\n%s", err, process.LogTail())
	}
	for range doctorRuns {
		start := time.Now()
		if err := Audit(ctx, binary, process.Addr, r.Partitions, r.Topics); err != nil {
			return err
		}
		r.Seconds = append(r.Seconds, time.Since(start).Seconds())
	}
	return nil
}

// Audit runs doctor, and fails unless that has seen all that Fill made.
func Audit(ctx context.Context, binary, addr string, partitions, topics int) error {
	cmd := exec.CommandContext(ctx, binary, "doctor", "-b", addr, "--json", "--fail-on=never",
		"--require=min-isr,disk-usage,retention-loss,hot-partition,unused-partitions")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	var audit struct {
		Cluster struct {
			Partitions int `json:"partition_count"`
			Groups     int `json:"group_count"`
		}
	}
	if err := errors.Join(err, json.Unmarshal(out, &audit)); err != nil {
		return fmt.Errorf("partita doctor: %w", err)
	}
	if c := audit.Cluster; c.Partitions < partitions || c.Groups != topics {
		return fmt.Errorf("the audit saw only %d partitions and %d groups", c.Partitions, c.Groups)
	}
	return nil
}

// Fill makes topics whose partitions each hold a record, and gives each topic a group with commits.
func Fill(ctx context.Context, addr string, partitions, topicCount int) error {
	topics, err := rig.NewFleet(addr, topicCount, partitions/topicCount)
	if err != nil {
		return err
	}
	defer topics.Close()
	if err := topics.Create(ctx); err != nil {
		return err
	}
	if err := topics.Write(ctx); err != nil {
		return err
	}
	return topics.Commit(ctx)
}

// Tables has the median and the range.
func (r doctorReport) Tables() []report.Table {
	return []report.Table{{
		Title:  fmt.Sprintf("%d partitions in %d topics with a group each", r.Partitions, r.Topics),
		Header: []string{"Broker", "Audited in"},
		Rows:   [][]string{{r.Broker, report.Summarise(r.Seconds).In("s")}},
	}}
}
