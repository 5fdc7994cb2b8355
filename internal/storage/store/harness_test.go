package store

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
	"github.com/partita-log/partita/internal/storage/log"
)

const testReserveBytes = 64 << 10

// rig is a store on a file system that can crash.
type rig struct {
	bucket memoryBucket // nil unless logs offload
	*Store
	t        *testing.T
	fs       *disktest.FS
	settings config.Broker
	policy   log.Config
	now      kafka.Timestamp
	fatal    chan error

	reserveBytes int64
	// before, if set when the store opens, may delay or fail some of its calls to the file system.
	before func(op, name string) error
}

type hookedFS struct {
	disk.FS
	before func(op, name string) error
}

func (h hookedFS) Sync(names ...string) error {
	for _, name := range names {
		if err := h.before("sync", name); err != nil {
			return err
		}
	}
	return h.FS.Sync(names...)
}

func (h hookedFS) Remove(name string) error {
	if err := h.before("remove", name); err != nil {
		return err
	}
	return h.FS.Remove(name)
}

// scenario runs a test on an open store, under a clock that only moves when all goroutines wait.
func scenario(t *testing.T, run func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).open()
		r.now = kafka.TimestampOf(time.Now())
		defer func() { r.abandon(nil) }()
		run(r)
	})
}

func newRig(t *testing.T) *rig {
	return &rig{
		t: t, fs: disktest.New(), now: 1_000_000, reserveBytes: testReserveBytes,
		settings: config.Broker{
			Sync: true, JournalBytes: 64 << 10, CheckpointInterval: time.Hour, RetentionCheckInterval: time.Minute,
			CleanerEnable: true, CleanerBackoff: time.Minute, CleanerBufferBytes: 1 << 20,
			EraseMax: 24 * time.Hour, ScrubInterval: 24 * time.Hour,
		},
		policy: log.Config{ProducerExpiryMs: math.MaxInt32, Topic: config.Topic{
			Delete: true, RetentionMs: -1, RetentionBytes: -1, SegmentBytes: 1 << 20, SegmentMs: math.MaxInt64,
			MaxCompactionLagMs: math.MaxInt64,
		}},
	}
}

func (r *rig) tryOpen() (err error) {
	settings, fatal := r.settings, make(chan error, 1)
	r.fatal = fatal
	var fsys disk.FS = r.fs
	if r.before != nil {
		fsys = hookedFS{fsys, r.before}
	}
	r.Store, err = Open(Options{
		FS: fsys, Reserve: NewReserve(r.fs, r.reserveBytes), Settings: func() *config.Broker { return &settings },
		OpenFiles: 4, Logger: slog.New(slog.DiscardHandler), OnFatal: func(err error) { fatal <- err },
	})
	if err == nil {
		r.policies = func(ReplicaID) *log.Config { return &r.policy }
		if r.bucket != nil {
			r.UseArchives(r.bucket)
		}
	}
	return err
}

func (r *rig) open() *rig {
	r.t.Helper()
	r.must(r.tryOpen())
	return r
}

// restart continues on what a crash has left. The old store only lets its goroutines go.
func (r *rig) restart(after *disktest.FS) {
	r.t.Helper()
	r.abandon(after)
	r.open()
}

func (r *rig) abandon(after *disktest.FS) {
	if r.Store != nil {
		_ = r.Close()
	}
	r.fs, r.Store = after, nil
}

func (r *rig) close() {
	r.t.Helper()
	r.must(r.Close())
	if open := r.fs.OpenFiles(); open != 0 {
		r.t.Fatalf("%d files are still open", open)
	}
	r.Store = nil
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

type deaf struct{}

func (deaf) Synced() {}

func replicaID(n int) ReplicaID {
	id := ReplicaID{Topic: kafka.TopicID{1}, Partition: kafka.Partition(n), AssignedAt: 7}
	if n == compacted || n == expiring {
		id.Topic[1] = byte(n)
	}
	return id
}

func (r *rig) log(n int) *Log {
	r.t.Helper()
	l, err := r.Log(replicaID(n), deaf{}, r.now)
	r.must(err)
	return l
}

func (r *rig) accept(b *batch.Builder) *batch.Accepted {
	r.t.Helper()
	data, err := b.Bytes()
	r.must(err)
	h, err := batch.Frame(data)
	r.must(err)
	accepted, err := batch.Accept(h, data,
		&batch.Rules{MaxBytes: math.MaxInt32, BeforeMaxMs: math.MaxInt64, AfterMaxMs: math.MaxInt64}, r.now)
	r.must(err)
	return &accepted
}

func (r *rig) tryAppend(l *Log, size int) (log.Appended, error) {
	value := make([]byte, size)
	for i := range value {
		value[i] = 'v'
	}
	return l.Append(r.accept(batch.NewBuilder(batch.None).Add(r.now, []byte("k"), value)), 0, &r.policy, r.now)
}

func (r *rig) append(l *Log, size int) log.Appended {
	r.t.Helper()
	at, err := r.tryAppend(l, size)
	r.must(err)
	return at
}

// readAll publishes a log and returns its batches, which it fetches maxBytes at a time.
func (r *rig) readAll(l *Log, maxBytes int) (batches [][]byte, err error) {
	if _, _, err := l.AdvanceHighWatermark(math.MaxInt64, r.now); err != nil {
		return nil, err
	}
	bounds, err := l.Records().Bounds()
	for offset := bounds.Start; err == nil && offset < bounds.HighWatermark; {
		slice, err := l.Records().Read(log.Query{Offset: offset, MaxBytes: maxBytes, AtLeastOne: true})
		if err != nil || slice.Length == 0 {
			return batches, err
		}
		data, err := slice.Bytes()
		if err != nil {
			return nil, err
		}
		for count := 0; len(data) > 0; count++ {
			h, err := batch.ParseHeader(data)
			if err != nil || h.End() <= offset || count > 0 && slice.Length > maxBytes {
				return nil, fmt.Errorf("a read of %d bytes at %d gave %d bytes with the batch %+v: %w",
					maxBytes, offset, slice.Length, h, err)
			}
			batches = append(batches, data[:h.Size])
			data = data[h.Size:]
			offset = h.End()
		}
	}
	return batches, err
}

func (r *rig) wantBatches(l *Log, want int) {
	r.t.Helper()
	batches, err := r.readAll(l, 1<<20)
	if err != nil || len(batches) != want {
		r.t.Fatalf("got %d batches and error %v, want %d", len(batches), err, want)
	}
}

// flip damages one byte of a file.
func (r *rig) flip(name string, position int64) {
	r.t.Helper()
	f, err := r.fs.Open(name)
	r.must(err)
	defer f.Close()
	b := make([]byte, 1)
	_, err = f.ReadAt(b, position)
	r.must(err)
	_, err = f.WriteAt([]byte{^b[0]}, position)
	r.must(err)
}

// The sizes of a value whose commit takes one page, and of one that fills most of a journal file.
const small, large = 100, 40_000

// commit appends a batch, waits for its sync and publishes it.
func (r *rig) commit(l *Log, size int) log.Appended {
	r.t.Helper()
	at := r.append(l, size)
	synctest.Wait()
	watermark, _, err := l.AdvanceHighWatermark(at.End, r.now)
	if err != nil || watermark != at.End {
		r.t.Fatalf("the watermark is %d, want %d; error %v", watermark, at.End, err)
	}
	return at
}

func (r *rig) reopen() {
	r.t.Helper()
	r.close()
	r.open()
}

func (r *rig) readFile(name string) []byte {
	r.t.Helper()
	f, err := r.fs.Open(name)
	r.must(err)
	defer f.Close()
	size, err := f.Size()
	r.must(err)
	data := make([]byte, size)
	_, err = f.ReadAt(data, 0)
	r.must(err)
	return data
}

func (r *rig) writeFile(name string, data []byte) {
	r.t.Helper()
	f, err := r.fs.Create(name)
	r.must(err)
	defer f.Close()
	r.must(f.Truncate(0))
	_, err = f.WriteAt(data, 0)
	r.must(err)
}

func (r *rig) wantFiles(want ...string) {
	r.t.Helper()
	names, err := r.fs.List(datafile.Folder)
	if err != nil || strings.Join(names, " ") != strings.Join(want, " ") {
		r.t.Fatalf("the data files are %q, want %q; error %v", names, want, err)
	}
}

func (r *rig) wantError(err error, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

// use calls do with a log, which may sleep afterwards.
func (r *rig) use(n int, do func(*Log)) {
	l := r.log(n)
	defer l.Release()
	do(l)
}

func (r *rig) isAwake(n int) bool {
	g := r.slots.lock(replicaID(n), false)
	defer g.mu.Unlock()
	return g.find(kafka.Partition(n)).awake != nil
}

// finishFile closes the journal's file, and stores a checkpoint.
func (r *rig) finishFile() {
	r.t.Helper()
	r.journal.Rotate()
	r.must(r.checkpoint())
}

func (r *rig) finishedFiles() []fileInfo { return *r.checkpointer.finished.Load() }

func (r *rig) repackAll() error { return r.repack(repackJob{files: r.finishedFiles(), level: 1}) }

// inEachFile visits every file that could hold records.
func (r *rig) inEachFile(visit func(name string, data []byte)) {
	r.t.Helper()
	synctest.Wait()
	for _, dir := range []string{".", datafile.Folder, "tables"} {
		names, err := r.fs.List(dir)
		r.must(err)
		for _, name := range names {
			visit(dir+"/"+name, r.readFile(dir+"/"+name))
		}
	}
}

// stores reports whether any file has some bytes.
func (r *rig) stores(text string) (found bool) {
	r.t.Helper()
	r.inEachFile(func(_ string, data []byte) { found = found || bytes.Contains(data, []byte(text)) })
	return found
}
