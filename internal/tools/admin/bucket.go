package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/kafka/ext"
)

const (
	// A sound bucket is behind by up to an interval for the round, half of one for the root, and their own duration.
	lateIntervals, lateSlack = 3, 30 * time.Second
	// recentFailure is longer than a job's pause between two tries. An older failure is of a job that has moved to
	// another node, or of a read that nobody has repeated.
	recentFailure = 5 * time.Minute
)

// Bucket is what Partita's nodes say of their bucket.
type Bucket struct {
	URL              string `json:"url"`
	UploadIntervalMs int64  `json:"upload_interval_ms"`
	// RestoresTo is the time that a restore would name, and BehindMs its age. Both are nil until the first backup.
	RestoresTo *time.Time `json:"restores_to"`
	BehindMs   *int64     `json:"behind_ms"`
	// Late means that the bucket is behind by more than Allowed, or that the first backup is overdue by that.
	Late     bool `json:"late"`
	Disowned bool `json:"disowned"`
	// Doubted are the nodes that have yet to compare partitions with the bucket.
	Doubted []int32 `json:"doubted"`
	// Unseen are the nodes that were asked, and did not answer or have no bucket.
	Unseen   []int32         `json:"unseen"`
	Failures []BucketFailure `json:"failures"` // by node
}

// BucketFailure is the last failure of one job on one node.
type BucketFailure struct {
	Node int32 `json:"node"`
	ext.BucketFailure
}

// Ago is the failure's age.
func (f BucketFailure) Ago() time.Duration { return time.Duration(f.AgoMs) * time.Millisecond }

// Allowed is how far a bucket may be behind while nothing is wrong.
func (b *Bucket) Allowed() time.Duration {
	const longest = 365 * Day // which keeps the product within a Duration
	return lateIntervals*time.Duration(min(b.UploadIntervalMs, longest.Milliseconds()))*time.Millisecond + lateSlack
}

// Behind is the age of RestoresTo, which must be set.
func (b *Bucket) Behind() time.Duration { return time.Duration(*b.BehindMs) * time.Millisecond }

// Failing returns the failures that are recent.
func (b *Bucket) Failing() []BucketFailure {
	return slices.DeleteFunc(slices.Clone(b.Failures), func(f BucketFailure) bool { return f.Ago() > recentFailure })
}

// Sound reports whether every node was heard, and none knows of a fault.
func (b *Bucket) Sound() bool {
	return !b.Late && !b.Disowned && len(b.Doubted)+len(b.Unseen)+len(b.Failing()) == 0
}

// ReadBucket asks some of Partita's nodes. The bucket is nil unless one of them has said that it has one.
// An error means that the answer lacks a node, and that there is a bucket or may be.
func ReadBucket(ctx context.Context, send SendOwn, nodes []int32) (*Bucket, error) {
	replies, errs := make([]ext.BucketReply, len(nodes)), make([]error, len(nodes))
	questions := make([]func(), len(nodes))
	for i, node := range nodes {
		questions[i] = func() {
			reply, err := AskOwn(ctx, send, node, ext.BucketQuery{})
			if err := cmp.Or(err, ErrorIn(reply.Outcome)); err != nil {
				errs[i] = fmt.Errorf("node %d did not say how its bucket is doing: %w", node, err)
			}
			replies[i] = reply
		}
	}
	together(questions...)
	bucket := bucketOf(nodes, replies)
	if bucket == nil && slices.Contains(errs, nil) { // all nodes need the same bucket
		return nil, nil
	}
	return bucket, cmp.Or(errs...)
}

func bucketOf(nodes []int32, replies []ext.BucketReply) *Bucket {
	b := &Bucket{Doubted: []int32{}, Unseen: []int32{}, Failures: []BucketFailure{}}
	var newest ext.BucketReply // a node's metadata may lag
	for i, reply := range replies {
		if reply.URL == "" {
			b.Unseen = append(b.Unseen, nodes[i])
			continue
		}
		if newest.URL == "" || cmp.Or(
			cmp.Compare(reply.RestoresToMs, newest.RestoresToMs), cmp.Compare(reply.BehindMs, newest.BehindMs)) > 0 {
			newest = reply
		}
		b.Disowned = b.Disowned || reply.Disowned
		if reply.Doubted {
			b.Doubted = append(b.Doubted, nodes[i])
		}
		for _, failure := range reply.Failures {
			b.Failures = append(b.Failures, BucketFailure{nodes[i], failure})
		}
	}
	if newest.URL == "" {
		return nil
	}
	b.URL, b.UploadIntervalMs = newest.URL, newest.UploadIntervalMs
	b.Late = newest.BehindMs > b.Allowed().Milliseconds()
	if newest.RestoresToMs != 0 {
		b.RestoresTo, b.BehindMs = new(time.UnixMilli(newest.RestoresToMs).UTC()), &newest.BehindMs
	}
	slices.SortStableFunc(b.Failures, func(x, y BucketFailure) int { return cmp.Compare(x.Node, y.Node) })
	return b
}

func (c *collector) bucket(ctx context.Context) (err error) {
	if !c.tiering {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	c.snapshot.Bucket, err = ReadBucket(ctx, c.Own, c.snapshot.brokerIDs())
	return err
}
