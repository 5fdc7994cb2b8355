package restore

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/coordinator/extra"
	"github.com/partita-log/partita/internal/coordinator/group"
	"github.com/partita-log/partita/internal/coordinator/group/machine"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/replica/tier"
	"github.com/partita-log/partita/internal/storage/archive"
)

// rewindBatchBytes is far below the limit on a batch of the offsets topic.
const rewindBatchBytes = 256 << 10

// amender makes the partitions' copies fit each other.
type amender struct {
	*tier.Amendment
	to        time.Time // that the restore names
	decisions decisions // nil until an open transaction asks for them
}

// amendTopic writes that many leader epochs above each partition's.
func (a *amender) amendTopic(topic *metadata.Topic, epochsAhead kafka.Epoch) error {
	for number, p := range topic.Partitions.All() {
		if err := a.amendPartition(topic, number, p.LeaderEpoch+epochsAhead); err != nil {
			return fmt.Errorf("partition %d of topic %q: %w", number, topic.Name, err)
		}
	}
	return nil
}

func (a *amender) amendPartition(topic *metadata.Topic, number kafka.Partition, epoch kafka.Epoch) error {
	p := archive.Partition{Topic: topic.ID, Number: number}
	// Every transactional id begins afresh, with a new producer id. Its stored epoch may be below what a partition
	// knows, and a producer that has outlived the cluster must not commit the rest of a transaction that is aborted.
	if topic.Name == kafka.TransactionsTopic {
		return a.Empty(p)
	}
	markers, err := a.markers(topic.Name, p)
	if err != nil {
		return err
	}
	var batches [][]byte
	for _, marker := range markers {
		b, err := batch.NewMarker(marker, kafka.TimestampOf(time.Now()))
		if err != nil {
			return err
		}
		batches = append(batches, b.Data)
	}
	if topic.Name == kafka.OffsetsTopic {
		rewinds, err := a.rewinds(p, markers)
		if err != nil {
			return err
		}
		batches = append(batches, rewinds...)
	}
	return a.Append(p, epoch, batches)
}

// markers end the transactions that are open in a copy, and fence their producers.
func (a *amender) markers(topic string, p archive.Partition) (markers []kafka.Marker, _ error) {
	head, err := a.Head(p)
	if err != nil {
		return nil, err
	}
	for _, open := range head.OpenTransactions() {
		commit, err := a.wasCommitted(topic, p, open)
		if err != nil {
			return nil, err
		}
		markers = append(markers, kafka.Marker{
			Producer: open.Producer, ProducerEpoch: min(open.Epoch, math.MaxInt16-1) + 1,
			CoordinatorEpoch: open.CoordinatorEpoch, Commit: commit,
		})
	}
	return markers, nil
}

// rewinds returns the batches that must follow some markers in a partition of the offsets topic.
func (a *amender) rewinds(p archive.Partition, markers []kafka.Marker) (batches [][]byte, _ error) {
	groups := machine.New()
	var failure error
	err := a.Scan(p, 0, func(r *batch.Record) bool {
		var raw group.Record
		raw, failure = group.RecordOf(r)
		if failure == nil {
			failure = groups.Replay(raw)
		}
		return failure == nil
	})
	for _, marker := range markers {
		failure = cmp.Or(failure, groups.Replay(group.Record{Marker: &marker}))
	}
	entries := groups.Rewinds(func(topic kafka.TopicID, number kafka.Partition) kafka.Offset {
		head, err := a.Head(archive.Partition{Topic: topic, Number: number})
		failure = cmp.Or(failure, err)
		return head.End
	})
	if err := cmp.Or(err, failure); err != nil {
		return nil, err
	}
	for now := kafka.TimestampOf(time.Now()); len(entries) > 0; {
		builder := batch.NewBuilder(batch.None)
		for ; len(entries) > 0 && builder.Size() < rewindBatchBytes; entries = entries[1:] {
			raw := entries[0].Encode(extra.InHeaders)
			builder.Add(now, raw.Key, raw.Value, raw.Headers...)
		}
		data, err := builder.Bytes()
		if err != nil {
			return nil, err
		}
		batches = append(batches, data)
	}
	return batches, nil
}
