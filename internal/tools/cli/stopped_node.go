package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/datadir"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/store"
	"github.com/partita-log/partita/internal/storage/upgrade"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// stoppedNode is a data directory that a command has locked, and the metadata that it holds.
type stoppedNode struct {
	*datadir.Dir
	image *metadata.Image
}

func openStoppedNode(path string) (*stoppedNode, error) {
	if path == "" {
		return nil, render.Invalid("--data must name a node's data directory")
	}
	dir, err := datadir.OpenStopped(path)
	if err != nil {
		return nil, err
	}
	n := &stoppedNode{Dir: dir}
	old, err := upgrade.IsDue(dir)
	if old {
		err = fmt.Errorf("%s has the format of an earlier release; start the node once, which converts it", path)
	}
	if err == nil {
		n.image, err = quorum.StoredImage(disk.View{FS: dir.FS})
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return n, nil
}

// bucketCopies looks only at the node's own copy of the bucket's tables. That is a cache, and may be incomplete.
func (n *stoppedNode) bucketCopies(ctx context.Context) (_ store.BucketCopies, release func()) {
	tables := n.image.Bucket().Tables
	if len(tables) == 0 {
		return nil, func() {}
	}
	stored, err := archive.OpenStored(ctx, disk.View{FS: n.FS}, tables)
	release = func() {}
	if err == nil {
		release = stored.Close
	}
	return func(id store.ReplicaID) (known store.BucketCopy) {
		topic := n.image.TopicByID(id.Topic)
		known.Tiered = topic != nil && topic.Tiered
		if stored == nil {
			return known
		}
		if head, err := stored.Head(archive.Partition{Topic: id.Topic, Number: id.Partition}); err == nil {
			known.Head = &head.ArchiveHead
		}
		return known
	}, release
}

// offsetRange is a range as people write it, with its last offset.
type offsetRange struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

func (r offsetRange) String() string { return fmt.Sprintf("%d-%d", r.First, r.Last) }

func offsetRanges(ranges []store.OffsetRange) []offsetRange {
	all := make([]offsetRange, len(ranges))
	for i, r := range ranges {
		all[i] = offsetRange{int64(r.From), int64(r.To - 1)}
	}
	return all
}

// rangesText names the first few.
func rangesText(ranges []offsetRange) string {
	const shown = 5
	texts := make([]string, min(len(ranges), shown))
	for i := range texts {
		texts[i] = ranges[i].String()
	}
	if len(ranges) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(ranges)-shown))
	}
	return cmp.Or(strings.Join(texts, ", "), render.None)
}
