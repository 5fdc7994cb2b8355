package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/bench/internal/load"
)

const (
	adminTimeout = 2 * time.Minute
	pollInterval = 50 * time.Millisecond
)

// scratchTopic is a topic with a name that nobody else has.
type scratchTopic struct {
	load.Topic
	name           string
	admin          *kadm.Client
	dataDir        string
	segmentsBefore int
}

// createTopic returns once every partition has a leader that answers.
func (t target) createTopic(ctx context.Context, partitions int, settings map[string]*string) (*scratchTopic, error) {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(t.addr), kgo.MetadataMinAge(pollInterval))
	if err != nil {
		return nil, err
	}
	topic := &scratchTopic{name: "bench-" + rand.Text(), admin: admin, dataDir: t.dataDir}
	if topic.segmentsBefore, err = topic.segments(); err != nil {
		admin.Close()
		return nil, err
	}
	created, err := admin.CreateTopic(ctx, int32(partitions), 1, settings, topic.name)
	if err != nil {
		admin.Close()
		return nil, fmt.Errorf("create a topic at %s: %w", t.addr, err)
	}
	topic.ID = created.ID
	err = eventually(ctx, func(ctx context.Context) error {
		ends, err := admin.ListEndOffsets(ctx, topic.name)
		return errors.Join(err, ends.Error())
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("wait for topic %s: %w", topic.name, err), topic.remove(ctx))
	}
	return topic, nil
}

// remove deletes the topic, even after an interrupt, and waits until its data has left the disk and the page cache.
func (t *scratchTopic) remove(ctx context.Context) error {
	defer t.admin.Close()
	deleting, cancel := context.WithTimeout(context.WithoutCancel(ctx), adminTimeout)
	defer cancel()
	if _, err := t.admin.DeleteTopic(deleting, t.name); err != nil {
		return fmt.Errorf("delete topic %s: %w", t.name, err)
	}
	return eventually(ctx, func(context.Context) error {
		segments, err := t.segments()
		if err == nil && segments > t.segmentsBefore {
			return fmt.Errorf("deleted topic %s still has %d segments on disk", t.name, segments-t.segmentsBefore)
		}
		return err
	})
}

// segments counts the segment files of all topics, or none if the data directory is unknown.
func (t *scratchTopic) segments() (int, error) {
	if t.dataDir == "" {
		return 0, nil
	}
	count := 0
	err := filepath.WalkDir(t.dataDir, func(path string, _ fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the broker has just removed it
		}
		if extension := filepath.Ext(path); extension == ".log" || extension == ".deleted" {
			count++
		}
		return err
	})
	return count, err
}

// eventually repeats try until it succeeds or adminTimeout has passed.
func eventually(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(pollInterval):
		}
	}
}
