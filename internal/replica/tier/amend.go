package tier

import (
	"context"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/object"
	"github.com/partita-log/partita/internal/storage/table"
)

const (
	// amendmentBytes is the memory for what an amendment reads, and the size of its packs.
	amendmentBytes = 16 << 20
	// scanAttempts lets a scan ride out bytes that were damaged on their way.
	scanAttempts = 5
)

// Amendment changes the bucket's copies of partitions that have no leader, as before a restore. It reads them as they
// were, and changes each at most once. Nothing takes effect until the metadata names its table.
type Amendment struct {
	// Image names the tables that it reads, and stamps its objects.
	Image *metadata.Image

	ctx       context.Context
	cancel    context.CancelFunc
	mirror    *archive.Mirror
	catalogue *archive.Catalogue
	reader    *archive.Reader
	out       *packer
	rows      []table.Row
	draft     *archive.Draft
}

// NewAmendment returns one that must be closed.
func NewAmendment(
	ctx context.Context, bucket object.Store, mirror *archive.Mirror, image *metadata.Image,
) (*Amendment, error) {
	catalogue, err := mirror.Open(ctx, image.Bucket())
	if err != nil {
		return nil, err
	}
	a := &Amendment{Image: image, mirror: mirror, catalogue: catalogue}
	a.ctx, a.cancel = context.WithCancel(ctx)
	a.reader = archive.NewReader(archive.ReaderOptions{Bucket: bucket, Mirror: mirror, Bytes: amendmentBytes})
	context.AfterFunc(a.ctx, a.reader.Close)
	a.out = newPacker(a.ctx, bucket, image, amendmentBytes)
	return a, nil
}

// Amend begins an amendment of the running cluster's bucket.
func (m *Manager) Amend(ctx context.Context) (*Amendment, error) {
	current, catalogue, err := m.latestState(ctx)
	if err != nil {
		return nil, err
	}
	defer catalogue.Release()
	return NewAmendment(ctx, m.Bucket, m.mirror, current.image)
}

// Close ends its requests.
func (a *Amendment) Close() {
	a.cancel()
	a.reader.Close()
	_ = a.out.puts.Wait() // Finish has reported a failure that matters
	a.draft.Release()
	a.catalogue.Release()
}

// Head returns a partition's, which is zero if it has none.
func (a *Amendment) Head(p archive.Partition) (archive.Head, error) { return a.catalogue.Head(p) }

// Scan visits a partition's records from an offset on, until visit returns false.
func (a *Amendment) Scan(p archive.Partition, from kafka.Offset, visit func(*batch.Record) bool) error {
	head, err := a.Head(p)
	if err != nil {
		return err
	}
	from = max(from, head.Start)
	each := func(r *batch.Record) bool {
		if r.Offset >= from && !visit(r) {
			from = head.End
		}
		return from < head.End
	}
	take := func(data []byte) error {
		for len(data) > 0 && from < head.End {
			h, err := batch.ParseHeader(data)
			if err == nil {
				err = batch.Each(&h, data[:h.Size], each)
			}
			if err != nil {
				return err
			}
			from, data = max(from, h.End()), data[h.Size:]
		}
		return nil
	}
	for failures := 0; from < head.End; {
		extents, err := a.reader.Extents(a.catalogue, p, from)
		for i := 0; i < len(extents) && err == nil && from < head.End; i++ {
			err = eachPiece(a.ctx, &extents[i], from, take)
		}
		if err != nil {
			failures++
		}
		if failures == scanAttempts {
			return err
		}
	}
	return nil
}

// Append adds whole batches to a partition, in a leader epoch that no leader has had or will have.
func (a *Amendment) Append(p archive.Partition, epoch kafka.Epoch, batches [][]byte) (err error) {
	if len(batches) == 0 {
		return nil
	}
	e := &exporting{packer: a.out, duePartition: &duePartition{topic: &metadata.Topic{ID: p.Topic}, number: p.Number}}
	e.head, err = a.Head(p)
	if err != nil {
		return err
	}
	if err := e.head.Extend(batches, epoch, p.Owner(), now(), e); err != nil {
		return err
	}
	e.head.Bytes += e.bytes
	a.rows = append(append(append(a.rows, e.head.Row(p)), e.aborts...), e.extents...)
	return nil
}

// Empty deletes all of a partition's records, and leaves its end where it is.
func (a *Amendment) Empty(p archive.Partition) error {
	head, err := a.Head(p)
	if err == nil && head.Start < head.End {
		head.RaiseStart(head.End)
		a.rows = append(a.rows, head.Row(p))
	}
	return err
}

// Finish returns the table of the changes once all is in the bucket, or nil if there are none.
func (a *Amendment) Finish() (*metadata.Table, error) {
	packs, err := a.out.finish()
	if err != nil || len(a.rows) == 0 {
		return nil, err
	}
	a.draft, err = a.mirror.Upload(a.ctx, archive.NewID(a.Image), 0, func(emit func(table.Row) bool) error {
		for _, row := range sortedRows(packs, a.rows...) {
			emit(row)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &a.draft.Table, nil
}
