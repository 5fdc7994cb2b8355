package store

import (
	"bytes"
	"io"
	"slices"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
)

// memoryBucket implements Archives.
type memoryBucket map[ReplicaID]*memoryArchive

func (b memoryBucket) Of(id ReplicaID) log.Archive { return b[id] }

func (b memoryBucket) End(id ReplicaID) kafka.Offset {
	if b[id] == nil {
		return 0
	}
	return b[id].head.End
}

// memoryArchive has a pack for each extent. It implements log.Archive, log.Exporter and datafile.Target.
type memoryArchive struct {
	head    log.ArchiveHead
	extents []log.Archived
	aborts  []log.Abort

	writer *datafile.Writer
	pack   []byte
}

func (a *memoryArchive) WriteAt(p []byte, position int64) (int, error) {
	a.pack = append(a.pack[:position], p...)
	return len(p), nil
}

func (*memoryArchive) Truncate(int64) error { return nil }
func (*memoryArchive) ExtentBytes() int64   { return 2000 }

func (a *memoryArchive) Pack(int64) (*datafile.Writer, error) {
	a.pack, a.writer = nil, datafile.NewWriter(a, datafile.Object.At(0))
	return a.writer, nil
}

func (a *memoryArchive) Add(e *log.Archived, aborts []log.Abort) {
	_ = a.writer.Finish() // memory does not fail
	e.Object = bytes.NewReader(a.pack)
	a.extents, a.aborts = append(a.extents, *e), append(a.aborts, aborts...)
}

func (a *memoryArchive) Extents(from kafka.Offset) ([]log.Archived, error) {
	for i := range a.extents {
		if _, end := a.extents[i].Offsets(); end > from {
			return a.extents[i:min(i+2, len(a.extents))], nil
		}
	}
	return nil, io.ErrUnexpectedEOF
}

func (a *memoryArchive) Aborts(from kafka.Offset, visit func(log.Abort) bool) (kafka.Offset, error) {
	_ = slices.ContainsFunc(a.aborts, func(abort log.Abort) bool { return abort.Marker >= from && !visit(abort) })
	return a.head.End, nil
}

func (a *memoryArchive) Loaded(from, _ kafka.Offset) ([]log.Piece, error) {
	extents, err := a.Extents(from)
	if err != nil {
		return nil, err
	}
	index, err := extents[0].Index(from)
	return []log.Piece{{Index: index, Object: extents[0].Object}}, err
}

// upload brings a log's archive up to its high watermark, and returns a copy of its head.
func (r *rig) upload(l *Log) (log.ArchiveHead, error) {
	if r.bucket[l.id] == nil {
		r.bucket[l.id] = new(memoryArchive)
	}
	a := r.bucket[l.id]
	bounds, err := l.Records().Bounds()
	a.head.RaiseStart(bounds.Start)
	for found := true; found && err == nil; {
		found, err = l.Records().Export(&a.head, bounds.HighWatermark, &r.policy, r.now, a)
	}
	return testutil.Get(log.DecodeArchiveHead(a.head.Encode())), err
}

func (r *rig) offload(l *Log, to kafka.Offset) {
	policy := r.policy
	policy.Tiered, policy.RemoteEnable, policy.Compact = true, true, false
	if l.records.Load().Offload(&policy, to, true, r.now) {
		l.mark(changed)
	}
}
