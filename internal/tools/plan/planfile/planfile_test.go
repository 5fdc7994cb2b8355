package planfile_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/partita-log/partita/internal/tools/plan"
	"github.com/partita-log/partita/internal/tools/plan/planfile"
)

func planOf(name, text string) (plan.Plan, error) {
	sheet, err := planfile.Read(name, strings.NewReader(text))
	if err != nil {
		return plan.Plan{}, err
	}
	return plan.Make(sheet)
}

func jsonOf(t *testing.T, name, text string) string {
	t.Helper()
	result, err := planOf(name, text)
	if err != nil {
		t.Fatalf("%v\nin\n%s", err, text)
	}
	result.Columns = nil
	encoded, err := json.Marshal(result)
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

const cleanCSV = `topic,throughput,record_size,group,handler_time
orders,2500 records/s,1.5 KB,billing,8 ms
orders,,,search,2 ms
clicks,400 records/s,0.5 KB,archive,12.5 ms
`

const cleanYAML = `topics:
  - name: orders
    throughput: 2500 records/s
    record_size: 1.5 KB
    groups:
      - {name: billing, handler_time: 8 ms}
      - {name: search, handler_time: 2 ms}
  - name: clicks
    throughput: 400 records/s
    record_size: 0.5 KB
    group: archive
    handler_time: 12.5 ms
`

// sameFiles all say what cleanCSV says. The part of a name before its colon is the file's name.
var sameFiles = func() map[string]string {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(cleanCSV,
		",", "\t"))
	german := strings.NewReplacer(",", ";", ".", ",", "2500", "2.500").Replace(cleanCSV)
	return map[string]string{
		"a.csv: byte-order mark and CRLF": "\ufeff" + strings.ReplaceAll(cleanCSV, "\n", "\r\n"),
		"a.csv: CR alone":                 strings.ReplaceAll(cleanCSV, "\n", "\r"),
		"a.txt: UTF-16 with tabs":         utf16,
		"a.csv: semicolons and commas":    "sep=;\n" + german,
		"a.csv: quoted thousands":         strings.Replace(cleanCSV, "2500 records/s", ` "2,500 records/s" `, 1),
		"a.csv: titles and blank rows": "Topic\nPlan for 27\" screens, caf\xe9,,,\n,,,,\n\n" +
			strings.ReplaceAll(cleanCSV, "\n", "\n,,,,\n\n") + "# end\n",
		"a.csv: letter case": strings.NewReplacer("topic,throughput,record_size",
			"TOPIC, Peak ,Record Size", "records/s", "RECORDS/S", "KB", "kb", " ms", " MS").Replace(cleanCSV),
		"a.csv: blank columns":           "," + strings.ReplaceAll(cleanCSV, "\n", ",,\n,"),
		"a.csv: merged cells and dashes": strings.Replace(cleanCSV, "orders,,,", ",-,N/A,", 1),
		"a.csv: repeated cells and header": strings.Replace(cleanCSV, "orders,,,",
			"topic,throughput,record_size,group,handler_time\norders,2500 records/s,1.5 KB,", 1),
		"a.csv: units in the header": "Topic,Peak (records/s),Record size [KB],Group,Handler time (ms),Notes\n" +
			"orders,2500,1.5,billing,8,\"two\nlines\"\norders,,,search,2\nclicks,400,500 B,archive,12.5,\n",
		"a.csv: numbered rows":   "#," + strings.ReplaceAll(strings.TrimSpace(cleanCSV), "\n", "\n1,"),
		"stdin: CSV":             cleanCSV,
		"stdin: YAML":            cleanYAML,
		"a.YML: documents, CRLF": "\ufeff---\r\n" + strings.ReplaceAll(cleanYAML, "\n", "\r\n") + "---\r\n",
		"a.yaml: other spellings": strings.NewReplacer("record_size", "Record-Size", "handler_time", "handlerTime",
			"topics", "Topics").Replace(cleanYAML),
		"a.yaml: maps, anchors and defaults": "defaults: &d {record_size: 1.5KB, consumer_rate: 1B/s}\ntopics:\n" +
			"  orders: {<<: *d, throughput: 2500/s, keys: , groups: {billing: {handler_time: 8ms}, search: " +
			"{handler_time: 2ms}}}\n" +
			"  clicks: {record_size: 500B, <<: [*d], throughput: 400/s, groups: {archive: {handler_time: 12.5ms}}}\n",
	}
}()

func TestFilesAsPeopleSaveThem(t *testing.T) {
	result, err := planOf("a.csv", cleanCSV)
	if err != nil {
		t.Fatal(err)
	}
	orders, clicks := result.Topics[0], result.Topics[1]
	if got := fmt.Sprint(orders.MinPartitions, orders.Partitions, len(orders.Groups), clicks.MinPartitions,
		*clicks.PeakBytesPerSecond); got != "25 30 2 7 200000" {
		t.Fatalf("the clean file gives %s", got)
	}
	want := jsonOf(t, "a.csv", cleanCSV)
	for title, text := range sameFiles {
		name, _, _ := strings.Cut(title, ":")
		if got := jsonOf(t, name, text); got != want {
			t.Errorf("%s:\ngot  %s\nwant %s", title, got, want)
		}
	}
}

// badFiles maps a file to the start of its one error, which names the file.
var badFiles = map[string]string{
	" \n":                           "a.csv is empty",
	"PK\x03\x04\x00\x00":            "a.xlsx has zero bytes",
	"orders,5MB/s\n":                "a.csv: no row names the columns",
	"topic,throughput\n":            "a.csv:1: there are no topics below the header",
	"throughput,keys\n1MB/s,none\n": "a.csv:1: no column is named topic",
	"Title\ntopic,thruput,keys\n":   `a.csv:2: column "thruput" is not a field; did you mean throughput?`,
	"topic,partitions\n": `a.csv:1: column "partitions" is ambiguous; ` +
		`rename it to current_partitions or pinned_partitions`,
	"topic,peak,throughput\n": "a.csv:1: two columns give throughput",
	"topic,disk size\n": "a.csv:1: column disk_size describes the cluster and not a topic; " +
		"remove it, and give --disk-size",
	"topic,throughput\n\na,100\n": `a.csv:3: throughput "100" has no unit; write 100MB/s`,
	"topic,throughput (mb/s)\na,100\n": `a.csv:2: throughput "100 mb/s" is ambiguous; ` +
		`write 100MB/s for bytes or 100Mbit/s for bits`,
	"topic;throughput\na;1.500 MB/s\n": `a.csv:2: throughput "1.500 MB/s" is ambiguous, ` +
		`because its mark may separate thousands or decimals; write 1500 or 1.5000`,
	"topic,throughput\na,1,5 MB/s\n":           `a.csv:2: "5 MB/s" is in a column without a name`,
	"topic,throughput\na,-1MB/s\n":             `a.csv:2: throughput "-1MB/s" is negative`,
	"topic,throughput\na,\"1MB/s\nb,2MB/s\n":   `a.csv:2: extraneous or missing " in quoted-field`,
	"topic,throughput\n,1MB/s\n":               "a.csv:2: topic is missing",
	"topic,throughput\na,1MB/s\na,2MB/s\n":     "a.csv:3: topic a is also at a.csv:2",
	"topic,throughput\na,1MB/s\nTotal,1MB/s\n": `a.csv:3: the row "Total" looks like a sum`,
	"topic,peak,mean\na,1MB/s,2MB/s\n": `a.csv:2: throughput "1MB/s" is the peak, ` +
		`and cannot be below the mean of 2 MB/s`,
	"topic,peak,group\na,1MB/s,x\na,2MB/s,y\n": `a.csv:3: throughput "2MB/s" differs from the "1MB/s" at a.csv:2`,
	"topic,peak\n\"a\x1b[2J\",1MB/s\n":         `a.csv:2: topic "a\x1b[2J" is not a valid name`,
	"# nothing\n":                              "a.yaml: it has no topics",
	"topics:\n\t- name: a\n": "a.yaml:2: this is not valid YAML: found character that cannot " +
		"start any token; line 2 is indented with a tab",
	"topics:\n- name:\u00a0a\n  peak: 1/s\n": "a.yaml:3: this is not valid YAML: mapping values are not allowed " +
		"in this context; line 2 has a no-break space",
	"topic,peak\nab,1/s\nAB,1/s\n":          `a.csv:3: topic "AB" is nearly the "ab" above`,
	"topic,peak,group\na,1/s,x\na.,,y\n":    `a.csv:3: topic "a." is nearly the "a" above`,
	"topic,peak\n#REF!,1/s\n":               `a.csv:2: topic "#REF!" is not a valid name`,
	"topics:\n- name:a\n":                   "a.yaml:2: the topic must be made of `name: value` lines",
	"topic:\n- name: a\n":                   `a.yaml:1: "topic" is not a section`,
	"topics:\n- name: a\n  retension: 1d\n": `a.yaml:3: "retension" is not a field; did you mean retention?`,
	"topics:\n- name: a\n  network: 1Gbit/s\n": "a.yaml:3: network does not describe the topic; " +
		"move it below `cluster:`",
	"topics:\n- {name: a, peak: 1,5MB/s}\n":       `a.yaml:2: "5MB/s" is not a field`,
	"topics:\n- name: a\n  name: b\n":             `a.yaml:3: "name" is given twice`,
	"topics:\n- peak: 1/s\n  throughput: 2/s\n":   "a.yaml:3: throughput is given twice",
	"topics:\n- name: a\n  peak: [1/s]\n":         "a.yaml:3: throughput takes one value",
	"topics: {a: {peak: 1/s}}\n---\ntopics: {}\n": "a.yaml:3: a second document starts here",
	"topics:\n- &a {<<: *a}\n":                    "a.yaml:2: the file expands to too many fields",
	"defaults: {peak: 9}\ntopics: {a: , b: }\n":   `a.yaml:1: throughput "9" has no unit`,
	"topics:\n  a:\n    peak: 90000000 GB/s\n": `a.yaml:3: throughput "90000000 GB/s" is absurdly large: ` +
		`the most is 1 TB/s`,
}

func TestBadFilesNameThePlaceAndTheRemedy(t *testing.T) {
	for text, want := range badFiles {
		name := want[:strings.IndexAny(want, ": ")]
		if _, err := planOf(name, text); err == nil || !strings.HasPrefix(err.Error(), want) ||
			strings.Contains(err.Error(), "\n") {
			t.Errorf("%q:\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestManyMistakesAreCutShort(t *testing.T) {
	_, err := planOf("a.csv", "topic,throughput\n"+strings.Repeat("a,5\n", 1000))
	if lines := strings.Split(fmt.Sprint(err), "\n"); len(lines) != 21 ||
		!strings.Contains(lines[20], "more mistakes") {
		t.Errorf("got %v", err)
	}
}

func TestADraftKeepsAnyName(t *testing.T) {
	for _, name := range []string{"null", "007", "a: b # c", "- x", "\"'\\", "a\nb\x1b\u202e", "grüße", "*a", "yes"} {
		text := planfile.Draft{Topics: []planfile.DraftTopic{{
			Lines: []planfile.Line{
				{Field: "name", Value: "t"}, {Field: "current_partitions", Value: "3"},
				{Field: "keys", Remark: "blank"},
			},
			Groups: [][]planfile.Line{{{Field: "name", Value: name, Remark: "beside"}}},
		}}}.YAML()
		if result, err := planOf("a.yaml", text); err != nil || *result.Topics[0].Groups[0].Name != name {
			t.Errorf("%q: %v, in\n%s", name, err, text)
		}
	}
}

// fuzz requires of any file either an error, or a plan that has a JSON form and meets its floors.
func fuzz(f *testing.F, name string) {
	sample, err := os.ReadFile("testdata/" + name)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(sample))
	for _, text := range sameFiles {
		f.Add(text)
	}
	for text := range badFiles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		result, err := planOf(name, text)
		if err != nil {
			return
		}
		if _, err := json.Marshal(result); err != nil {
			t.Fatal(err)
		}
		for _, topic := range result.Topics {
			if topic.Partitions < 1 || topic.Partitions > plan.MaxPartitions ||
				result.Feasible && topic.Partitions < topic.MinPartitions {
				t.Fatalf("%d partitions for a floor of %d", topic.Partitions, topic.MinPartitions)
			}
		}
	})
}

func FuzzYAML(f *testing.F) { fuzz(f, "shop.yaml") }
func FuzzCSV(f *testing.F)  { fuzz(f, "shop.csv") }
