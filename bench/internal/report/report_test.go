package report

import (
	"encoding/json"
	"encoding/xml"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSummarise(t *testing.T) {
	for _, want := range []Summary{
		{Median: 4, Min: 4, Max: 4, Rounds: []float64{4}},
		{Median: 2, Min: 1, Max: 90, Rounds: []float64{90, 1, 2}},
		{Median: 2.5, Min: 1, Max: 9, Rounds: []float64{3, 9, 1, 2}},
	} {
		if got := Summarise(slices.Clone(want.Rounds)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestPercentile(t *testing.T) {
	var times []time.Duration
	for i := range 200 {
		times = append(times, time.Duration(200-i)*time.Millisecond)
	}
	for percent, want := range map[float64]float64{0: 1, 50: 100, 99: 198, 99.9: 200, 100: 200} {
		if got := Percentile(times, percent); got != want {
			t.Errorf("p%g is %g, want %g", percent, got, want)
		}
	}
}

func TestNumber(t *testing.T) {
	for value, want := range map[float64]string{
		0: "0", 0.04567: "0.0457", 1.5: "1.50", 964.4: "964", 999.9: "1,000", 1234567: "1,234,567", -123: "-123",
		-1234: "-1,234",
	} {
		if got := Number(value); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func example() *Report {
	r := &Report{Rows: []Row{{"write", "Write <1>"}}, Goals: []Goal{
		Against("write", "ours", "theirs", 2.5), Against("stop", "ours", "theirs", 3),
		Against("write", "ours", "absent", 1),
		{Case: Case{"write", "ours"}, Baseline: Case{"disk", "machine"}},
	}}
	add := func(row, broker string, metric Metric, rounds ...float64) {
		for _, value := range rounds {
			r.Add(Case{row, broker}, metric, value)
		}
	}
	add("write", "ours", Throughput, 200, 500, 250)
	add("write", "ours", P99, 3)
	add("write", "ours", CPUPerRecord, 4)
	add("write", "theirs", Throughput, 100)
	add("write", "theirs", P99, 2)
	add("write", "theirs", CPUPerRecord, 4)
	add("stop", "ours", Time, 1, 9)
	add("stop", "theirs", Time, 8, 12)
	add("disk", "machine", Throughput, 1000)
	add("stop", "other", Time, 7)
	return r.Judge()
}

func markdown(r *Report) string {
	var text strings.Builder
	for _, table := range r.Tables() {
		text.WriteString(table.Markdown())
	}
	return text.String()
}

func TestVerdictsAndTables(t *testing.T) {
	const want = `ours against theirs:

|  | ours | theirs | Times better | Target | p99 | Broker CPU a record |
|---|---|---|---|---|---|---|
| Write <1> | 250 MB/s (200–500) | 100 MB/s | 2.50× | 2.5×, met | 3.00 / 2.00 ms, missed | 4.00 / 4.00 µs, met |
| stop | 5.00 s (1.00–9.00) | 10.0 s (8.00–12.0) | 2.00×, within the spread | 3×, missed |  |  |
ours against machine:

|  | ours | machine | Times better |
|---|---|---|---|
| Write <1> / disk | 250 MB/s (200–500) | 1,000 MB/s | 0.250× |
Without a baseline:

|  | Broker | Time |
|---|---|---|
| stop | other | 7.00 s |
`
	if got := markdown(example()); got != want {
		t.Errorf("got\n%s", got)
	}
	if got := example().Tables()[2].Text(); got != "Without a baseline:\n      Broker  Time\nstop  other   7.00 s\n" {
		t.Errorf("got\n%s", got)
	}
}

func TestSavedReportsRedrawAndMerge(t *testing.T) {
	saved, err := json.Marshal(example())
	if err != nil {
		t.Fatal(err)
	}
	var loaded, later Report
	if err := json.Unmarshal(saved, &loaded); err != nil {
		t.Fatal(err)
	}
	if markdown(&loaded) != markdown(example()) || !slices.Equal(loaded.Charts(), example().Charts()) {
		t.Errorf("after loading, got\n%s", markdown(&loaded))
	}
	later.Goals = loaded.Goals
	later.Add(Case{"stop", "ours"}, Time, 2)
	loaded.Merge(&later)
	if got := markdown(&loaded); strings.Count(got, "| 2.00 s | 10.0 s (8.00–12.0) | 5.00× | 3×, met |") != 1 ||
		!strings.Contains(got, "2.5×, met") {
		t.Errorf("after merging, got\n%s", got)
	}
}

func TestChartIsToScale(t *testing.T) {
	var image struct {
		Texts []string `xml:"text"`
		Boxes []struct {
			Width int `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(example().Charts()[0].SVG), &image); err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(image.Texts, "Write <1>") || !slices.Contains(image.Texts, "target 3×, missed") {
		t.Errorf("got texts %q", image.Texts)
	}
	// The page and the legend come first.
	if ours, theirs := image.Boxes[3].Width, image.Boxes[4].Width; ours != barsWidth/2 || theirs != barsWidth/5 {
		t.Errorf("250 and 100 of 500 are %d and %d wide", ours, theirs)
	}
}
