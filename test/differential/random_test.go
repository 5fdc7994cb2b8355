package differential

import (
	"bytes"
	"fmt"
	"math/rand/v2"

	"github.com/partita-log/partita/test/internal/raw"
)

// randomScenarios walk through states that nobody thought of. The seeds are fixed, so every run takes the same walks.
func randomScenarios() []scenario {
	var walks []scenario
	for seed := range uint64(4) {
		walks = append(walks,
			scenario{
				name: fmt.Sprint("random log ", seed),
				run:  func(s *session) { randomLog(s, rand.New(rand.NewPCG(seed, 0))) },
			},
			scenario{
				name: fmt.Sprint("random segments ", seed),
				run:  func(s *session) { randomSegments(s, rand.New(rand.NewPCG(seed, 0))) },
			})
	}
	return walks
}

const timeSpread = 200

// randomBatch has times around now, out of order, and is now and then large.
func randomBatch(random *rand.Rand, now int64) *batch {
	times := make([]int64, 1+random.IntN(8))
	for i := range times {
		times[i] = now + random.Int64N(timeSpread)
	}
	b := recordsAt(times...)
	if random.IntN(4) == 0 {
		b.records[0].Value = bytes.Repeat([]byte{byte(now)}, random.IntN(200_000))
		return b
	}
	return b.compressed(raw.Codecs[random.IntN(len(raw.Codecs))])
}

// randomLog mixes writes by unreliable idempotent producers with reads under random limits.
func randomLog(s *session, random *rand.Rand) {
	const partitions, producers = 3, 2
	t := s.topic("t", partitions)
	var ends [partitions]int64
	var sent [partitions][producers][]*batch
	somewhere := func(partition int32) position {
		return from(t, partition, random.Int64N(ends[partition]+2)).upTo(1 << random.IntN(20))
	}
	for step := range int64(300) {
		label, partition := fmt.Sprint("step ", step), random.Int32N(partitions)
		switch producer := random.IntN(producers); random.IntN(10) {
		case 0, 1, 2, 3:
			earlier, sequence := sent[partition][producer], int32(0)
			if len(earlier) > 0 {
				sequence = earlier[len(earlier)-1].FirstSequence + earlier[len(earlier)-1].NumRecords
			}
			b := randomBatch(random, 10*step).by(int64(producer), 0, sequence)
			sent[partition][producer], ends[partition] = append(earlier, b), ends[partition]+int64(b.NumRecords)
			s.do(label, produce(t, partition, b.bytes()))
		case 4:
			if earlier := sent[partition][producer]; len(earlier) > 0 {
				s.do("duplicate at "+label,
					produce(t, partition, earlier[max(0, len(earlier)-1-random.IntN(7))].bytes()))
			}
		case 5, 6:
			s.do(label, fetch(somewhere(partition), somewhere((partition+1)%partitions)))
		case 7: // one partition, or Kafka's cut-off batches would count against the limit
			s.do(label, atMost(1<<random.IntN(21), fetch(somewhere(partition))))
		default:
			s.do(label, listOffsets(t, baseTime+random.Int64N(10*step+300), partition))
		}
	}
}

// randomSegments looks things up in a log of many segments whose start keeps moving.
func randomSegments(s *session, random *rand.Rand) {
	t := s.topic("t", 1, "segment.bytes", "1048576")
	var end, latestDeleted int64
	var batchStarts []int64
	for step := range int64(200) {
		label, b := fmt.Sprint("step ", step), randomBatch(random, 10*step)
		s.do(label, produce(t, 0, b.bytes()))
		batchStarts, end = append(batchStarts, end), end+int64(b.NumRecords)
		if step%40 == 39 {
			s.do(label, deleteRecords(t, 0, batchStarts[step/2]+1))
			latestDeleted = 10*(step/2) + timeSpread
		}
		// One batch at a time, since brokers may end a fetch where their own segments end.
		s.do(label, fetch(from(t, 0, random.Int64N(end)).upTo(1)))
		// Only times that no deleted record reaches, since Kafka loses its way among those.
		s.do(label, listOffsets(t, baseTime+latestDeleted+random.Int64N(10*step+300-latestDeleted), 0))
		s.do(label, listOffsets(t, largestTime, 0))
	}
}
