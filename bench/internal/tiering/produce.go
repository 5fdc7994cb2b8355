package tiering

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

const (
	produceTarget                = 0.85
	untiered, onServer, onFolder = "untiered", "tiered-s3", "tiered-folder"
)

var (
	producing = report.Row{Name: "produce", Label: "Produce, 12 partitions, 64 KiB batches"}
	keptUp    = report.Metric{Name: "Uploaded when the producer ends", Unit: "%", HigherIsBetter: true}
)

func (b *bench) produce(ctx context.Context) error {
	b.Rows = append(b.Rows, producing)
	for _, name := range []string{onServer, onFolder} {
		speed := report.Against(producing.Name, name, untiered, produceTarget)
		cpu := report.Against(producing.Name, name, untiered, 0)
		speed.Only, cpu.Only = report.Throughput.Name, report.CPUPerRecord.Name
		b.Goals = append(b.Goals, speed, cpu)
	}
	for name := range rig.Alternate(b.rounds, []string{untiered, onServer, onFolder}) {
		if err := b.produceOnce(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) produceOnce(ctx context.Context, name string) error {
	m := b.server.mode(name)
	delete(m.TopicSettings, localRetention) // the baseline deletes nothing either
	switch name {
	case untiered:
		m = rig.Mode{Name: name}
	case onFolder:
		folder := filepath.Join(b.session.Dir, "bucket")
		if err := os.Mkdir(folder, 0o700); err != nil {
			return err
		}
		defer os.RemoveAll(folder)
		m.Settings[urlSetting] = "file://" + folder
		delete(m.Settings, "remote.storage.endpoint")
	}
	c := report.Case{Row: producing.Name, Broker: name}
	return b.visit(ctx, m, narrow, func(s *site) error {
		cpu, err := s.CPUSeconds(func() error {
			began := time.Now()
			if err := s.fill(ctx, b.mib); err != nil {
				return err
			}
			rig.Record(&b.Report, c, report.Throughput, float64(s.producer.Written())/1e6/time.Since(began).Seconds())
			if name == untiered {
				return nil
			}
			share, err := s.share(ctx, uploaded)
			if err != nil {
				return err
			}
			rig.Record(&b.Report, c, keptUp, 100*share)
			return s.awaitAll(ctx, uploaded)
		})
		if err == nil {
			records := float64(s.producer.Written()) / float64(narrow.RecordBytes)
			rig.Record(&b.Report, c, report.CPUPerRecord, cpu*1e6/records)
		}
		return err
	})
}
