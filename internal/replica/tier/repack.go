package tier

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/table"
)

// maxSkipBytes of dead batches are read and dropped, rather than asking again for what follows them.
const maxSkipBytes = 8 << 20

// repack copies the live extents of some packs into new ones, and merges neighbours. Packs and rows have the same
// order, so each pack is read once from its front to its back.
type repack struct {
	*tidier
	pass    *pass
	out     *packer
	chose   bool
	emit    func(table.Row) error
	streams map[metadata.ObjectID]*stream
	failure error // the first pack that was damaged or missing, which stays as it is

	// The neighbours that have yet to be written.
	partition archive.Partition
	head      archive.Head
	run       []archive.Extent
	runBytes  int64
}

type stream struct {
	io.ReadCloser
	at int64
}

func (t *tidier) newRepack(ctx context.Context, p *pass, stamp *metadata.Image) *repack {
	settings := t.Settings()
	stuckFor := settings.EraseMax / stuckShare
	maps.DeleteFunc(t.stuck, func(_ metadata.ObjectID, at time.Time) bool { return time.Since(at) >= stuckFor })
	movable := slices.DeleteFunc(slices.Clone(p.packs), func(use *packUse) bool {
		return use.live == 0 || !t.stuck[use.ID].IsZero()
	})
	chosen, level := planRepack(movable, &repackConditions{
		now: now(), packBytes: t.packBytes(), eraseMax: settings.EraseMax, patience: settings.Remote.GarbageDelay,
	})
	r := &repack{tidier: t, pass: p, out: t.newPacker(ctx, stamp), streams: map[metadata.ObjectID]*stream{}}
	for _, use := range chosen {
		use.chosen, r.chose = true, true
		r.out.class, r.out.level = use.Class, level
	}
	return r
}

// add takes an extent that is to move. Those of one partition follow each other, unless flush comes between them.
func (r *repack) add(p archive.Partition, head *archive.Head, e archive.Extent) error {
	if r.runBytes+e.Bytes() > r.out.ExtentBytes() || len(r.run) == datafile.MaxBatches {
		if err := r.flush(); err != nil {
			return err
		}
	}
	r.partition, r.head = p, *head
	r.run, r.runBytes = append(r.run, e), r.runBytes+e.Bytes()
	return nil
}

func (r *repack) flush() error {
	if len(r.run) == 0 {
		return nil
	}
	extents := r.run
	r.run, r.runBytes = nil, 0
	policy := &log.Config{Topic: r.Settings().Topic(nil)} // for a topic that has been deleted
	if topic, err := r.replicas.TopicByID(r.partition.Topic); err == nil {
		policy = topic.Policy()
	}
	archived := make([]log.Archived, len(extents))
	for i := range extents {
		archived[i] = extents[i].Archived
	}
	for len(extents) > 0 {
		count := log.FirstRun(archived, policy, r.out.ExtentBytes())
		if err := r.move(extents[:count], archived[:count]); err != nil {
			return err
		}
		extents, archived = extents[count:], archived[count:]
	}
	return nil
}

// move replaces the rows of some neighbours with one. It leaves them as they are if one cannot be read.
func (r *repack) move(extents []archive.Extent, archived []log.Archived) (err error) {
	for i := 0; i < len(extents) && err == nil; i++ {
		archived[i].Object, err = r.read(&extents[i])
	}
	var written *log.Archived
	if err == nil {
		written, err = log.Rearchive(archived, r.head.Start, r.partition.Owner(), r.out)
	}
	if archive.IsLost(err) || errors.As(err, new(datafile.Malformed)) {
		r.leave(extents, err)
		return nil
	}
	for i := 0; i < len(extents) && err == nil; i++ {
		use := r.pass.byID[extents[i].Pack]
		use.live -= extents[i].Bytes()
		if use.live == 0 {
			r.closeStream(use.ID)
		}
		row := table.Row{Key: extents[i].Row(r.partition, r.head.Generation).Key}
		if i == len(extents)-1 { // which has the same end, and so the same key
			row = r.out.extent(written).Row(r.partition, r.head.Generation)
		}
		err = r.emit(row)
	}
	return err
}

func (r *repack) leave(extents []archive.Extent, cause error) {
	for i := range extents {
		r.stuck[extents[i].Pack] = time.Now()
	}
	if r.failure == nil {
		key := archive.Key(archive.Packs, extents[0].Pack)
		r.failure = fmt.Errorf("cannot repack %s or its neighbours: %w", key, cause)
	}
}

// read returns an extent's bytes. A stream that has waited while others were read may have been dropped.
func (r *repack) read(e *archive.Extent) (io.ReaderAt, error) {
	from, to := e.Span()
	w := window{from, make([]byte, to-from)}
	if s := r.streams[e.Pack]; s != nil && s.at <= from && from-s.at <= maxSkipBytes && s.fill(w) == nil {
		return w, nil
	}
	r.closeStream(e.Pack)
	body, err := r.Bucket.Get(r.out.ctx, archive.Key(archive.Packs, e.Pack), from, r.pass.byID[e.Pack].Bytes-from)
	if err != nil {
		return nil, err
	}
	r.streams[e.Pack] = &stream{body, from}
	return w, r.streams[e.Pack].fill(w)
}

func (s *stream) fill(w window) error {
	if _, err := io.CopyN(io.Discard, s, w.at-s.at); err != nil {
		return err
	}
	s.at = w.at + int64(len(w.data))
	_, err := io.ReadFull(s, w.data)
	return err
}

func (r *repack) closeStream(id metadata.ObjectID) {
	if s := r.streams[id]; s != nil {
		_ = s.Close() // what was wanted of it has been read
		delete(r.streams, id)
	}
}

func (r *repack) finish() ([]archive.Pack, error) {
	for id := range r.streams {
		r.closeStream(id)
	}
	return r.out.finish()
}

// window is a part of a pack.
type window struct {
	at   int64
	data []byte
}

func (w window) ReadAt(p []byte, position int64) (int, error) {
	if position < w.at || position+int64(len(p)) > w.at+int64(len(w.data)) {
		return 0, datafile.Malformed{Cause: io.ErrUnexpectedEOF}
	}
	return copy(p, w.data[position-w.at:]), nil
}
