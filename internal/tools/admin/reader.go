package admin

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Reader fills a snapshot part by part, for a caller that needs only some of it.
// What a step cannot read becomes one of the snapshot's gaps.
type Reader struct {
	*Snapshot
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
func (r *Reader) ReadOffsets(ctx context.Context, topics ...*Topic) {
	r.c.topics = topics
	r.c.offsets(ctx)
}

// ReadHistory sets the At of the logs that ReadOffsets last read, for these ages.
func (r *Reader) ReadHistory(ctx context.Context, ages ...time.Duration) {
	oldestFirst := slices.Sorted(slices.Values(ages))
	slices.Reverse(oldestFirst)
	r.c.history(ctx, func(*Topic) []time.Duration { return oldestFirst })
}

// ReadLocalStarts sets the Local of the logs that ReadOffsets last read.
func (r *Reader) ReadLocalStarts(ctx context.Context) { r.c.localStarts(ctx) }

// ReadSettings sets the Settings of these topics.
func (r *Reader) ReadSettings(ctx context.Context, topics ...*Topic) {
	r.c.topics = topics
	r.c.topicSettings(ctx)
}

// ReadSizes sets each broker's Dirs and each partition's Bytes.
func (r *Reader) ReadSizes(ctx context.Context) { r.c.logDirs(ctx) }

// ReadReassignments sets each partition's Adding and Removing.
func (r *Reader) ReadReassignments(ctx context.Context) { r.c.reassignments(ctx) }

// ReadGroups lists the groups, by name, and keeps those that choose returns, with their members and commits.
func (r *Reader) ReadGroups(ctx context.Context, choose func([]*Group) []*Group) {
	r.c.chooseGroups = choose
	_ = r.c.groups(ctx) // a failure is also a gap
	r.c.commits(ctx)
}

// DescribeGroups is ReadGroups that also describes those without members. Its error means that groups
// may be missing from the list. Those that were listed are read all the same.
func (r *Reader) DescribeGroups(ctx context.Context, choose func([]*Group) []*Group) error {
	r.c.chooseGroups, r.c.describeAll = choose, true
	err := r.c.groups(ctx)
	r.c.commits(ctx)
	return err
}

// AllGroups chooses every group.
func AllGroups(listed []*Group) []*Group { return listed }

// OnlyGroup chooses the group of that name, if there is one.
func OnlyGroup(name string) func([]*Group) []*Group {
	return func(listed []*Group) []*Group {
		return slices.DeleteFunc(listed, func(g *Group) bool { return g.Name != name })
	}
}

// Metadata returns a snapshot of the brokers that are up and of all topics' replicas, for one request.
func Metadata(ctx context.Context, client *kgo.Client, timeout time.Duration) (*Snapshot, error) {
	c := &collector{Options: Options{Timeout: timeout}}
	err := c.metadata(ctx, client)
	return c.snapshot, err
}
