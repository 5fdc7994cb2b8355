package records

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
)

// Aborts follows the aborted transactions through the batches that one fetch got of a partition.
type Aborts struct {
	coming []kmsg.FetchResponseTopicPartitionAbortedTransaction
	open   map[kafka.ProducerID]bool
}

// NewAborts takes the reply's list, and sorts it in place.
func NewAborts(listed []kmsg.FetchResponseTopicPartitionAbortedTransaction) *Aborts {
	slices.SortFunc(listed, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return &Aborts{coming: listed, open: map[kafka.ProducerID]bool{}}
}

// Covers takes the batches in order, and reports whether one has the records of an aborted transaction.
func (a *Aborts) Covers(h *batch.Header, data []byte) bool {
	for ; len(a.coming) > 0 && kafka.Offset(a.coming[0].FirstOffset) < h.End(); a.coming = a.coming[1:] {
		a.open[kafka.ProducerID(a.coming[0].ProducerID)] = true
	}
	if h.Attributes.Has(batch.Control) && a.open[h.Producer] {
		// Compaction may have emptied it.
		if marker, err := batch.ReadMarker(*h, data); err == nil && !marker.Commit {
			delete(a.open, h.Producer)
		}
	}
	return h.Attributes.Has(batch.Transactional) && a.open[h.Producer]
}
