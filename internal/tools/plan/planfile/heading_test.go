package planfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/tools/plan/planfile"
)

func TestColumnsAsPeopleNameThem(t *testing.T) {
	for _, c := range [][4]string{ // the header, a cell, and the field and value that they give
		{"Messages/sec", "12k", "throughput", "12k records/sec"},
		{"Peak msgs per second", "9", "throughput", "9 records/second"},
		{"msgs_sec", "9", "throughput", "9 records/sec"},
		{"MB/s", "9", "throughput", "9 MB/s"},
		{"MB/s", "9 Gbit/s", "throughput", "9 Gbit/s"},
		{"Ingress (Mbps)", "9", "throughput", "9 Mbit/s"},
		{"Message rate (MiB/s)", "9", "throughput", "9 MiB/s"},
		{"Max TPS", "9", "throughput", "9 records/s"},
		{"Rate", "9 MB/s", "throughput", "9 MB/s"},
		{"Throughput (records/day)", "9", "throughput", "9 records/day"},
		{"Avg. events/s", "9", "mean_throughput", "9 records/s"},
		{"Messages per day (millions)", "9", "mean_throughput", "9 million records/day"},
		{"Daily volume", "9 GB", "mean_throughput", "9 GB/day"},
		{"Messages/sec per consumer", "9", "consumer_rate", "9 records/sec"},
		{"MB/s per partition", "9", "producer_rate", "9 MB/s"},
		{"Average message size", "2 KB", "record_size", "2 KB"},
		{"avgMsgSizeKB", "2", "record_size", "2 KB"},
		{"Bytes/message", "2", "record_size", "2 Bytes"},
		{"Retention (days)", "3", "retention", "3 days"},
		{"Retention in hours", "3", "retention", "3 hours"},
		{"Message retention (days)", "3", "retention", "3 days"},
		{"retention.ms", "-1", "retention", "-1"},
		{"log.retention.minutes", "3", "retention", "3 minutes"},
		{"Retention (GB)", "3", "retention_size", "3 GB"},
		{"remote.storage.enable", "true", "tiered", "true"},
		{"remote.log.copy.disable", "false", "copy_disabled", "false"},
		{"local.retention.ms", "60000", "local_retention", "60000 ms"},
		{"log.local.retention.ms", "-2", "local_retention", "-2"},
		{"Local retention (days)", "2", "local_retention", "2 days"},
		{"Local retention (GB)", "3", "local_retention_size", "3 GB"},
		{"segment.bytes", "3", "segment_size", "3 bytes"},
		{"default.replication.factor", "3", "replicas", "3"},
		{"cleanup.policy", "compact", "cleanup", "compact"},
		{"Compacted?", "No", "cleanup", "delete"},
		{"Ordering required", "Yes", "keys", "ordered"},
		{"Keyed", "no", "keys", "none"},
		{"Days to keep", "3", "retention", "3 days"},
		{"Keys (none/ordered)", "none", "keys", "none"},
		{"Annual growth (%)", "30", "growth", "30 %/year"},
		{"Growth per month", "5%", "growth", "5%/month"},
		{"Utilization %", "70", "utilization", "70 %"},
		{"Unique keys (M)", "2", "distinct_keys", "2 m"},
		{"# of consumers", "2", "consumers", "2"},
		{"group.id", "g", "group", "g"},
		{"Processing time per message (ms)", "2", "handler_time", "2 ms"},
	} {
		for name, text := range map[string]string{
			"a.csv":  fmt.Sprintf("Topic name,%s\nt,%s\n", c[0], c[1]),
			"a.yaml": fmt.Sprintf("topics: {t: {%q: %q}}", c[0], c[1]),
		} {
			sheet, err := planfile.Read(name, strings.NewReader(text))
			if err != nil {
				t.Errorf("%s: %v", c[0], err)
				continue
			}
			section := sheet.Topics[0].Section
			if groups := sheet.Topics[0].Groups; len(groups) > 0 {
				section = groups[0]
			}
			if got := section[c[2]].Text; got != c[3] {
				t.Errorf("%s in %s: %s is %q, want %q", c[0], name, c[2], got, c[3])
			}
		}
	}
}

func TestADoubtfulColumnIsNamed(t *testing.T) {
	for header, want := range map[string]string{
		"Size":                      `column "Size" is ambiguous; rename it to record_size or retention_size`,
		"Size (KB)":                 `column "Size (KB)" is ambiguous`,
		"num.partitions":            `column "num.partitions" is ambiguous`,
		"Consumer groups":           `column "Consumer groups" is ambiguous`,
		"Producer MB/s":             `column "Producer MB/s" is ambiguous`,
		"Rate":                      `column "Rate" is ambiguous, because its numbers have no unit`,
		"Throughput":                `column "Throughput" is ambiguous, because its numbers have no unit`,
		"Daily volume":              `column "Daily volume" is ambiguous, because its numbers have no unit`,
		"Retention":                 `column "Retention" is ambiguous, because its numbers have no unit`,
		"MB/s,Messages/sec":         `two columns give throughput, "MB/s" and "Messages/sec"`,
		"peak_mb_per_sec":           `or 5Mbit/sec for bits (read from "peak_mb_per_sec")`,
		"Min retention":             `column "Min retention" is not a field`,
		"Bytes out/sec":             `column "Bytes out/sec" is not a field`,
		"Replicas (days)":           `column "Replicas (days)" has a unit that replicas cannot have`,
		"Keys per second":           `column "Keys per second" has a unit that keys cannot have`,
		"Throughput (per instance)": `column "Throughput (per instance)" has no unit that throughput can have`,
		"MB/s,retention.bytes":      `retention_size "5 bytes" is for each partition`,
	} {
		_, err := planOf("a.csv", "Topic,"+header+"\nt"+strings.Repeat(",5", 1+strings.Count(header, ",")))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s:\ngot  %v\nwant %s", header, err, want)
		}
	}
}

func TestKafkasSettings(t *testing.T) {
	const want = "partita topic create t --partitions 12 --replicas 2 --config retention.ms=86400000 " +
		"--config retention.bytes=1000000000"
	for name, text := range map[string]string{
		"a.csv": "Topic,MB/s,Target partitions,replication.factor,retention.ms,retention.bytes,min.insync.replicas\n" +
			"t,1,12,2,86400000,1000000000,2\nu,1,,2,9223372036854775807,-1,2\n",
		"a.yaml": "topics:\n- name: t\n  MB/s: 1\n  Target partitions: 12\n  replication.factor: 2\n" +
			"  config: {retention.ms: 86400000, retention.bytes: 1000000000, min.insync.replicas: 2}\n",
	} {
		result, err := planOf(name, text)
		testutil.Must(t, err)
		testutil.Equal(t, *result.Topics[0].Command, want)
		last := result.Columns[len(result.Columns)-1]
		if last.Name != "min.insync.replicas" || last.Field != nil || !last.IsSetting {
			t.Errorf("%s: the last column is %+v", name, last)
		}
	}
}
