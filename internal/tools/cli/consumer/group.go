package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

const (
	// heartbeatInterval is also how long a newcomer waits for this member to notice it.
	heartbeatInterval = time.Second
	// commitInterval bounds what is printed twice after an outage.
	commitInterval = time.Second
)

type groupOffsets = map[string]map[int32]kgo.Offset

func (r *run) commits() bool { return r.Group != "" && !r.conn.Settings.Consumer.NoCommits }

func (r *run) groupOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumerGroup(r.Group),
		kgo.ConsumeTopics(r.Topic),
		// Between them these match the default assignor of every common client.
		kgo.Balancers(kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.CooperativeStickyBalancer()),
		kgo.HeartbeatInterval(heartbeatInterval),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(commitInterval),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(r.onAssigned),
		kgo.OnPartitionsRevoked(r.onRevoked),
		kgo.OnPartitionsLost(r.onLost),
		kgo.AdjustFetchOffsetsFn(r.onOffsets),
	}
}

// noteCommits warns that commits override the position that the user typed.
func (r *run) noteCommits(ctx context.Context) error {
	if !r.FromGiven {
		return nil
	}
	commits, err := r.conn.Admin.FetchOffsets(ctx, r.Group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return r.conn.Explain(fmt.Sprintf("read the commits of group %q", r.Group), err)
	}
	if len(commits[r.Topic]) > 0 {
		r.out.Note("group %q goes on from its commits, and --from applies only where it has none; move it with %s",
			r.Group, render.Command("group reset", r.Group))
	}
	return nil
}

func (r *run) onAssigned(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
	r.announce("assigned", assigned[r.Topic])
	r.progress.assign(assigned[r.Topic])
}

// onOffsets starts partitions without a commit at From. One added during the run starts at its beginning.
func (r *run) onOffsets(ctx context.Context, offsets groupOffsets) (groupOffsets, error) {
	starts := map[int32]kgo.EpochOffset{}
	for partition, offset := range offsets[r.Topic] {
		if offset.EpochOffset().Offset < 0 {
			start := int64(r.starts[partition])
			starts[partition] = kgo.EpochOffset{Epoch: int32(kafka.NoEpoch), Offset: start}
			offsets[r.Topic][partition] = kgo.NewOffset().At(start)
		}
	}
	if err := r.commitStarts(ctx, starts); err != nil {
		return nil, err
	}
	for partition, offset := range offsets[r.Topic] {
		r.progress.advance(partition, kafka.Offset(offset.EpochOffset().Offset))
	}
	return offsets, nil
}

// commitStarts comes before the first fetch. However this member then ends or loses a partition, the next reader
// goes on from here. Without a commit it would work out a later start, and skip what had arrived in between.
func (r *run) commitStarts(ctx context.Context, starts map[int32]kgo.EpochOffset) error {
	if !r.commits() || len(starts) == 0 {
		return nil
	}
	ctx, cancel := r.conn.Bound(context.WithoutCancel(ctx)) // a rebalance that begins now must not cut it short
	defer cancel()
	<-r.connected
	var failure error
	r.reader.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{r.Topic: starts},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, reply *kmsg.OffsetCommitResponse, err error) {
			failure = commitFailure(reply, err)
		})
	return failure
}

func commitFailure(reply *kmsg.OffsetCommitResponse, err error) error {
	if err != nil {
		return err
	}
	for _, topic := range reply.Topics {
		for _, partition := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
		}
	}
	return err
}

func (r *run) onRevoked(ctx context.Context, reader *kgo.Client, revoked map[string][]int32) {
	r.release("revoked", revoked[r.Topic])
	if r.leaving.Load() {
		return // leave has committed, and reported the outcome
	}
	if err := r.commit(ctx, reader); err != nil {
		r.out.Note("%v", err)
	}
}

func (r *run) onLost(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
	r.release("lost", lost[r.Topic])
	if len(lost[r.Topic]) > 0 {
		r.out.Note("lost its place in group %q; records printed since the last commit will come again", r.Group)
	}
}

func (r *run) release(event string, partitions []int32) {
	r.progress.revoke(partitions)
	if len(partitions) > 0 {
		r.announce(event, partitions)
	}
}

func (r *run) commit(ctx context.Context, reader *kgo.Client) error {
	ctx, cancel := r.conn.Bound(ctx)
	defer cancel()
	return r.conn.Explain(fmt.Sprintf("commit for group %q, so it will get the last records again", r.Group),
		reader.CommitMarkedOffsets(ctx))
}

// leave commits what was printed and hands the partitions back, unless the run
// ended because the cluster was out of reach.
func (r *run) leave(ctx context.Context, ended error) error {
	if r.Group == "" {
		return nil
	}
	ctx, cancel := r.conn.Bound(ctx)
	defer cancel()
	if render.ExitStatusOf(ended) == render.ExitUnreachable {
		cancel()
	}
	err := r.commit(ctx, r.reader)
	r.leaving.Store(true)
	r.reader.AllowRebalance()
	_ = r.reader.LeaveGroupContext(ctx) // a member that cannot leave is dropped when its session ends
	return err
}
