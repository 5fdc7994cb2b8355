package keys

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/storage/log"
)

// What one node reads for one question. Each limit may be passed by one read, or by one batch if that is larger.
const (
	answerTime  = 2 * time.Second
	answerBytes = 64 << 20
	readBytes   = 1 << 20

	sampledPartitions = 64
	sampleWindows     = 8 // in each partition, evenly spread
	windowBytes       = 32 << 10
	// minWitnesses is each partition's share of maxWitnesses at the least.
	minWitnesses = 8
)

// stretch is the records of a partition from one offset up to another. A zero To stands for the high watermark.
type stretch struct {
	Partition kafka.Partition `json:"P"`
	From, To  kafka.Offset    `json:",omitempty"`
}

// question is answered once the node has applied Index. It names only partitions that the node leads.
type question struct {
	Index     metadata.Index
	Topic     kafka.TopicID
	Stretches []stretch
	Sample    bool
	Latest    int64 // if positive, only so many records at the end of each partition count, and Moved is wanted
}

type answer struct {
	Tally    tally
	NonEmpty bool
	Rest     []stretch // what is yet to be read, unless it was a sample
}

// reading is one node's work on a question.
type reading struct {
	question
	answer
	topic    *metadata.Topic
	replicas *replica.Topic
	deadline time.Time
	bytes    int
	buffer   []byte
}

func (f *Finder) answer(ctx context.Context, q question) (answer, error) {
	if err := f.AwaitIndex(ctx, q.Index); err != nil {
		return answer{}, err
	}
	select {
	case f.seats <- struct{}{}:
		defer func() { <-f.seats }()
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
	replicas, err := f.Replicas.TopicByID(q.Topic)
	r := reading{question: q, topic: f.Image().TopicByID(q.Topic), replicas: replicas}
	if err != nil || r.topic == nil {
		return answer{}, kerr.UnknownTopicID
	}
	r.deadline = time.Now().Add(answerTime)
	keyed, err := r.keyedStretches(f.Replicas)
	switch {
	case err != nil:
	case q.Sample:
		err = r.sample(ctx, keyed)
	default:
		err = r.readOn(ctx, keyed)
	}
	return r.answer, err
}

// keyedStretches resolves the question's stretches, and leaves out those that cannot have a key. It wakes no replica
// that is at rest.
func (r *reading) keyedStretches(replicas *replica.Manager) (keyed []stretch, _ error) {
	for _, s := range r.Stretches {
		p, err := r.replicas.Partition(s.Partition)
		if err != nil {
			return nil, err
		}
		latest, err := p.Find(kafka.NoEpoch, replica.Latest) // which also proves that this node leads
		if err != nil {
			return nil, err
		}
		summary, _ := replicas.Summary(r.topic, s.Partition)
		if s.To == 0 {
			s.To = latest.Offset
		}
		s.From = max(s.From, summary.Start)
		if r.Latest > 0 {
			s.From = max(s.From, s.To-kafka.Offset(r.Latest))
		}
		r.NonEmpty = r.NonEmpty || s.From < s.To
		if s.From < s.To && summary.Keyed {
			keyed = append(keyed, s)
		}
	}
	return keyed, nil
}

func (r *reading) spent() bool { return r.bytes >= answerBytes || time.Now().After(r.deadline) }

// sample reads windows of some of the stretches. The newest come first, as they show today's producers.
func (r *reading) sample(ctx context.Context, stretches []stretch) error {
	chosen := min(len(stretches), sampledPartitions)
	r.Tally.Skipped = chosen < len(stretches)
	for window := kafka.Offset(sampleWindows); window > 0; window-- {
		for i := range chosen {
			if r.spent() {
				r.Tally.Skipped = true
				return nil
			}
			s := stretches[i*len(stretches)/chosen]
			step := (s.To - s.From + sampleWindows - 1) / sampleWindows
			s.From, s.To = max(s.To-(sampleWindows-window+1)*step, s.From), s.To-(sampleWindows-window)*step
			if s.From >= s.To {
				continue
			}
			room := max(maxWitnesses/sampleWindows/chosen, 1)
			next, err := r.read(ctx, s, windowBytes, &room)
			if err != nil {
				return err
			}
			r.Tally.Skipped = r.Tally.Skipped || next < s.To
		}
	}
	return nil
}

// readOn reads the stretches in turn, and leaves in Rest what does not fit into one answer.
func (r *reading) readOn(ctx context.Context, stretches []stretch) (err error) {
	for i, s := range stretches {
		room := max(maxWitnesses/r.topic.Shown(), minWitnesses)
		for s.From < s.To {
			if r.bytes > 0 && r.spent() {
				r.Rest = append([]stretch{s}, stretches[i+1:]...)
				return nil
			}
			s.From, err = r.read(ctx, s, readBytes, &room)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// read tallies the first batches of a stretch, and returns where to read on. Each new witness uses up some room.
func (r *reading) read(ctx context.Context, s stretch, maxBytes int, room *int) (kafka.Offset, error) {
	slice, err := r.find(ctx, s, maxBytes)
	if err != nil {
		return 0, err
	}
	r.buffer = slices.Grow(r.buffer[:0], slice.Length)[:slice.Length]
	if _, err := slice.Read(r.buffer); err != nil {
		return 0, kafka.Errorf(kerr.KafkaStorageError, "partition %d: %v", s.Partition, err)
	}
	r.bytes += len(r.buffer)
	l := layoutOf(r.topic, s.Partition)
	visit := func(record *batch.Record) bool {
		if record.Offset < s.From || record.Offset >= s.To {
			return record.Offset < s.To
		}
		if r.Tally.add(l, record.Key, record.Offset, *room > 0) {
			*room--
		}
		if r.Latest > 0 {
			r.Tally.addMove(record.Key, r.topic.Count())
		}
		return true
	}
	for data := r.buffer; len(data) > 0; {
		h, err := batch.ParseHeader(data)
		if err == nil && counts(&h, slice.Aborted) {
			err = batch.Each(&h, data[:h.Size], visit)
		}
		if err != nil {
			return 0, kafka.Errorf(kerr.KafkaStorageError, "partition %d: %v", s.Partition, err)
		}
		data = data[h.Size:]
	}
	return slice.Next, nil
}

// find looks up the first batches of a stretch. Those of an open transaction count, since they may yet be committed.
func (r *reading) find(ctx context.Context, s stretch, maxBytes int) (log.Slice, error) {
	p, err := r.replicas.Partition(s.Partition)
	if err != nil || ctx.Err() != nil {
		return log.Slice{}, cmp.Or(err, ctx.Err())
	}
	q := log.Query{Offset: s.From, MaxBytes: maxBytes, AtLeastOne: true, Committed: true, Waits: true}
	slice, err := p.Read(kafka.NoEpoch, q)
	if err == nil && slice.Length == 0 {
		q.Committed = false
		slice, err = p.Read(kafka.NoEpoch, q)
	}
	if err == nil && slice.Length == 0 {
		err = kerr.OffsetNotAvailable
	}
	return slice, err
}

// counts reports whether a batch has records of clients that were not aborted.
func counts(h *batch.Header, aborted []log.Abort) bool {
	covers := func(a log.Abort) bool { return a.Producer == h.Producer && a.First <= h.Base && h.Base < a.Marker }
	isAborted := h.Attributes.Has(batch.Transactional) && slices.ContainsFunc(aborted, covers)
	return !h.Attributes.Has(batch.Control) && !isAborted
}
