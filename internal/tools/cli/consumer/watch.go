package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sys/unix"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/position"
)

const (
	clusterInterval = 2 * time.Second
	outputInterval  = 200 * time.Millisecond
)

// watchOutput ends the run when the reader of a pipe has gone, which a quiet
// topic would otherwise hide until the next write.
func watchOutput(ctx context.Context, output *os.File) error {
	for {
		if !clock.Sleep(ctx, outputInterval) {
			return context.Cause(ctx)
		}
		if outputClosed(output) {
			return errFinished
		}
	}
}

func outputClosed(output *os.File) bool {
	state := []unix.PollFd{{Fd: int32(output.Fd()), Events: unix.POLLOUT}}
	_, err := unix.Poll(state, 0)
	return err == nil && state[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}

// watcher notices what the client library would wait out in silence: a lost
// cluster, a deleted topic, new partitions, and a gap before the end.
type watcher struct {
	*run
	lastPending map[int32]kafka.Offset // at the previous look
}

var errDeleted = errors.New("was deleted")

// watchCluster returns once the topic is gone, or has been out of reach for the whole timeout.
func (r *run) watchCluster(ctx context.Context) error {
	w := watcher{run: r}
	for {
		if !clock.Sleep(ctx, clusterInterval) {
			return context.Cause(ctx)
		}
		if err := w.lookPatiently(ctx); err != nil {
			return err
		}
	}
}

func (w *watcher) lookPatiently(ctx context.Context) error {
	ctx, cancel := w.conn.Bound(ctx)
	defer cancel()
	err := w.look(ctx)
	if err == nil || errors.Is(err, errDeleted) || ctx.Err() != nil {
		return err
	}
	w.out.Note("lost touch with topic %q; trying again for up to %v", w.Topic, w.conn.Settings.Timeout)
	for err != nil && !errors.Is(err, errDeleted) && clock.Sleep(ctx, clusterInterval/4) {
		err = w.look(ctx)
	}
	return err
}

func (w *watcher) look(ctx context.Context) error {
	topic, err := w.conn.Topic(ctx, w.Topic)
	if errors.Is(err, client.ErrNoTopic) || err == nil && topic.ID != w.topic.ID {
		return fmt.Errorf("topic %q %w while it was being read", w.Topic, errDeleted)
	} else if err != nil {
		return err
	}
	w.followGrowth(len(topic.Partitions))
	landmarks, err := w.conn.Landmarks(ctx, w.Topic, shownOf(topic, w.starts), position.Position{})
	if err != nil {
		return err
	}
	pending := w.progress.pending()
	stalled := maps.Equal(pending, w.lastPending)
	w.lastPending = pending
	if !stalled {
		return nil
	}
	return w.skipGaps(ctx, topic, pending, landmarks)
}

// shownOf lists those of some partitions that the topic has. The others have been retired and emptied.
func shownOf(topic kadm.TopicDetail, offsets map[int32]kafka.Offset) []int32 {
	return slices.DeleteFunc(slices.Collect(maps.Keys(offsets)), func(partition int32) bool {
		return int(partition) >= len(topic.Partitions)
	})
}

func (w *watcher) followGrowth(partitions int) {
	var added []int32
	for partition := w.shown.Swap(int64(partitions)); partition < int64(partitions); partition++ {
		added = append(added, int32(partition))
	}
	if len(added) == 0 || !w.takesNewPartitions() {
		return
	}
	if w.Group == "" {
		w.announce("assigned", added)
	}
	w.reader.ForceMetadataRefresh()
}

// skipGaps finishes partitions whose remaining offsets hold nothing to print.
// It stops at the first that has a record, since then the run is slow, not stuck.
func (w *watcher) skipGaps(
	ctx context.Context, topic kadm.TopicDetail, pending map[int32]kafka.Offset, landmarks map[int32]position.Landmarks,
) error {
	for partition, next := range pending {
		if next == kafka.NoOffset {
			continue
		}
		end := w.progress.ends[partition]
		if marks, shown := landmarks[partition]; shown {
			after, err := w.conn.SkipGaps(ctx, topic, partition, max(next, marks.Start), end)
			if err != nil || after < end {
				return w.conn.Explain(fmt.Sprintf("read topic %q, partition %d", w.Topic, partition), err)
			}
		}
		w.progress.advance(partition, end)
	}
	return nil
}
