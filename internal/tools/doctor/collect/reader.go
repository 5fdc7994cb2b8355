package collect

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/tools/doctor"
)

// Reader fills a snapshot part by part, for a caller that needs only some of it.
// What a step cannot read becomes one of the snapshot's gaps.
type Reader struct {
	*doctor.Snapshot
	c *collector
}

// Read begins with the metadata of the named topics, or without any of all. It
// fails if a named topic is unknown or hidden. The timeout bounds each request.
func Read(ctx context.Context, client *kgo.Client, timeout time.Duration, topics ...string) (*Reader, error) {
	c := &collector{Options: Options{Timeout: timeout}, shared: client, named: topics}
	if err := c.metadata(ctx, client); err != nil {
		return nil, err
	}
	return &Reader{c.snapshot, c}, c.versions(ctx, client)
}

// ReadOffsets sets the Log of these topics' partitions.
func (r *Reader) ReadOffsets(ctx context.Context, topics ...*doctor.Topic) {
	r.c.topics = topics
	r.c.offsets(ctx)
}

// ReadSizes sets each broker's Dirs and each partition's Bytes.
func (r *Reader) ReadSizes(ctx context.Context) { r.c.logDirs(ctx) }

// ReadReassignments sets each partition's Adding and Removing.
func (r *Reader) ReadReassignments(ctx context.Context) { r.c.reassignments(ctx) }

// ReadGroups lists the groups, by name, and keeps those that choose returns, with their members and commits.
func (r *Reader) ReadGroups(ctx context.Context, choose func([]*doctor.Group) []*doctor.Group) {
	r.c.chooseGroups = choose
	r.c.groups(ctx)
	r.c.commits(ctx)
}
