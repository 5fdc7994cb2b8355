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
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/journal"
)

// rig is a log, and a host that stores its batches and snapshots.
type rig struct {
	*Log
	t      testing.TB
	fs     *flakyFS
	files  *datafile.Files
	policy Config
	now    kafka.Timestamp

	written  datafile.Position // of the journal, which holds nothing but batches
	nextPack datafile.ID
	found    []*Damage
	archive  Archive

	storedExtents map[kafka.Offset][]byte
	storedAborts  []Abort
}

type rigHost struct{ *rig }

func (rigHost) Owner() datafile.Owner { return datafile.Owner{1} }

func (h rigHost) Reader() datafile.Reader { return datafile.Reader{Files: h.files} }

func (h rigHost) Write(data []byte, _ kafka.Offset, _ journal.Flags, _ *Config) (datafile.Position, error) {
	at := h.written
	h.writeAt(at, data)
	h.written += datafile.Position(len(data))
	return at, nil
}

func (h rigHost) Aborts(from kafka.Offset, visit func(Abort) bool) error {
	for _, a := range h.storedAborts {
		if a.Marker >= from && !visit(a) {
			break
		}
	}
	return nil
}

func (h rigHost) Damaged(d *Damage) { h.found = append(h.found, d) }

func (h rigHost) Archive() Archive { return h.archive }

func (h rigHost) Visit(do func(*Log) error) error { return do(h.Log) }

func (r *rig) create(id datafile.ID) disk.File {
	r.t.Helper()
	f, err := r.fs.Create(id.Name())
	r.must(err)
	return f
}

func (r *rig) writeAt(at datafile.Position, data []byte) {
	r.t.Helper()
	_, err := r.create(at.File()).WriteAt(data, int64(at.Byte()))
	r.must(err)
}

// pack is a Packer with one file, whose rewrites wait for apply.
type pack struct {
	rig      *rig
	writer   *datafile.Writer
	rewrites []*Rewrite
}

func (r *rig) newPack() *pack {
	id := r.nextPack
	r.nextPack++
	return &pack{rig: r, writer: datafile.NewWriter(r.create(id), id.At(0))}
}

func (*pack) ExtentBytes() int64 { return maxExtentBytes }

func (p *pack) Pack(int64) (*datafile.Writer, error) { return p.writer, nil }

func (p *pack) Add(r *Rewrite) { p.rewrites = append(p.rewrites, r) }

// apply reports whether every rewrite took effect.
func (p *pack) apply() bool {
	p.rig.must(p.writer.Finish())
	all := true
	for _, r := range p.rewrites {
		all = r.Apply() && all
	}
	return all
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
		t: t, fs: fsys, files: datafile.NewFiles(fsys, 4), now: 1_000_000,
		written: datafile.FirstJournal.At(0), nextPack: datafile.FirstPack, storedExtents: map[kafka.Offset][]byte{},
		policy: Config{ProducerExpiryMs: 1000, Topic: config.Topic{
			Compact: true, SegmentBytes: 1 << 30, SegmentMs: math.MaxInt64, MaxCompactionLagMs: math.MaxInt64,
			DeleteRetentionMs: 100,
		}},
	}
	r.must(fsys.MkdirAll(datafile.Folder))
	r.Log = New(rigHost{r})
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
	return r.Append(&accepted, guard, 0, &r.policy, r.now)
}

func (r *rig) publish(to kafka.Offset) {
	r.t.Helper()
	watermark, _, err := r.AdvanceHighWatermark(to, r.now)
	if err != nil || watermark != to {
		r.t.Fatalf("the watermark is %d, want %d; error %v", watermark, to, err)
	}
}

func (r *rig) commit(b *batch.Builder) {
	r.t.Helper()
	_, err := r.tryAppend(b)
	r.must(err)
	r.publish(r.End)
}

func (r *rig) put(records ...string) {
	r.t.Helper()
	r.commit(r.batchOf(batch.None, records...))
}

// seal ends the active segment.
func (r *rig) seal() { r.segment = activeSegment{} }

func (r *rig) deleteBefore(start kafka.Offset) {
	r.t.Helper()
	r.must(r.AdvanceStart(start, r.written, r.now))
}

func (r *rig) truncateAt(offset kafka.Offset) {
	r.t.Helper()
	end, _, err := r.PlanTruncation(offset)
	r.must(err)
	r.must(r.Truncate(end, r.written, r.now))
}

// store finishes the journal's file, takes a snapshot, and returns what all so far add up to.
func (r *rig) store() (head []byte, rows []ExtentRow) {
	r.t.Helper()
	w := datafile.NewWriter(r.create(r.written.File()), r.written)
	r.WriteIndexes(w)
	r.must(w.Finish())
	r.written = (r.written.File() + 1).At(0)

	s, err := r.Snapshot(r.written.File())
	r.must(err)
	for _, base := range s.Dropped {
		delete(r.storedExtents, base)
	}
	for _, e := range s.Extents {
		r.storedExtents[e.Base] = e.Row
	}
	if u := s.Aborts; u != nil {
		r.storedAborts = append(slices.DeleteFunc(r.storedAborts, func(a Abort) bool {
			return a.Marker < u.Floor || a.Marker >= u.From
		}), u.Added...)
	}
	s.Stored()
	for _, base := range slices.Sorted(maps.Keys(r.storedExtents)) {
		rows = append(rows, ExtentRow{base, r.storedExtents[base]})
	}
	return s.Head, rows
}

func (r *rig) reopen() {
	r.t.Helper()
	head, rows := r.store()
	loading, err := Load(rigHost{r}, head, rows)
	r.must(err)
	r.Log, err = loading.Finish(r.now)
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
