package growth

import (
	"testing"
	"time"

	"github.com/partita-log/partita/bench/internal/expect"
)

func TestGrowthFailsAboveItsBound(t *testing.T) {
	r := newOutcome(10 * time.Second)
	for i := range r.Rows {
		r.Rows[i].MovedSeconds = []float64{11, 18}
	}
	if err := r.check(); err != nil {
		t.Error(err)
	}
	r.Rows[0].MovedSeconds[0] = 18.01
	expect.Error(t, r.check(), "range: a moved key paused for 18.01 s, over the bound of 18 s")
}
