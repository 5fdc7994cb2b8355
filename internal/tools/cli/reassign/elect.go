package reassign

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
)

// elect hands partitions to their preferred leaders, and returns once the cluster shows the result.
func (r *run) elect(ctx context.Context) error {
	wanted := r.targets()
	// Apache Kafka's brokers learn of a change a moment after its controller has made it.
	now, err := r.await(ctx, "the new replicas", func(p Partition) bool {
		target, moved := wanted[keyOf(p.Partition)]
		return !moved || !p.Moving() && slices.Equal(p.Replicas, target)
	})
	if err != nil {
		return err
	}
	var astray []Partition
	for _, p := range now.Partitions {
		if _, moved := wanted[keyOf(p.Partition)]; (moved || r.ElectAll) && p.astray() && now.isUp(p.Replicas[0]) {
			astray = append(astray, p)
		}
	}
	elected := map[key]bool{}
	for batch := range slices.Chunk(astray, window) {
		if err := r.electBatch(ctx, batch, elected); err != nil {
			return err
		}
	}
	if left := len(astray) - len(elected); left > 0 {
		r.Out.Note("the preferred leader of %s is not in sync, so another replica leads for now",
			words.Count(left, "partition"))
	}
	if len(elected) > 0 {
		_, err = r.await(ctx, "the new leaders", func(p Partition) bool {
			return !elected[keyOf(p.Partition)] || !p.astray()
		})
	}
	return err
}

// astray reports whether the partition is led by another replica than its first, or by none.
func (p Partition) astray() bool { return len(p.Replicas) > 0 && p.Leader != p.Replicas[0] }

func (r *run) electBatch(ctx context.Context, batch []Partition, elected map[key]bool) error {
	ctx, cancel := r.Conn.Bound(ctx)
	defer cancel()
	var set kadm.TopicsSet
	for _, p := range batch {
		set.Add(p.Topic, p.Number)
	}
	replies, err := r.Conn.Admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, set)
	for _, p := range batch {
		switch reply := replies[p.Topic][p.Number]; {
		case errors.Is(reply.Err, kerr.PreferredLeaderNotAvailable):
		case reply.Err == nil, errors.Is(reply.Err, kerr.ElectionNotNeeded),
			errors.Is(reply.Err, kerr.UnknownTopicOrPartition):
			elected[keyOf(p.Partition)] = true
		default:
			err = admin.Refusal(reply.Err, reply.ErrMessage)
		}
	}
	return r.Conn.Explain("elect the preferred leaders", err)
}

// await surveys the cluster until every partition is as wanted, for at most the timeout.
func (r *run) await(ctx context.Context, what string, ready func(Partition) bool) (*Cluster, error) {
	deadline := time.Now().Add(r.Conn.Settings.Timeout)
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		now, err := Look(ctx, r.Conn)
		if err != nil {
			return nil, err
		}
		late := slices.IndexFunc(now.Partitions, func(p Partition) bool { return !ready(p) })
		if late < 0 {
			return now, nil
		}
		if p := now.Partitions[late]; time.Now().After(deadline) {
			return nil, fmt.Errorf(
				"partition %d of topic %q does not show %s; something else has changed it, so run the command again",
				p.Number, p.Topic, what)
		}
		if !clock.Sleep(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}
