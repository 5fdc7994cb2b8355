package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/table"
)

// stuckShare is the part of log.erase.max.ms for which a pack that could not be read whole is left alone. The fault may
// have been that of one read.
const stuckShare = 24

var errTableFull = errors.New("the table takes no more rows")

// tidier drops the rows that heads and deletions have left dead, and repacks. A pass reads all rows twice: once to
// learn what each pack still holds, and once to write its table.
type tidier struct {
	*Manager
	stuck    map[metadata.ObjectID]time.Time
	scanTime time.Duration // that the last pass took to read the rows once, without its waits for the bucket
}

// pass is one look at all rows.
type pass struct {
	catalogue *archive.Catalogue
	image     *metadata.Image // at least as new as the catalogue
	restored  map[kafka.TopicID]bool
	packs     []*packUse // in the order of their rows
	byID      map[metadata.ObjectID]*packUse
	hasWork   bool
}

// tidy reports whether it has repacked, and so may have more to do.
func (t *tidier) tidy(ctx context.Context) (more bool, _ error) {
	if err := t.forgetDeleted(ctx); err != nil {
		return false, err
	}
	stamp := t.beginWork()
	catalogue, err := t.mirror.Await(ctx, stamp.Index())
	if err != nil {
		return false, err
	}
	defer catalogue.Release()
	p := &pass{catalogue: catalogue, image: t.state.Get().image, restored: map[kafka.TopicID]bool{}}
	for _, topic := range p.image.DeletedTopics() {
		p.restored[topic.ID] = true
	}
	began := time.Now()
	if err := p.survey(ctx); err != nil {
		return false, err
	}
	t.scanTime = time.Since(began)
	t.stored.Store(p.stored())

	r := t.newRepack(ctx, p, stamp)
	if !p.hasWork && !r.chose {
		_, err := r.finish()
		return false, err
	}
	id := archive.NewID(stamp)
	draft, err := t.mirror.Upload(ctx, id, 0, func(emit func(table.Row) bool) error { return p.rewrite(ctx, r, emit) })
	if err != nil || draft == nil {
		return false, cmp.Or(err, r.failure)
	}
	defer draft.Release()
	err = t.commit(ctx, id, func(_ *metadata.Image, b *metadata.Bucket) ([]metadata.Record, error) {
		return nil, addTidied(b, catalogue.Bucket, draft.Table)
	})
	return r.chose, cmp.Or(err, r.failure)
}

// addTidied adds the table of a pass over some rows, unless another pass has changed those since. Its rows could name
// packs that the other has dropped.
func addTidied(b *metadata.Bucket, read metadata.Bucket, t metadata.Table) error {
	//rule:tier-one-tidier-at-a-time
	if b.Tidied != read.Tidied {
		return errOvertaken
	}
	b.Tables, b.Tidied = append(b.Tables, t), max(b.Tidied+1, t.ID.Stamp)
	return nil
}

// forgetDeleted ends the time in which deleted topics can be restored. Only after that are their rows dead.
func (t *tidier) forgetDeleted(ctx context.Context) error {
	isOver := func(topic metadata.DeletedTopic) bool {
		return time.Since(topic.At) >= t.Settings().Remote.DeletedTopicRetention
	}
	image := t.Quorum.Image()
	if !slices.ContainsFunc(image.DeletedTopics(), isOver) {
		return nil
	}
	stamp := archive.NewID(image)
	return t.commit(ctx, stamp, func(image *metadata.Image, _ *metadata.Bucket) ([]metadata.Record, error) {
		var records []metadata.Record
		for _, topic := range image.DeletedTopics() {
			if isOver(topic) {
				records = append(records, metadata.SetDeletedTopic{Topic: metadata.DeletedTopic{ID: topic.ID}})
			}
		}
		return records, nil
	})
}

// each visits the partitions' rows, and says of each whether it is dead. A head only rises, so what is dead stays so.
func (p *pass) each(ctx context.Context, visit func(e *archive.Entry, head *archive.Head, dead bool) error) error {
	var of archive.Partition
	var head archive.Head
	gone := false
	return p.catalogue.Entries(ctx, func(e *archive.Entry) (err error) {
		if e.Kind == archive.HeadRow {
			of, gone = e.Partition, p.image.TopicByID(e.Topic) == nil && !p.restored[e.Topic]
			head, err = archive.DecodeHead(e.Value)
		}
		if err == nil && e.Partition != of {
			err = fmt.Errorf("the bucket's tables have no head for partition %d of topic %s", e.Number, e.Topic)
		}
		if err != nil {
			return err
		}
		dead := gone
		switch e.Kind {
		case archive.ExtentRow:
			dead = gone || e.Generation != head.Generation || e.Offset <= head.Start
		case archive.AbortRow:
			dead = gone || e.Generation != head.Generation || e.Offset < head.Start
		case archive.HeadRow:
		}
		return visit(e, &head, dead)
	})
}

func (p *pass) survey(ctx context.Context) error {
	p.byID = map[metadata.ObjectID]*packUse{}
	err := p.catalogue.Packs(func(pack archive.Pack) {
		use := &packUse{Pack: pack}
		p.packs, p.byID[pack.ID] = append(p.packs, use), use
	})
	if err != nil {
		return err
	}
	err = p.each(ctx, func(e *archive.Entry, head *archive.Head, dead bool) error {
		p.hasWork = p.hasWork || dead
		if dead || e.Kind != archive.ExtentRow {
			return nil
		}
		extent, use, err := p.extentOf(e)
		if err == nil {
			base, _ := extent.Offsets()
			use.live, use.hides = use.live+extent.Bytes(), use.hides || base < head.Start
		}
		return err
	})
	for _, use := range p.packs {
		use.marked = use.hasDead() && use.DeadSince == 0
		if use.marked {
			use.DeadSince = now()
		}
		p.hasWork = p.hasWork || use.marked || use.live == 0
	}
	return err
}

func (p *pass) extentOf(e *archive.Entry) (archive.Extent, *packUse, error) {
	extent, err := e.Extent()
	use := p.byID[extent.Pack]
	if err == nil && use == nil {
		err = fmt.Errorf("the bucket's tables lack %s", archive.Key(archive.Packs, extent.Pack))
	}
	return extent, use, err
}

func (p *pass) stored() *Stored {
	s := &Stored{Packs: int64(len(p.packs))}
	for _, use := range p.packs {
		s.Bytes, s.LiveBytes = s.Bytes+use.Bytes, s.LiveBytes+use.live
	}
	return s
}

// rewrite emits the pass's table, while the repack's packs are being uploaded.
func (p *pass) rewrite(ctx context.Context, r *repack, emit func(table.Row) bool) error {
	r.emit = func(row table.Row) error {
		if !emit(row) {
			return errTableFull
		}
		return nil
	}
	err := p.each(ctx, func(e *archive.Entry, head *archive.Head, dead bool) error {
		if !dead && e.Kind == archive.ExtentRow {
			extent, use, err := p.extentOf(e)
			if err != nil {
				return err
			}
			if use.chosen {
				return r.add(e.Partition, head, extent)
			}
		}
		if err := r.flush(); err != nil || !dead {
			return err
		}
		return r.emit(e.Tombstone())
	})
	if err == nil {
		err = r.flush()
	}
	fresh, finishErr := r.finish()
	if err := cmp.Or(err, finishErr); err != nil {
		return err
	}
	var changed []table.Row
	for _, use := range p.packs {
		switch {
		case use.live == 0:
			changed = append(changed, use.Tombstone())
		case use.marked:
			changed = append(changed, use.Row())
		}
	}
	for _, row := range sortedRows(fresh, changed...) {
		emit(row)
	}
	return nil
}
