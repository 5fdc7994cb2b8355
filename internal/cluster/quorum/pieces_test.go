package quorum

import (
	"bytes"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
)

func commit(t *testing.T, q *Quorum, records ...metadata.Record) {
	t.Helper()
	testutil.Must(t, q.Commit(t.Context(), metadata.Entry{Basis: q.Image().Index(), Records: records}))
}

func reportLevel(t *testing.T, q *Quorum, level metadata.Level) {
	t.Helper()
	commit(t, q, metadata.RegisterBroker{Node: metadata.Node{ID: 1, Level: level}})
}

func topicOf(name string, partitions int) metadata.Record {
	one := metadata.NewPartition(1)
	return metadata.CreateTopic{Topic: metadata.Topic{
		ID: kafka.NewUUID(), Name: name,
		Partitions: metadata.MakePartitions(partitions, func(kafka.Partition) metadata.Partition { return one }),
	}}
}

func keysWith(t *testing.T, fs disk.FS, prefix string) (keys [][]byte) {
	t.Helper()
	update(t, fs, func(w disk.Writer) error {
		return w.Scan([]byte(prefix), func(key, _ []byte) error {
			keys = append(keys, bytes.Clone(key))
			return nil
		})
	})
	return keys
}

func TestASnapshotIsCutUpOnceNoNodeCanGoBack(t *testing.T) {
	fs := founded(t)
	q := open(t, testOptions(fs))
	reportLevel(t, q, 1)
	testutil.Must(t, q.Commit(t.Context(), creation(q, "large", minSnapshotGapBytes)))
	commit(t, q, topicOf("a", 1)) // each commit follows the snapshot that the last one made due
	fs = fs.Crash(nil)
	testutil.Equal(t, len(keysWith(t, fs, "s")), 1)
	testutil.Equal(t, len(keysWith(t, fs, entryPrefix)), 1)

	q = open(t, testOptions(fs))
	reportLevel(t, q, metadata.SecondLevel)
	commit(t, q, topicOf("b", 1))
	fs = fs.Crash(nil)
	pieces := keysWith(t, fs, "s")
	testutil.Equal(t, len(pieces), minSnapshotGapBytes/pieceBytes+1)
	wantTopics(t, open(t, testOptions(fs)), "a b large")

	fs = fs.Crash(nil)
	update(t, fs, func(w disk.Writer) error { return w.Delete(pieces[7]) })
	wantRefusal(t, "a lost piece", testOptions(fs), "the snapshot: checksum mismatch")
}

func TestASmallerSnapshotLeavesNoPieceBehind(t *testing.T) {
	fs := founded(t)
	q := open(t, testOptions(fs))
	reportLevel(t, q, metadata.SecondLevel)
	testutil.Must(t, q.Commit(t.Context(), creation(q, "a", minSnapshotGapBytes)))
	padding := map[string]string{"padding": strings.Repeat("x", 2*minSnapshotGapBytes)}
	commit(t, q, metadata.SetNodeSettings{Node: 1, Settings: padding}, metadata.SetNodeSettings{Node: 1})
	commit(t, q, topicOf("b", 1))
	fs = fs.Crash(nil)
	testutil.Equal(t, len(keysWith(t, fs, "s")), 1)
	wantTopics(t, open(t, testOptions(fs)), "a b")
}

func TestShortEntriesThatAreSlowToReplayMakeASnapshotDue(t *testing.T) {
	const partitions, restarts = 50_000, 100
	fs := founded(t)
	q := open(t, testOptions(fs))
	commit(t, q, topicOf("t", partitions))
	same := metadata.NewPartition(1).Placement()
	for range restarts {
		commit(t, q, metadata.ReplacePlacements{
			Except: true, Replacements: []metadata.Replacement{{From: same, To: same, NewLeaderEpoch: true}},
		})
	}
	fs = fs.Crash(nil)
	if got := len(keysWith(t, fs, entryPrefix)); got < 2 || got > restarts-minSnapshotGapCost/partitions+2 {
		t.Errorf("the log holds %d entries, want those that follow one snapshot", got)
	}
	testutil.Equal(t, open(t, testOptions(fs)).Image().Topic("t").Partitions.At(partitions-1).LeaderEpoch, restarts)
}
