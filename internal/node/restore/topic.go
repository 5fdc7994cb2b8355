package restore

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/clock"
	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica/tier"
)

const (
	// forgetting is the time that coordinators get to drop a deleted topic's commits, which know it by its id. One that
	// stayed could lie beyond the restored log's end.
	forgetting    = 3 * time.Second
	topicAttempts = 3
	topicTimeout  = 5 * time.Minute
)

// Topics restores deleted ones.
type Topics struct {
	Tier       *tier.Manager // nil without a bucket
	Controller *controller.Controller
}

// Restore brings a topic back under a name, with its id and settings, and without its groups' commits.
func (t Topics) Restore(ctx context.Context, deleted metadata.DeletedTopic, name string) error {
	if t.Tier == nil {
		return kafka.Errorf(kerr.InvalidRequest, "this node has no remote.storage.url")
	}
	topic, err := deleted.Topic()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, topicTimeout)
	defer cancel()
	r := controller.TopicRestoration{Deleted: deleted, Topic: *topic}
	r.Topic.Name = name
	if err := t.Controller.RestoreTopic(ctx, r, true); err != nil {
		return err
	}
	if wait := min(forgetting-time.Since(deleted.At), forgetting); wait > 0 && !clock.Sleep(ctx, wait) {
		return ctx.Err()
	}
	for range topicAttempts {
		err = t.attempt(ctx, topic, r)
		if !errors.Is(err, controller.ErrRestoreOvertaken) {
			break
		}
	}
	return err
}

func (t Topics) attempt(ctx context.Context, topic *metadata.Topic, r controller.TopicRestoration) error {
	amendment, err := t.Tier.Amend(ctx)
	if err != nil {
		return unreadable(err)
	}
	defer amendment.Close()
	if offsets := amendment.Image.Topic(kafka.OffsetsTopic); offsets != nil {
		for number, placement := range offsets.Partitions.Placements() {
			if placement.Leader == kafka.NoNode {
				return kafka.Errorf(kerr.PolicyViolation, "partition %d of %s is offline, and may have commits "+
					"beyond the topic's restored end; bring it back first", number, offsets.Name)
			}
		}
	}
	a := &amender{Amendment: amendment, to: r.Deleted.RestoresTo}
	err = a.amendTopic(topic, 1)
	if err == nil {
		r.Topic.Steps, err = a.fitSteps(topic)
	}
	if err == nil {
		r.Table, err = a.Finish()
	}
	if err != nil {
		return unreadable(err)
	}
	return t.Controller.RestoreTopic(ctx, r, false)
}

func unreadable(err error) error {
	return kafka.Errorf(kerr.KafkaStorageError, "the bucket cannot be used for now: %v", err)
}
