package partitions

import (
	"strings"
	"testing"

	"github.com/partita-log/partita/bench/internal/expect"
)

func TestAnyStepOverTheMemoryLimitFails(t *testing.T) {
	r := partitionsReport{Partitions: 4, Topics: 2, Steps: []stepResult{
		{Name: "write", PeakResidentBytes: memoryLimit, PeakDescriptors: 9},
		{Name: "read", PeakResidentBytes: 1 << 20, PeakDescriptors: 30},
	}}
	if err := r.verdict(); err != nil {
		t.Error(err)
	}
	const want = "4 partitions in 2 topics: nothing lost, at most 512 MiB resident and 30 descriptors:\n"
	if got := r.Tables()[0].Text(); !strings.HasPrefix(got, want) {
		t.Errorf("got\n%s", got)
	}
	r.Steps[0].PeakResidentBytes += 1 << 20
	expect.Error(t, r.verdict(), "513.0 MiB, over the limit of 512")
}
