//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

const (
	// plainTopic is copied to the bucket like any topic, but stays whole on the disks.
	plainTopic     = "plain"
	uploadInterval = time.Second
	// outage is long enough for a round to fail, and for records to outlive their local retention.
	outage = 3 * uploadInterval
)

var tieredTopics = []string{steadyTopic, movingTopic, steadyLedger, movingLedger}

// hastyBucket also makes merges and deletions in the bucket frequent, and leaves readers little to find in the cache.
var hastyBucket = harness.Settings{
	"remote.storage.upload.interval.ms": fmt.Sprint(uploadInterval.Milliseconds()),
	"remote.storage.garbage.delay.ms":   "10000",
	"remote.storage.pack.bytes":         "65536",
	"remote.storage.cache.bytes":        "1048576",
	"log.local.retention.ms":            "2000",
}

var bucketKinds = []kind{
	{"freeze-bucket", func(r *run) string { return r.freezeBucket(func() string { return "" }) }},
	{"freeze-bucket-and-kill", func(r *run) string { return r.freezeBucket(r.killAny) }},
	{"kill-bucket", func(r *run) string { return r.killBucket(func() string { return "" }) }},
	{"kill-bucket-and-kill", func(r *run) string { return r.killBucket(r.killAny) }},
}

// bucket is the S3 server of one run.
type bucket struct {
	server   *broker.S3
	settings harness.Settings
	objects  object.Store
	served   map[partition][]storedBatch // what consumers have been given, from offset 0 on
}

func startBucket(t *testing.T) *bucket {
	server := testutil.Get(broker.StartS3(t.Context(), keptOnFailure(t, "the S3 server's log and data")))
	t.Cleanup(server.Close)
	settings := server.Settings("faults")
	objects := testutil.Get(object.Open(config.Remote{URL: settings["remote.storage.url"], Endpoint: server.Endpoint}))
	return &bucket{server, settings, objects, map[partition][]storedBatch{}}
}

// restoresTo returns a check that passes once a restore would name a time after the given one.
func (b *bucket) restoresTo(ctx context.Context, wanted time.Time) func() error {
	return func() error {
		names, err := archive.Roots(ctx, b.objects)
		if err != nil || len(names) == 0 {
			return errors.Join(err, errors.New("it shows no root"))
		}
		root, err := names[len(names)-1].Get(ctx, b.objects)
		if err != nil {
			return err
		}
		return unless(root.RestoresTo.After(wanted), fmt.Sprintf("it restores to %v, not %v", root.RestoresTo, wanted))
	}
}

func (r *run) freezeBucket(meanwhile func() string) string {
	testutil.Must(r.t, r.bucket.server.Pause())
	also := r.doWithoutBucket(meanwhile)
	testutil.Must(r.t, r.bucket.server.Resume())
	return "frozen" + also
}

// killBucket has a second half: the server holds all writes for 15 s after its start, and nodes give some up.
func (r *run) killBucket(meanwhile func() string) string {
	r.bucket.server.Kill()
	also := r.doWithoutBucket(meanwhile)
	testutil.Must(r.t, r.bucket.server.Start(r.ctx))
	return "killed" + also
}

func (r *run) doWithoutBucket(meanwhile func() string) string {
	r.linger()
	also := meanwhile()
	time.Sleep(outage)
	r.await("writes go on without the bucket", r.load.takesWrites(r.load.partitions))
	return also
}

// serve extends what is known of a partition up to an offset, by asking as a consumer does.
func (r *run) serve(p partition, known []storedBatch, end int64) []storedBatch {
	next := int64(0)
	if len(known) > 0 {
		next = known[len(known)-1].end()
	}
	for next < end {
		var data []byte
		r.await(fmt.Sprintf("%v serves offset %d", p, next), func() (err error) {
			data, err = r.fetch(p, next)
			if errors.Is(err, kerr.OffsetOutOfRange) {
				r.t.Fatalf("offset %d of %v, which is below %d: %v", next, p, end, err)
			}
			return err
		})
		for len(data) > 0 {
			var b storedBatch
			if err := b.parse(data, next); err != nil {
				r.t.Fatalf("a consumer of %v: %v", p, err)
			}
			known, data, next = append(known, b), data[len(b.raw):], b.end()
		}
	}
	return known
}

// fetch returns at least one batch from a partition's leader.
func (r *run) fetch(p partition, offset int64) ([]byte, error) {
	at := r.before.partitions[p]
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.number, offset, 16<<20
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes, request.MaxWaitMillis = 1, int32(answerTimeout.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: p.topic, TopicID: at.topicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
	}
	reply, err := request.RequestWith(r.ctx, r.client.Broker(int(at.Leader)))
	if err == nil && len(reply.Topics) > 0 {
		got := reply.Topics[0].Partitions[0]
		err = kerr.ErrorForCode(got.ErrorCode)
		if len(got.RecordBatches) > 0 {
			return got.RecordBatches, err
		}
	}
	r.awaitWhole() // the leader may have changed
	return nil, errors.Join(err, fmt.Errorf("node %d has given no batch", at.Leader))
}

// learnServed must come before replicas are compared up to some offsets.
func (r *run) learnServed(ends map[partition]int64) {
	for p, end := range ends {
		if slices.Contains(tieredTopics, p.topic) {
			r.bucket.served[p] = r.serve(p, r.bucket.served[p], end)
		}
	}
}

// servedBelow returns the batches that a replica may have left to the bucket.
func (b *bucket) servedBelow(p partition, offset int64) (data []byte) {
	for _, served := range b.served[p] {
		if served.FirstOffset < offset {
			data = append(data, served.raw...)
		}
	}
	return data
}

// finishBucket waits until the leaders have let go of every record, and reads them all again.
func (r *run) finishBucket(ends map[partition]int64) {
	r.learnServed(ends)
	r.await("every record is offloaded", func() error {
		starts, err := byPartition(r.admin.ListLocalLogStartOffsets(r.ctx, tieredTopics...))
		for p := range r.bucket.served {
			err = errors.Join(err, unless(starts[p] >= ends[p],
				fmt.Sprintf("the leader of %v holds the offsets from %d to %d", p, starts[p], ends[p])))
		}
		return err
	})
	r.wantServedAgain(ends)
}

// wantServedAgain reads from offset 0, and wants the bytes that consumers were given before.
func (r *run) wantServedAgain(ends map[partition]int64) {
	for p, before := range r.bucket.served {
		now := r.serve(p, nil, ends[p])
		for i, b := range now[:min(len(now), len(before))] {
			if !slices.Equal(b.raw, before[i].raw) {
				r.t.Fatalf("the batch at offset %d of %v has changed in the bucket", b.FirstOffset, p)
			}
		}
	}
}
