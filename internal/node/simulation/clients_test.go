package simulation

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/replica"
)

const (
	produceTimeout = time.Second
	keys           = 12
)

// producer is idempotent and uses acks=all. It retries a batch until that is acknowledged.
type producer struct {
	id       kafka.ProducerID
	sequence kafka.Sequence
	records  []record // of the batch in flight
	receipt  *replica.AppendInfo
	sent     time.Time
}

// someLeader returns the replica of any node that takes itself for the leader, or nil.
func (w *world) someLeader(p *partition, rng *rand.Rand) *replica.Partition {
	first := rng.IntN(w.nodes)
	for i := range w.hosts {
		if h := w.hosts[(first+i)%w.nodes]; h.serving() && p.in(h.run.parts.Quorum.Image()).Leader == h.id {
			if leader, err := h.run.parts.Replicas.Partition(p.Topic, p.Partition); err == nil {
				return leader
			}
		}
	}
	return nil
}

// drive is one step of a partition's clients.
func (w *world) drive(p *partition) {
	// Each partition rests now and then, because an idle one takes other paths.
	busy := w.producing && !p.usesClientPort() && (time.Now().Unix()+int64(p.Partition))%7 > 1
	for i := range p.producers {
		pr := &p.producers[i]
		w.collect(p, pr)
		if w.traffic.IntN(6) > 0 || pr.receipt != nil {
			continue
		}
		if pr.records == nil && busy {
			pr.records = w.newRecords()
		}
		if pr.records != nil {
			w.send(p, pr)
		}
	}
	// Writes with acks=1 give leaders tails that no follower has.
	if w.traffic.IntN(8) == 0 && busy {
		_, _ = w.produce(p, batch.NewBuilder(batch.None), w.newRecords(), replica.Synced) // nothing is promised of them
	}
	if w.traffic.IntN(3) == 0 {
		w.listOffsets(p)
	}
	if w.tiering && w.traffic.IntN(8) == 0 {
		w.replay(p, &p.replays[w.traffic.IntN(len(p.replays))])
	}
}

func (w *world) newRecords() (records []record) {
	for range 1 + w.traffic.IntN(3) {
		w.lastValue++
		records = append(records, record{key: byte(w.traffic.IntN(keys)), value: w.lastValue})
	}
	return records
}

func (w *world) produce(
	p *partition, b *batch.Builder, records []record, stage replica.Condition,
) (replica.AppendInfo, error) {
	leader := w.someLeader(p, w.traffic)
	if leader == nil {
		return replica.AppendInfo{}, kerr.LeaderNotAvailable
	}
	for _, r := range records {
		b.Add(kafka.TimestampOf(time.Now()), []byte{r.key}, binary.BigEndian.AppendUint64(nil, r.value))
	}
	data, err := b.Bytes()
	w.must(err)
	header, err := batch.Frame(data)
	w.must(err)
	return leader.Append(kafka.NoEpoch, &replica.Write{Header: header, Data: data, Acks: stage})
}

func (w *world) send(p *partition, pr *producer) {
	receipt, err := w.produce(p, batch.NewBuilder(batch.None).From(pr.id, 0, pr.sequence), pr.records,
		replica.Replicated)
	switch {
	case err == nil:
		pr.receipt, pr.sent = &receipt, time.Now()
	case errors.Is(err, kerr.OutOfOrderSequenceNumber) && w.budget == anyLoss:
		*pr = producer{id: pr.id + kafka.ProducerID(len(p.producers))}
	case errors.Is(err, kerr.OutOfOrderSequenceNumber): // a deposed leader lacks what its successor took
	case !kerr.IsRetriable(kerr.ErrorForCode(kafka.Code(err))):
		w.failf("%s refused a batch for good: %v", p, err)
	}
}

func (w *world) collect(p *partition, pr *producer) {
	if pr.receipt == nil {
		return
	}
	switch err := pr.receipt.Outcome(); {
	case err == nil:
		for i, r := range pr.records {
			w.commit(p, pr.receipt.Base+kafka.Offset(i), r, "an acknowledgement")
		}
		*pr = producer{id: pr.id, sequence: pr.sequence + kafka.Sequence(len(pr.records))}
		p.progressed = true
	case !errors.Is(err, kerr.RequestTimedOut) || time.Since(pr.sent) > produceTimeout:
		pr.receipt = nil
	}
}

// listOffsets is a client that knows the latest epoch, and asks any leader for the latest offset.
func (w *world) listOffsets(p *partition) {
	leader := w.someLeader(p, w.traffic)
	if leader == nil {
		return
	}
	found, err := leader.Find(p.in(w.image).LeaderEpoch, replica.Latest)
	if err != nil || w.budget == anyLoss {
		return
	}
	if found.Offset < p.shown {
		w.failf("the latest offset of %s went back from %d to %d, in epoch %d", p, p.shown, found.Offset, found.Epoch)
	}
	p.shown = found.Offset
}

func (p *partition) waiting() bool {
	return slices.ContainsFunc(p.producers[:], func(pr producer) bool { return pr.records != nil })
}
