package planning

import (
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/plan"
	"github.com/partita-log/partita/internal/tools/plan/planfile"
)

func TestRates(t *testing.T) {
	for name, c := range map[string]struct {
		// written returns the records of the last so many seconds.
		written    func(seconds int64) int64
		peak, mean float64
	}{
		"idle":                {func(int64) int64 { return 0 }, 0, 0},
		"steady":              {func(s int64) int64 { return 10 * s }, 10, 10},
		"kept for two hours":  {func(s int64) int64 { return 10 * min(s, 7200) }, 10, 10},
		"one busy hour a day": {func(s int64) int64 { return s + 48*min(max(0, s-7200), 3600) }, 49, 3},
	} {
		var reached []int64
		for _, age := range ages {
			reached = append(reached, 1e9-c.written(int64(age.Seconds())))
		}
		if peak, mean := rates(reached); peak != c.peak || mean != c.mean {
			t.Errorf("%s: got a peak of %v and a mean of %v, want %v and %v", name, peak, mean, c.peak, c.mean)
		}
	}
}

func TestADraftFromMetadataAlonePlans(t *testing.T) {
	text := facts{
		target:   plan.Kafka,
		Snapshot: &admin.Snapshot{Brokers: []*admin.Broker{{ID: 1, Rack: "a"}, {ID: 2, Rack: "b"}}},
		topics:   []*admin.Topic{{Name: "t", Partitions: []*admin.Partition{{Replicas: []int32{1, 2}}}}},
	}.draft(time.Now()).YAML()
	sheet, err := planfile.Read("draft.yaml", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	result, err := plan.Make(sheet)
	if err != nil {
		t.Fatal(err)
	}
	if topic := result.Topics[0]; !result.Feasible || topic.Action != plan.Keep || topic.Replicas != 2 ||
		sheet.Cluster["racks"].Text != "2" || !strings.Contains(text, "# not known") {
		t.Errorf("got %+v from\n%s", topic, text)
	}
}
