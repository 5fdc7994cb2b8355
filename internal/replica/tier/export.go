package tier

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/storage/archive"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/table"
)

var (
	errDiffers = errors.New("its log lacks records that the bucket has")
	errMoved   = errors.New("its start moved during the upload")
)

// isPassing tells the errors of a partition whose role or bounds have just changed.
func isPassing(err error) bool {
	return errors.Is(err, log.ErrClosed) || errors.Is(err, errMoved) ||
		errors.As(err, new(*kerr.Error)) && !errors.Is(err, kerr.KafkaStorageError)
}

// exporting is one partition's part of a round. It implements log.Exporter.
type exporting struct {
	*packer
	*duePartition
	head            archive.Head
	renewed         bool
	bytes           int64
	aborts, extents []table.Row
}

func (e *exporting) Add(written *log.Archived, aborts []log.Abort) {
	e.bytes += written.Bytes()
	e.extents = append(e.extents, e.extent(written).Row(e.name(), e.head.Generation))
	for _, abort := range aborts {
		e.aborts = append(e.aborts, e.name().Abort(e.head.Generation, abort))
	}
}

// export packs a partition's committed batches, and adds its change to the round. Once the round has packed enough, it
// stops after about maxBytes of them.
// After an error the change has what came before that.
func (r *round) export(p *duePartition, maxBytes int64) error {
	topic, err := r.replicas.TopicByID(p.topic.ID)
	if err != nil {
		return err
	}
	partition, err := topic.Partition(p.number)
	if err != nil {
		return err
	}
	// A new leader's high watermark may lag what has been acknowledged, and then this fails.
	_, lagging := partition.Find(p.epoch, replica.Latest)

	e := &exporting{packer: r.out, duePartition: p}
	e.head, err = r.catalogue.Head(p.name())
	if err != nil {
		return err
	}
	before := e.head.ArchiveHead
	err = partition.Study(p.epoch, func(records log.Reader) error { return r.copyLog(e, records, maxBytes) })
	changed := e.head.Start != before.Start || e.head.End != before.End || e.renewed
	// A generation counts only whole. So does a compacted log's upload, which may lack a key until its end.
	if partial := err != nil && (e.renewed || p.policy.Compact); changed && !partial {
		e.head.Bytes += e.bytes
		e.head.Written = kafka.TimestampOf(r.began)
		r.changes = append(r.changes, change{
			Partition: p.name(), epoch: p.epoch, head: knownOf(&e.head, p.epoch), renewed: e.renewed,
			rows: slices.Concat([]table.Row{e.head.Row(p.name())}, e.aborts, e.extents),
		})
	}
	return cmp.Or(err, lagging)
}

func (r *round) copyLog(e *exporting, records log.Reader, maxBytes int64) error {
	levels, err := records.Levels()
	if err != nil {
		return err
	}
	head := &e.head
	if e.policy.RemoteCopyDisable {
		head.RaiseStart(min(levels.Start, head.End))
		return nil
	}
	differs := records.Shared(&head.ArchiveHead) < head.End
	if differs && e.topic.Tiered {
		return errDiffers
	}
	if head.End == 0 || differs || r.needsRenewal(e, levels, records.Outline().Size) {
		e.renewed = head.End > 0
		*head = archive.Head{Generation: head.Generation + 1, Begun: now(), Carried: e.lastCarry()}
	}
	head.RaiseStart(levels.Start)

	whole := e.renewed || e.policy.Compact
	for to := levels.HighWatermark; ; {
		if head.End < to && !whole && e.bytes >= maxBytes && e.packed >= r.backlogBytes() {
			r.progress = backlogged
			return nil
		}
		found, err := records.Export(&head.ArchiveHead, to, e.policy, now(), e)
		if err != nil {
			return err
		}
		if found {
			continue
		}
		bounds, err := records.Bounds()
		switch {
		case err != nil:
			return err
		case head.End < bounds.Start:
			return errMoved
		case !e.policy.Compact || records.ActiveFrom() <= to || bounds.HighWatermark == to:
			return nil
		}
		// Compaction may have dropped a record meanwhile, for a later one that the copy must then have too.
		to = bounds.HighWatermark
	}
}

// needsRenewal reports whether a compacted partition's copy should begin again. It must if compaction may have taken a
// tombstone or a marker that came after the last upload, even if the topic is compacted no more.
func (r *round) needsRenewal(e *exporting, levels log.Levels, size int64) bool {
	// A new leader's high watermark may lag the copy's end, which must never go back.
	//rule:tier-renewal-awaits-watermark
	lags := levels.HighWatermark < e.head.End
	if lags || e.topic.Tiered {
		return false
	}
	//rule:tier-renew-after-missed-tombstone
	missed := levels.Compacted > e.head.End && int64(now()-e.head.Written) >= e.policy.DeleteRetentionMs/2
	return missed || r.hasShrunk(e.duePartition, new(knownOf(&e.head, e.epoch)), size)
}
