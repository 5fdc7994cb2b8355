package log

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

const testDir = "logs/a"

// rig is a log, and an owner that stores its snapshots.
type rig struct {
	*Log
	t      testing.TB
	fs     *flakyFS
	policy Config
	now    kafka.Timestamp

	storedSegments map[kafka.Offset]SegmentRecord
	storedAborts   []Abort
}

func (r *rig) archive(from kafka.Offset, visit func(Abort) bool) error {
	for _, a := range r.storedAborts {
		if a.Marker >= from && !visit(a) {
			break
		}
	}
	return nil
}

// flakyFS cannot open a file while openErr is set.
type flakyFS struct {
	*disktest.FS
	openErr error
}

func (f *flakyFS) Open(name string) (disk.File, error) {
	if f.openErr != nil {
		return nil, f.openErr
	}
	return f.FS.Open(name)
}

func newRig(t testing.TB) *rig {
	fsys := &flakyFS{FS: disktest.New()}
	r := &rig{
		t: t, fs: fsys, now: 1_000_000, storedSegments: map[kafka.Offset]SegmentRecord{},
		policy: Config{ProducerExpiryMs: 1000, Topic: config.Topic{
			Compact: true, SegmentBytes: 1 << 30, SegmentMs: math.MaxInt64, IndexIntervalBytes: 4096,
			MaxCompactionLagMs: math.MaxInt64, DeleteRetentionMs: 100,
		}},
	}
	r.Log = New(disk.NewCache(fsys, 4), testDir, r.archive)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// batchOf makes a record of each "key=value", and a tombstone of each "key".
func (r *rig) batchOf(codec batch.Codec, records ...string) *batch.Builder {
	b := batch.NewBuilder(codec)
	for _, record := range records {
		if key, value, ok := strings.Cut(record, "="); ok {
			b.Add(r.now, []byte(key), []byte(value))
		} else {
			b.Add(r.now, []byte(key), nil)
		}
	}
	return b
}

func (r *rig) tryAppend(b *batch.Builder) (Appended, error) {
	r.t.Helper()
	return r.tryGuarded(b, kafka.VerificationGuard{})
}

func (r *rig) tryGuarded(b *batch.Builder, guard kafka.VerificationGuard) (Appended, error) {
	r.t.Helper()
	data, err := b.Bytes()
	r.must(err)
	h, err := batch.Frame(data)
	r.must(err)
	accepted, err := batch.Accept(h, data,
		&batch.Rules{MaxBytes: math.MaxInt32, BeforeMaxMs: math.MaxInt64, AfterMaxMs: math.MaxInt64}, r.now)
	r.must(err)
	return r.AppendGuarded(&accepted, guard, 0, &r.policy, r.now)
}

func (r *rig) publish(to kafka.Offset) {
	r.t.Helper()
	watermark, _, err := r.AdvanceHighWatermark(to, r.now)
	if err != nil || watermark != to {
		r.t.Fatalf("the watermark is %d, want %d; error %v", watermark, to, err)
	}
}

func (r *rig) commit(b *batch.Builder) Appended {
	r.t.Helper()
	at, err := r.tryAppend(b)
	r.must(err)
	r.publish(r.End)
	return at
}

func (r *rig) put(records ...string) Appended {
	r.t.Helper()
	return r.commit(r.batchOf(batch.None, records...))
}

// store takes a snapshot, and returns what all so far add up to.
func (r *rig) store() Stored {
	r.t.Helper()
	s, err := r.Snapshot()
	r.must(err)
	for _, id := range s.Dropped {
		delete(r.storedSegments, id.Base)
	}
	for _, record := range s.Segments {
		r.storedSegments[record.ID.Base] = record
	}
	if u := s.Aborts; u != nil {
		r.storedAborts = append(slices.DeleteFunc(r.storedAborts, func(a Abort) bool {
			return a.Marker < u.Floor || a.Marker >= u.From
		}), u.Added...)
	}
	s.Stored()
	r.must(r.files.Remove(s.Garbage...))
	stored := Stored{Head: s.Head}
	for _, base := range slices.Sorted(maps.Keys(r.storedSegments)) {
		stored.Segments = append(stored.Segments, r.storedSegments[base])
	}
	return stored
}

func (r *rig) reopen() {
	r.t.Helper()
	var err error
	r.Log, _, err = Open(disk.NewCache(r.fs, 4), testDir, r.archive, r.store(), r.now)
	r.must(err)
}

// wantRecords takes the notation of batchOf, with each record's offset in front.
func (r *rig) wantRecords(want string) {
	r.t.Helper()
	var got []string
	r.must(r.Scan(func(record *batch.Record) bool {
		got = append(got, strings.TrimSuffix(fmt.Sprintf("%d:%s=%s", record.Offset, record.Key, record.Value), "="))
		return true
	}))
	if strings.Join(got, " ") != want {
		r.t.Fatalf("the log holds %q, want %q", strings.Join(got, " "), want)
	}
}

// fetch returns the header of the first batch that a consumer gets at an offset.
func (r *rig) fetch(offset kafka.Offset) batch.Header {
	r.t.Helper()
	slice, err := r.Read(Query{Offset: offset, MaxBytes: 1, AtLeastOne: true})
	r.must(err)
	data, err := slice.Bytes()
	r.must(err)
	h, err := batch.ParseHeader(data)
	r.must(err)
	return h
}
