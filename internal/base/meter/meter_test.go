package meter

import (
	"math"
	"testing"
	"time"
)

func TestHistogram(t *testing.T) {
	var h Histogram
	for _, span := range []time.Duration{
		0, 100 * time.Microsecond, 101 * time.Microsecond, 10 * time.Second, time.Hour,
	} {
		h.Observe(span)
	}
	want := Spans{Within: [...]uint64{2, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 4}, Count: 5, Seconds: 3610.000201}
	if got := h.Read(); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCountingAllocatesNothingAndTakesAnyKey(t *testing.T) {
	for _, traffic := range []*Traffic{nil, {}} {
		allocations := testing.AllocsPerRun(1, func() {
			for _, number := range []int16{math.MinInt16, -1, 0, apiKeys, errorCodes - 1, math.MaxInt16} {
				traffic.Arriving(number, 10).Start().Stop()
				traffic.RefusedProduce(number)
			}
		})
		if allocations != 0 {
			t.Errorf("counting allocated %v times", allocations)
		}
	}
}

func BenchmarkRequest(b *testing.B) {
	var traffic Traffic
	for b.Loop() {
		traffic.Arriving(0, 100).Start().Stop()
		traffic.Sent(50)
	}
}
