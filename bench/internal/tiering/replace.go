package tiering

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
	"github.com/partita-log/partita/test/broker"
)

const (
	replaceTarget = 10
	// stepMiB is the most that three disks hold while the uploads are behind.
	stepMiB = 2048
)

var (
	replacing  = report.Row{Name: "replace", Label: "Replace a node"}
	replicated = load.Shape{
		Partitions: 12, PerRequest: 4, PerBatch: 64, RecordBytes: 1024, Connections: rig.ClusterSize, InFlight: 5,
	}
)

// replace has the untiered cluster go first, while the server takes no disk.
func (b *bench) replace(ctx context.Context) error {
	b.Rows = append(b.Rows, replacing)
	b.Goals = append(b.Goals, report.Against(replacing.Name, onServer, untiered, replaceTarget))
	for _, m := range []rig.Mode{{Name: untiered}, b.server.mode(onServer)} {
		if err := b.visit(ctx, m, replicated, func(s *site) error { return b.replaceOnce(ctx, s) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) replaceOnce(ctx context.Context, s *site) error {
	if s.Name == onServer {
		if err := s.offloadFirst(ctx, b.replaceMiB-b.tailMiB); err != nil {
			return err
		}
	}
	if err := s.fill(ctx, b.replaceMiB); err != nil {
		return err
	}
	cluster := s.Cluster()
	node := cluster.Node(rig.ClusterSize)
	if err := errors.Join(node.Wipe(), s.awaitInSync(ctx, node, false)); err != nil {
		return err
	}
	syscall.Sync() // the removal must not be written back on the new node's time
	began := time.Now()
	if err := node.Start(ctx); err != nil {
		return err
	}
	if err := s.awaitInSync(ctx, node, true); err != nil {
		return err
	}
	rig.Record(&b.Report, report.Case{Row: replacing.Name, Broker: s.Name}, report.Time, time.Since(began).Seconds())
	if err := cluster.Settle(ctx, replicated.Partitions); err != nil { // so that the new node serves its share
		return err
	}
	return s.verify(ctx)
}

// offloadFirst writes that many MiB, which leave the disks. What is written later stays.
func (s *site) offloadFirst(ctx context.Context, mib int) error {
	for done := 0; done < mib; done += stepMiB {
		if err := s.fill(ctx, min(done+stepMiB, mib)); err != nil {
			return err
		}
		if err := s.awaitAll(ctx, offloaded); err != nil {
			return err
		}
	}
	err := rig.WithAdmin(s.Addr(), func(admin *kadm.Client) error {
		keep := []kadm.AlterConfig{{Op: kadm.DeleteConfig, Name: localRetention}}
		altered, err := admin.AlterTopicConfigs(ctx, keep, s.topic.Name)
		if err != nil {
			return err
		}
		return altered[0].Err
	})
	return errors.Join(err, s.Cluster().Settle(ctx, replicated.Partitions))
}

// awaitInSync returns once the first node shows another in every ISR, or in none.
func (s *site) awaitInSync(ctx context.Context, node *broker.Broker, wanted bool) error {
	return rig.Eventually(ctx, rig.PollInterval, func(ctx context.Context) error {
		resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, s.Node())
		if err != nil {
			return err
		}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				if slices.Contains(p.ISR, node.ID) != wanted {
					return fmt.Errorf("partition %d of %s has the ISR %v", p.Partition, *topic.Topic, p.ISR)
				}
			}
		}
		return nil
	})
}
