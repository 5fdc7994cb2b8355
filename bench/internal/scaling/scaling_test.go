package scaling

import (
	"testing"

	"github.com/partita-log/partita/bench/internal/expect"
)

func TestGrowthIsJudgedOnMediansAboveTheNoise(t *testing.T) {
	memory := costs[2]
	for name, c := range map[string]struct{ small, large []float64 }{
		"in step":       {[]float64{10}, []float64{150}},
		"one bad round": {[]float64{10, 10, 1}, []float64{100, 900, 100}},
		"from nothing":  {[]float64{0}, []float64{20}},
	} {
		if err := newGrowth(axes[0], memory, c.small, c.large).check(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	expect.Error(t, newGrowth(axes[0], memory, []float64{10}, []float64{160}).check(),
		"partitions: Peak memory added grew 16.0 times")
	expect.Error(t, newGrowth(axes[0], memory, []float64{0}, []float64{80}).check(), "grew 20.0 times")
}
