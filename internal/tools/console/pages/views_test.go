package pages

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/console/history"
)

func TestTimelineLeavesGapsOpen(t *testing.T) {
	until := time.Date(2030, 1, 2, 3, 4, 0, 0, time.UTC)
	s := history.Series{Step: history.DefaultStep, Until: until, Since: until.Add(-time.Minute)}
	copy(s.Values[:], slices.Repeat([]float64{history.Gap}, history.Points))
	testutil.Equal(t, lagTimeline(s).Peak, "")
	copy(s.Values[history.Points-5:], []float64{10, 20, history.Gap, 0, history.Gap})
	chart := lagTimeline(s)
	testutil.Equal(t, chart.Line, "M25 50.0L26 50.0L27 0.0M28 100.0L29 100.0")
	testutil.DeepEqual(t, []string{chart.Latest, chart.Peak, chart.Times[0]}, []string{none, "20", "−5 min"})
	s.Since = until.Add(-2 * time.Hour)
	testutil.Equal(t, lagTimeline(s).Times[0], "−60 min")
}

func TestSpreadDoesNotEvenOutWhatIsOffline(t *testing.T) {
	even := &admin.Partition{Log: &admin.Log{End: 10}}
	testutil.DeepEqual(t, spread([]*admin.Partition{even, {}, {Log: &admin.Log{}}}, 10), []int{5, unknown, 0})
}

func TestUnknownSortsLast(t *testing.T) {
	for rising, want := range map[bool][]float64{false: {5, 2, 0, unknown}, true: {0, 2, 5, unknown}} {
		rows := []float64{2, unknown, 5, 0}
		sortRows(sorting{By: "n", rising: rising}, rows, ranks[float64]{"n": func(n float64) float64 { return n }})
		testutil.DeepEqual(t, rows, want)
	}
}

func TestLagMeterAgreesWithTheDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topic, offset := &admin.Topic{Name: "t"}, rapid.Custom(func(t *rapid.T) kafka.Offset {
			return kafka.Offset(rapid.IntRange(0, 9).Draw(t, "offset"))
		})
		for number := range int32(3) {
			p := &admin.Partition{Number: number}
			if start := offset.Draw(t, "start"); start < 8 {
				p.Log = &admin.Log{Start: start, End: start + offset.Draw(t, "records")}
			}
			topic.Partitions = append(topic.Partitions, p)
		}
		numbers := rapid.Int32Range(0, 3)
		groups := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *admin.Group {
			g := &admin.Group{Commits: map[string]map[int32]kafka.Offset{
				"t": rapid.MapOf(numbers, offset).Draw(t, "commits"),
			}}
			if rapid.Bool().Draw(t, "shares") {
				g.Type = admin.ShareGroup
				told := rapid.MapOf(numbers, rapid.Int64Range(0, 9)).Draw(t, "lags")
				g.ShareLags = map[string]map[int32]int64{"t": told}
			}
			return g
		}), 1, 3).Draw(t, "groups")
		meter, highest := newLagMeter(nil), highestLags(topic, groups)
		for _, p := range topic.Partitions {
			var want total
			for _, g := range groups {
				want.raise(lagTotal(g.PartitionLag(topic, p)))
				if got := meter.inTopic(g, topic); got != g.TopicLag(topic) {
					t.Fatalf("got %v, want %v", got, g.TopicLag(topic))
				}
			}
			if got := highest[p.Number]; want.partial != (got == unknown) || !want.partial && got != want.atLeast {
				t.Fatalf("partition %d: got %d, want %v", p.Number, got, want)
			}
		}
	})
}
