package upgrade

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datadir"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
)

var quiet = slog.New(slog.DiscardHandler)

// old writes a directory of format 0, in states that the release's fixtures do not have.
type old struct {
	t       testing.TB
	fs      disk.FS
	rows    map[string][]byte
	commits []byte
}

func newOld(t testing.TB, fsys disk.FS) *old {
	o := &old{t: t, fs: fsys, rows: map[string][]byte{}}
	o.write("partita.id", envelope.Seal(1, 0, append(make([]byte, 19), 1, 0, 0, 0, 0, 0, 0, 0, 3)))
	o.rows["j"] = envelope.Seal(kindJournalState, 0, append(fixed(7, 2, 1), 0))
	return o
}

func fixed(numbers ...uint64) (data []byte) {
	for _, n := range numbers {
		data = be.AppendUint64(data, n)
	}
	return data
}

func varints(kind envelope.Kind, numbers ...int64) []byte {
	var body []byte
	for _, n := range numbers {
		body = binary.AppendVarint(body, n)
	}
	return envelope.Seal(kind, 0, body)
}

func replica(n int) store.ReplicaID {
	return store.ReplicaID{Topic: kafka.TopicID{9}, Partition: kafka.Partition(n), AssignedAt: 4}
}

func (o *old) write(name string, data []byte) {
	testutil.Must(o.t, o.fs.MkdirAll(path.Dir(name)))
	f, err := o.fs.Create(name)
	testutil.Must(o.t, err)
	_, err = f.WriteAt(data, 0)
	testutil.Must(o.t, errors.Join(err, f.Truncate(int64(len(data))), f.Close()))
}

// batches returns one of a single record for each offset.
func batches(t testing.TB, epoch kafka.Epoch, valueBytes int, offsets ...kafka.Offset) (all []byte) {
	for _, offset := range offsets {
		data, err := batch.NewBuilder(batch.None).Add(1000, nil, bytes.Repeat([]byte{'v'}, valueBytes)).Bytes()
		testutil.Must(t, err)
		new(batch.Header).Place(data, offset, epoch)
		all = append(all, data...)
	}
	return all
}

// store gives a log one stored segment, all of it committed and written in epoch 1.
func (o *old) store(n int, end int64, data []byte) {
	var id segmentID
	size, key := int64(len(data)), string(keyOf(logPrefix, replica(n)))
	o.rows[key+"h"] = varints(kindHead, 0, size, 0, 0, 0, 0, 0, 0, 0, 0, 0, end, end, 0, 0, 0, 0, 1, 1, 0, 0)
	o.rows[key+"s"+string(id.appendTo(nil))] = varints(kindSegment, end, size, 0, 0, 1000, 500, 600, 0, 0)
	o.write(id.file(replica(n)), data)
}

func (o *old) commit(r record) {
	owner := r.replica.Owner()
	records := append([]byte{byte(r.kind), 0}, owner[:]...)
	records = be.AppendUint64(be.AppendUint32(records, uint32(r.epoch)), uint64(r.offset))
	if r.kind == kindAppend {
		records = be.AppendUint32(be.AppendUint64(records, uint64(r.base)), uint32(r.position))
		records = append(be.AppendUint32(records, uint32(len(r.data))), r.data...)
	}
	sequence := uint64(1 + bytes.Count(o.commits, fixed(7, 2)))
	header := be.AppendUint32(fixed(7, 2, sequence, sequence-1), uint32(len(records)))
	header = envelope.Seal(kindCommit, 0, be.AppendUint32(header, envelope.Checksum(records)))
	o.commits = slices.Concat(o.commits, header, records)
	o.commits = append(o.commits, make([]byte, -len(o.commits)&(blockBytes-1))...)
}

func (o *old) finish() {
	o.write(journalFile(0), o.commits)
	o.write(journalFile(1), nil)
	o.storeCatalogue()
}

// storeCatalogue also makes all the files durable.
func (o *old) storeCatalogue() {
	db, err := o.fs.OpenTable(catalogueFile)
	testutil.Must(o.t, err)
	testutil.Must(o.t, db.Update(func(w disk.Writer) (err error) {
		for _, key := range slices.Sorted(maps.Keys(o.rows)) {
			err = errors.Join(err, w.Put([]byte(key), o.rows[key]))
		}
		return err
	}))
	testutil.Must(o.t, errors.Join(db.Close(), o.fs.Sync(tree(o.fs, ".")...)))
}

func tree(fsys disk.FS, name string) []string {
	all := []string{name}
	entries, _ := fsys.List(name) // none for a file
	for _, entry := range entries {
		all = append(all, tree(fsys, path.Join(name, entry))...)
	}
	return all
}

func upgrade(fsys disk.FS) error {
	dir, err := datadir.OpenFS(fsys, 1, nil)
	if err != nil {
		return err
	}
	return Run(context.Background(), dir, quiet)
}

type deaf struct{}

func (deaf) Synced() {}

// describe opens a store, and has a line for each log: its bounds, and each batch's offset and epoch. The details
// add its bytes, producers, aborts and summary.
func describe(t testing.TB, fsys *disktest.FS, details bool) (lines []string) {
	t.Helper()
	s := openStore(t, fsys)
	for _, id := range s.Replicas() {
		l, err := s.Log(id, deaf{}, 0)
		testutil.Must(t, err)
		lines = append(lines, fmt.Sprintf("%d: %s", id.Partition, describeLog(t, l.Records(), details)))
		l.Release()
	}
	slices.Sort(lines)
	if s.MayHaveLost() {
		lines = append(lines, "may have lost")
	}
	testutil.Must(t, s.Close())
	return lines
}

func describeLog(t testing.TB, records log.Reader, details bool) string {
	t.Helper()
	bounds, err := records.Bounds()
	testutil.Must(t, err)
	words := []string{fmt.Sprint(bounds)}
	for c := (log.Copier{Next: bounds.Start}); c.Next < bounds.End; {
		found, err := records.Copy(&c, 1)
		if damage, ok := errors.AsType[*log.Damage](err); ok {
			words, c.Next = append(words, fmt.Sprintf("lost:%d-%d", damage.From, damage.To-1)), damage.To
			continue
		}
		data, readErr := found.Bytes() // what has been indexed as good must be
		testutil.Must(t, errors.Join(err, readErr))
		h, err := batch.ParseHeader(data)
		testutil.Must(t, err)
		words = append(words, fmt.Sprintf("%d/%d", h.Base, h.Epoch))
		if epoch := records.EpochAt(h.End() - 1); epoch != h.Epoch {
			t.Errorf("the batch at offset %d has epoch %d, and the list says %d", h.Base, h.Epoch, epoch)
		}
		if details {
			words = append(words, fmt.Sprint(envelope.Checksum(data)))
		}
	}
	if details {
		producers, err := records.Producers(&log.Config{ProducerExpiryMs: 1}, 0)
		slice, readErr := records.Read(log.Query{Offset: bounds.Start, MaxBytes: 1 << 20, Committed: true})
		if errors.As(readErr, new(*log.Damage)) {
			readErr = nil
		}
		testutil.Must(t, errors.Join(err, readErr))
		words = append(words, fmt.Sprint(producers, slice.Stable, slice.Aborted, records.Outline()))
	}
	return strings.Join(words, " ")
}

func wantLines(t testing.TB, when string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s, got:\n%s\nwant:\n%s", when, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func openStore(t testing.TB, fsys disk.FS) *store.Store {
	settings := &config.Broker{
		Sync: true, JournalBytes: 1 << 20, CheckpointInterval: time.Hour, EraseMax: time.Hour, ScrubInterval: time.Hour,
	}
	s, err := store.Open(store.Options{
		FS: fsys, Reserve: store.NewReserve(fsys, 0), Settings: func() *config.Broker { return settings }, OpenFiles: 4,
		Logger: quiet, OnFatal: func(err error) { t.Error(err) },
	})
	testutil.Must(t, err)
	return s
}
