package latency

import (
	"testing"
	"time"

	"github.com/partita-log/partita/bench/internal/expect"
	"github.com/partita-log/partita/bench/internal/report"
)

func TestAStallCountsInEveryRecordThatItHeldUp(t *testing.T) {
	s := newSchedule(time.Unix(0, 0), 100, time.Second)
	stallEnds := s.start.Add(time.Second)
	for n := range s.latencies {
		if err := s.arrive(value(n), stallEnds); err != nil {
			t.Fatal(err)
		}
	}
	if got := s.latencies; len(got) != 100 || report.Percentile(got, 50) != 500 || report.Percentile(got, 99) != 990 {
		t.Errorf("got %v, want 10 ms to 1 s in even steps", got)
	}
	expect.Error(t, s.arrive(value(3), stallEnds), "came twice")
	expect.Error(t, s.arrive(value(100), stallEnds), "never written")
	expect.Error(t, s.arrive(nil, stallEnds), "0 bytes")
}

func TestANeighbourMayAddLittle(t *testing.T) {
	var result isolation
	for i, p99 := range []float64{10, 60, 61} {
		result.Add(result.caseOf(neighbours[i]), report.P99, p99)
	}
	if err := result.check(neighbours[1]); err != nil {
		t.Error(err)
	}
	expect.Error(t, result.check(neighbours[2]), "slow adds 51 ms")
}
