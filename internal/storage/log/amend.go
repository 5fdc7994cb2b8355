package log

import (
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/datafile"
)

// OpenTransaction is one whose marker an archive lacks.
type OpenTransaction struct {
	Producer kafka.ProducerID
	Epoch    kafka.ProducerEpoch
	// LastMarker is the offset of the producer's previous one, or NoOffset. CoordinatorEpoch is that marker's, or 0.
	LastMarker       kafka.Offset
	CoordinatorEpoch kafka.Epoch
}

// OpenTransactions lists those at the archive's end.
func (h *ArchiveHead) OpenTransactions() (open []OpenTransaction) {
	for i := range h.producers {
		if p := &h.producers[i]; p.open {
			open = append(open, OpenTransaction{p.id, p.epoch, p.markerEnd - 1, p.coordinator})
		}
	}
	return open
}

// Extend adds batches to an archive that no log is behind, and gives them their offsets and an epoch in place.
func (h *ArchiveHead) Extend(
	batches [][]byte, epoch kafka.Epoch, owner datafile.Owner, now kafka.Timestamp, out Exporter,
) error {
	var forgetsNobody Config
	forgetsNobody.ProducerExpiryMs = int64(now)
	for len(batches) > 0 {
		pack, err := out.Pack(int64(len(batches[0])))
		if err != nil {
			return err
		}
		e := newExtent(h.End, pack.End(), now)
		var taken []placed
		for _, data := range batches {
			var b placed
			b.Header, err = batch.ParseHeader(data)
			if err != nil {
				return err
			}
			b.Place(data, e.end, epoch)
			if len(taken) > 0 && !e.takes(&b.Header, pack.End()) {
				break
			}
			b.verdict, err = readVerdict(&b.Header, data)
			if err != nil {
				return err
			}
			e.add(&b.Header, data, pack.End(), now)
			pack.Add(data)
			taken = append(taken, b)
		}
		e.ref = pack.AddIndex(owner, datafile.Index{Base: e.base, Entries: e.entries})
		e.entries = nil
		out.Add(&Archived{extent: e}, h.pass(taken, &forgetsNobody, now))
		batches = batches[len(taken):]
	}
	return nil
}
