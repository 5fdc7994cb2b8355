package quorum

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/peer"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

// Power fails at random points of elections, appends and snapshots.
func TestCrashesLoseNothingAcknowledged(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			rng, fs := rand.New(rand.NewPCG(seed, 0)), founded(t)
			known, doubtful := metadata.Empty(), ""
			for life := range 10 {
				fs.StopAfter(1 + rng.IntN(20))
				if q, err := Open(testOptions(fs)); err == nil {
					wantSurvivors(t, q.Image(), known, doubtful)
					for i := 0; err == nil; i++ {
						known, doubtful = q.Image(), fmt.Sprintf("t%d-%d", life, i)
						err = q.Commit(t.Context(), creation(q, doubtful, rng.IntN(minSnapshotGapBytes/3)))
					}
					if err := q.Close(); err != nil {
						t.Fatal(err)
					}
				} else if !fs.Stopped() {
					t.Fatal(err)
				}
				fs = fs.Crash(rng)
			}
			wantSurvivors(t, open(t, testOptions(fs)).Image(), known, doubtful)
		})
	}
}

// wantSurvivors requires the known image, or that and the one topic whose commit was never answered.
func wantSurvivors(t *testing.T, got, known *metadata.Image, doubtful string) {
	t.Helper()
	if got.Topic(doubtful) == nil {
		if !bytes.Equal(got.Snapshot(), known.Snapshot()) {
			t.Fatalf("recovered %q at %d, want %q at %d",
				topicNames(got), got.Index(), topicNames(known), known.Index())
		}
		return
	}
	if got.PartitionCount() != known.PartitionCount()+1 || got.Index() <= known.Index() {
		t.Fatalf("recovered %q, want %q and %s", topicNames(got), topicNames(known), doubtful)
	}
	for topic := range known.Topics() {
		want, _ := topic.Partitions.At(0).AssignedAt(1)
		if survivor := got.TopicByID(topic.ID); survivor == nil {
			t.Fatalf("topic %s was lost", topic.Name)
		} else if at, _ := survivor.Partitions.At(0).AssignedAt(1); at != want {
			t.Fatalf("topic %s was assigned at %d, and now at %d", topic.Name, want, at)
		}
	}
}

func update(t *testing.T, fs disk.FS, write func(disk.Writer) error) {
	t.Helper()
	table, err := fs.OpenTable(tableName)
	if err != nil {
		t.Fatal(err)
	}
	defer table.Close()
	if err := table.Update(write); err != nil {
		t.Fatal(err)
	}
}

func TestSnapshotsBoundTheLogOnARealDisk(t *testing.T) {
	fs, err := disk.OpenOS(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer fs.Close()
	if err := Found(fs, testRaftID); err != nil {
		t.Fatal(err)
	}
	q, err := Open(testOptions(fs))
	if err != nil {
		t.Fatal(err)
	}
	for i := range 18 {
		if err := q.Commit(t.Context(), creation(q, fmt.Sprint(i), minSnapshotGapBytes/4)); err != nil {
			t.Fatal(err)
		}
	}
	if err := q.Close(); err != nil {
		t.Fatal(err)
	}
	entries := 0
	update(t, fs, func(w disk.Writer) error {
		return w.Scan([]byte(entryPrefix), func(_, _ []byte) error { entries++; return nil })
	})
	if entries != 2 {
		t.Errorf("the log holds %d entries, want the 2 that follow the fourth snapshot", entries)
	}
	if got := open(t, testOptions(fs)).Image(); !bytes.Equal(got.Snapshot(), q.Image().Snapshot()) {
		t.Errorf("recovered %q, want %q", topicNames(got), topicNames(q.Image()))
	}
}

func TestNewLeadersEntriesReplaceTheWholeTail(t *testing.T) {
	entries := func(term, first, last uint64) (w write) {
		for index := first; index <= last; index++ {
			w.entries = append(w.entries, &raftpb.Entry{Term: &term, Index: new(index)})
		}
		w.mustSync = true
		return w
	}
	old, replacing := entries(2, 2, 6), entries(3, 3, 4)
	for _, batches := range [][][]write{{{old}, {replacing}}, {{old, replacing}}} {
		options := testOptions(founded(t))
		log, err := openLog(options)
		if err != nil {
			t.Fatal(err)
		}
		err = log.found(&membership{members: []Member{options.self()}})
		for _, batch := range batches {
			err = errors.Join(err, log.save(batch))
		}
		if err := errors.Join(err, log.table.View(log.load)); err != nil || log.lastIndex() != 4 {
			t.Errorf("the table ends at entry %d, want 4: %v", log.lastIndex(), err)
		}
	}
}

// Data directories depend on these bytes.
func TestGoldenTable(t *testing.T) {
	fs := founded(t)
	log, err := openLog(testOptions(fs))
	if err != nil {
		t.Fatal(err)
	}
	members := &membership{
		[]Member{{Node: 1, Address: "a:1", Voter: true, raftID: testRaftID}}, []formerMember{{8, peer.Replaced}},
	}
	directory := directoryState{raftID: testRaftID, cluster: kafka.UUID{0xaa}, generation: 3}
	if err := log.begin(directory, firstState(members)); err != nil {
		t.Fatal(err)
	}
	open(t, testOptions(fs))
	var got []string
	update(t, fs, func(w disk.Writer) error {
		return w.Scan(nil, func(key, value []byte) error {
			kind, version, body, err := envelope.Open(value)
			got = append(got, fmt.Sprintf("%x: %d %d %x", key, kind, version, body))
			return err
		})
	})
	membership, _ := hex.DecodeString(
		"00000001" + "00000001" + "0000000000000007" + "0100" + "04613a31" + "00000001" + "000000000000000808")
	want := "650000000000000002: 3 0 10021802\n" + // term 2, index 2
		"68: 1 0 080210071801\n" + // term 2, vote 7, commit 1
		// Raft id, cluster, generation, no dismissal.
		"6d: 4 0 0000000000000007aa000000000000000000000000000000000000000000000301\n" +
		"73: 2 0 0a37" + "00000029" + hex.EncodeToString(envelope.Seal(5, 0, membership)) +
		hex.EncodeToString(metadata.Empty().Snapshot()) +
		"12080a02080710011801" // voter 7, index 1, term 1
	if got := strings.Join(got, "\n"); got != want {
		t.Errorf("the table holds\n%s\nwant\n%s", got, want)
	}
}

func TestUnusableLogIsRefused(t *testing.T) {
	const damaged = "restore the data directory from a backup"
	entry := func(kind raftpb.EntryType, data []byte) func(disk.Writer) error {
		return func(w disk.Writer) error {
			return entrySlot(4).put(w, &raftpb.Entry{
				Term: new(uint64(2)), Index: new(uint64(4)), Type: &kind, Data: data,
			})
		}
	}
	for name, c := range map[string]struct {
		harm func(disk.Writer) error
		want string
	}{
		"emptied": {
			func(w disk.Writer) error { return w.DeletePrefix(nil) },
			"the record of membership is missing); " + damaged,
		},
		"no snapshot": {
			func(w disk.Writer) error { return w.Delete(snapshotSlot.key) }, "the snapshot is missing); " + damaged,
		},
		"no vote": {
			func(w disk.Writer) error { return w.Delete(hardStateSlot.key) }, "the election state is missing",
		},
		"gap": {func(w disk.Writer) error { return w.Delete(entrySlot(3).key) }, "entry 3 is missing"},
		"lost entries": {
			func(w disk.Writer) error { return w.DeletePrefix([]byte(entryPrefix)) }, "entry 3 was committed",
		},
		"flipped bit": {func(w disk.Writer) error {
			value := bytes.Clone(w.Get(entrySlot(4).key))
			value[len(value)/2] ^= 1
			return w.Put(entrySlot(4).key, value)
		}, "entry 4: checksum mismatch); " + damaged},
		"newer snapshot": {
			func(w disk.Writer) error { return w.Put(snapshotSlot.key, envelope.Seal(snapshotSlot.kind, 1, nil)) },
			"newer release",
		},
		"newer entry": {
			entry(raftpb.EntryNormal, append(make([]byte, proposalIDBytes), envelope.Seal(1, 1, nil)...)),
			"newer release",
		},
		"new member": {entry(raftpb.EntryConfChangeV2, nil), "newer release"},
	} {
		fs := founded(t)
		create(t, open(t, testOptions(fs)), "a", "b")
		fs = fs.Crash(nil)
		update(t, fs, c.harm)
		wantRefusal(t, name, testOptions(fs), c.want)
	}

	stranger := testOptions(founded(t))
	stranger.RaftID++
	wantRefusal(t, "another directory's", stranger, "belongs to another data directory")
	wantRefusal(t, "deleted", testOptions(disktest.New()), damaged)
	full := founded(t)
	full.SetFree(0)
	wantRefusal(t, "full", testOptions(full), "free some space")
}

func wantRefusal(t *testing.T, name string, options Options, want string) {
	t.Helper()
	options.OnDelta = func(metadata.Delta) { t.Errorf("%s: an image was announced", name) }
	if _, err := Open(options); err == nil || !strings.Contains(err.Error(), want) ||
		!strings.Contains(err.Error(), tableName) {
		t.Errorf("%s: got %v, want the file's name and %q", name, err, want)
	}
}
