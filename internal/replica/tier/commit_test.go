package tier

import (
	"errors"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/log"
)

func apply(image *metadata.Image, records ...metadata.Record) *metadata.Image {
	entry := metadata.Entry{Basis: image.Index(), Records: records}
	return testutil.Get(image.Apply(image.Index()+1, entry)).After
}

// An entry that was given up may be committed after the next round has read the heads.
func TestARoundFollowsOnlyTheOneThatItHasSeen(t *testing.T) {
	seen := apply(metadata.Empty(), metadata.SetBucket{Bucket: metadata.Bucket{Incarnation: 1}})
	for node, want := range map[kafka.NodeID]error{1: errOvertaken, 2: nil} {
		late := apply(seen, metadata.SetBucket{Bucket: metadata.Bucket{Rounds: []metadata.Round{{Node: node}}}})
		r := &round{Manager: &Manager{Options: Options{NodeID: 1}}, image: seen}
		if _, err := r.decide(late, new(late.Bucket()), nil, 0); !errors.Is(err, want) {
			t.Errorf("after a round of node %d: got %v, want %v", node, err, want)
		}
	}
}

func TestWhatACollectorMayHaveDeletedIsNeverNamed(t *testing.T) {
	bucket := metadata.Bucket{Incarnation: 2, Floor: 10}
	for _, incarnation := range []metadata.Incarnation{1, 2} {
		for _, stamp := range []metadata.Index{9, 10} {
			id := metadata.ObjectID{Incarnation: incarnation, Stamp: stamp}
			testutil.Equal(t, mayName(&bucket, id), !isBelowFloor(id, bucket))
		}
	}
}

func TestOfTwoPassesOverTheSameRowsOneCommits(t *testing.T) {
	var read, bucket metadata.Bucket
	testutil.Must(t, addTidied(&bucket, read, metadata.Table{}))
	testutil.Equal(t, errors.Is(addTidied(&bucket, read, metadata.Table{}), errOvertaken), true)
	testutil.Must(t, addTidied(&bucket, bucket, metadata.Table{}))
	testutil.Equal(t, len(bucket.Tables), 2)
}

func TestACopyBeginsAgainOnlyIfItThenReachesAsFar(t *testing.T) {
	r := &round{Manager: &Manager{Options: Options{Settings: func() *config.Broker { return new(config.Broker) }}}}
	policy := &log.Config{Topic: config.Topic{Compact: true}}
	e := &exporting{
		duePartition: &duePartition{topic: new(metadata.Topic), policy: policy},
		head:         archive.Head{ArchiveHead: log.ArchiveHead{End: 10}, Bytes: 2 * minRenewalBytes},
	}
	for watermark, want := range map[kafka.Offset]bool{9: false, 10: true} {
		testutil.Equal(t, r.needsRenewal(e, log.Levels{Bounds: log.Bounds{HighWatermark: watermark}}, 0), want)
	}
}
