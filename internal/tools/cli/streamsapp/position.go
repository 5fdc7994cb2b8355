package streamsapp

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/position"
)

// place is where the application stands in one partition.
type place struct {
	topic     string
	partition int32
	// unread is its first record from the commit on that a producer has written, or may yet commit.
	commit, unread, end kafka.Offset
}

// isCopy tells the records that a resize has moved within a compacted topic. The application has read the originals.
func isCopy(r *kgo.Record) bool { return kafka.ProducerID(r.ProducerID) == kafka.CarryProducer }

// positions reads on a connection of its own. One that stayed open would count as a reader of the topics.
func (a *App) positions(ctx context.Context, conn *client.Conn, topics []string) (places []place, _ error) {
	settings := conn.Settings
	settings.Consumer.ReadCommitted = true
	reader, err := client.Connect(ctx, settings)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for _, name := range topics {
		found, err := a.positionsIn(ctx, reader, name)
		if err != nil {
			return nil, err
		}
		places = append(places, found...)
	}
	return places, nil
}

func (a *App) positionsIn(ctx context.Context, conn *client.Conn, name string) (places []place, _ error) {
	bounded, cancel := conn.Bound(ctx)
	defer cancel()
	topic, err := conn.Topic(bounded, name)
	if err != nil {
		return nil, err
	}
	commits, err := conn.Admin.FetchOffsetsForTopics(bounded, a.ID, name)
	if err := cmp.Or(err, commits.Error()); err != nil {
		return nil, conn.Explain(fmt.Sprintf("read the commits of group %q", a.ID), err)
	}
	marks, err := conn.Landmarks(bounded, name, topic.Partitions.Numbers(), position.Position{})
	if err != nil {
		return nil, err
	}
	for _, partition := range topic.Partitions.Sorted() {
		p := place{topic: name, partition: partition.Partition, end: marks[partition.Partition].HighWatermark}
		p.commit = marks[p.partition].Start
		if commit, found := commits.Lookup(name, p.partition); found {
			p.commit = max(p.commit, kafka.Offset(commit.At))
		}
		// There may be more copies than the timeout allows for. Each fetch has a limit of its own.
		p.unread, err = conn.SkipWhile(ctx, topic, p.partition, p.commit, p.end, isCopy)
		if err != nil {
			return nil, conn.Explain(fmt.Sprintf("read partition %d of topic %q", p.partition, name), err)
		}
		places = append(places, p)
	}
	return places, nil
}

// checkPassed finds records that were placed by an old count after checkDrained had looked, or without it.
// Where a carry has been at work, copies may lie below a barrier, and those need no reading.
func (a *App) checkPassed(ctx context.Context, conn *client.Conn, topics []ext.Topic) error {
	ctx, cancel := conn.Bound(ctx)
	defer cancel()
	commits, err := conn.Admin.FetchOffsets(ctx, a.ID)
	if err := cmp.Or(err, commits.Error()); err != nil {
		return conn.Explain(fmt.Sprintf("read the commits of group %q", a.ID), err)
	}
	var missed []string
	for _, t := range topics {
		if !slices.Contains(a.Names(Input, Repartition), t.Name) {
			continue
		}
		for _, g := range t.Growths {
			for _, b := range g.Barriers {
				commit, _ := commits.Lookup(t.Name, int32(b.Partition))
				if g.Carry == nil && b.Sealed && kafka.Offset(max(commit.At, 0)) < b.Offset {
					missed = append(missed, fmt.Sprintf("%s-%d below offset %d", t.Name, b.Partition, b.Offset))
				}
			}
		}
	}
	if len(missed) == 0 {
		return nil
	}
	return fmt.Errorf("application %q has yet to read %s; those records were placed by the old count, and would miss "+
		"their keys' state. Reset the application and let it build its state again, or skip them with "+
		"`partita group reset` and run this command again", a.ID, words.Some(missed, mostNames))
}

// passCopies commits past the copies in compacted inputs. The application would otherwise count those records twice.
func (a *App) passCopies(ctx context.Context, conn *client.Conn, compacted []string) error {
	if len(compacted) == 0 {
		return nil
	}
	places, err := a.positions(ctx, conn, compacted)
	if err != nil {
		return err
	}
	var offsets kadm.Offsets
	for _, p := range places {
		if p.unread > p.commit {
			offsets.AddOffset(p.topic, p.partition, int64(p.unread), int32(kafka.NoEpoch))
		}
	}
	if len(offsets) == 0 {
		return nil
	}
	ctx, cancel := conn.Bound(ctx)
	defer cancel()
	replies, err := conn.Admin.CommitOffsets(ctx, a.ID, offsets)
	return conn.Explain(fmt.Sprintf("move group %q past the records that the resize has copied", a.ID),
		cmp.Or(err, replies.Error()))
}
