package report

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestSummarise(t *testing.T) {
	for _, want := range []Summary{
		{Median: 4, Min: 4, Max: 4, Rounds: []float64{4}},
		{Median: 2, Min: 1, Max: 90, Rounds: []float64{90, 1, 2}},
		{Median: 2.5, Min: 1, Max: 9, Rounds: []float64{3, 9, 1, 2}},
	} {
		if got := summarise(append([]float64(nil), want.Rounds...)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func example() Report {
	gigabyte := func(row, broker string, seconds, cpu float64) Sample {
		return Sample{row, broker, Work{1e9, seconds, cpu}}
	}
	return New("a machine", []string{"write", "read"}, []Pair{{"ours", "theirs"}, {"ours", "absent"}}, []Sample{
		gigabyte("read", "ours", 1, 0), gigabyte("read", "ours", 4, 0), gigabyte("read", "theirs", 2, 1),
		gigabyte("write", "theirs", 10, 4), gigabyte("write", "ours", 5, 1),
		gigabyte("write", "ours", 4, 3), gigabyte("write", "ours", 2, 2),
	})
}

func TestText(t *testing.T) {
	const want = `a machine

ROW    BROKER  MEDIAN MB/s  SPREAD           BROKER CPU s/GB
write  ours    250.0        200.0 to 500.0   2.00
write  theirs  100.0        100.0 to 100.0   4.00
read   ours    625.0        250.0 to 1000.0  -
read   theirs  500.0        500.0 to 500.0   1.00

ROW    BROKER  AGAINST  THROUGHPUT                 CPU PER GB
write  ours    theirs   2.50×                      0.50×
read   ours    theirs   1.25× (within the spread)  -
`
	var got strings.Builder
	if err := example().WriteText(&got); err != nil || got.String() != want {
		t.Fatalf("error %v; got\n%s\nwant\n%s", err, &got, want)
	}
}

func TestJSON(t *testing.T) {
	r := example()
	r.Results = r.Results[1:3]
	const want = `{"machine":"a machine","results":[` +
		`{"row":"write","broker":"theirs","mb_per_second":{"median":100,"min":100,"max":100,"rounds":[100]},` +
		`"cpu_seconds_per_gb":{"median":4,"min":4,"max":4,"rounds":[4]}},` +
		`{"row":"read","broker":"ours","mb_per_second":{"median":625,"min":250,"max":1000,"rounds":[1000,250]}}],"comparisons":[` +
		`{"row":"write","broker":"ours","baseline":"theirs","throughput_ratio":2.5,"cpu_ratio":0.5,"within_spread":false},` +
		`{"row":"read","broker":"ours","baseline":"theirs","throughput_ratio":1.25,"within_spread":true}]}`
	if got, err := json.Marshal(r); err != nil || string(got) != want {
		t.Fatalf("error %v; got\n%s\nwant\n%s", err, got, want)
	}
}
