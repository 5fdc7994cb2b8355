package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/tools/plan"
)

const longKept = "throughput=20MB/s retention=90d disk_size=8TB "

func TestTieringSizesDisksAndBucket(t *testing.T) {
	// A day is 1.728 TB, and six hours and five minutes are 438 GB.
	// Each result is: brokers, one copy on the disks, the bucket, the first warning.
	for input, want := range map[string]string{
		"":                                    "74 156 TB none",
		"bucket=yes":                          "74 156 TB 156 TB",
		"local_retention=1d":                  "3 2.17 TB 156 TB",
		"local_retention=1d bucket_outage=3d": "5 6.92 TB 156 TB",
		"local_retention=1d mean=10MB/s":      "3 1.3 TB 77.8 TB",
		"local_retention=1d local_retention_size=1TB": "3 1.44 TB 156 TB",
		"local_retention=1d target=kafka":             "3 2.16 TB 156 TB",
		"local_retention=1d retention=25h":            "3 1.8 TB 1.8 TB",
		"local_retention=1d tiered=no":                "74 156 TB none",
		"local_retention=-2":                          "74 156 TB none",
		"local_retention=-2 tiered=yes":               "74 156 TB 156 TB no-local-limit",
		"local_retention=1y":                          "74 156 TB 156 TB no-local-limit",
		"local_retention=1d copy_disabled=yes":        "74 156 TB none stays-whole",
		"local_retention=1d cleanup=compact,delete":   "74 156 TB none stays-whole",
	} {
		result := mustPlan(t, longKept+"consumer_rate=50MB/s "+input)
		topic, bucket := result.Topics[0], "none"
		if result.Cluster.Bucket != nil {
			bucket = result.Cluster.Bucket.Bytes.String()
		}
		got := fmt.Sprint(result.Cluster.Brokers, " ", *topic.LocalBytes, " ", bucket)
		if len(topic.Warnings) > 0 {
			got += " " + topic.Warnings[0].ID
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", input, got, want)
		}
	}
}

func TestOnlyPartitaCopiesEveryTopic(t *testing.T) {
	const day = "throughput=10MB/s retention=1d "
	for target, want := range map[string]string{"partita": "1.73 TB 110 MB/s", "kafka": "864 GB 100 MB/s"} {
		c := mustPlan(t, day+"local_retention=1h target="+target, day, day+"copy_disabled=yes").Cluster
		testutil.Equal(t, fmt.Sprint(c.Bucket.Bytes, " ", plan.NetworkOut.Spell(c.Resources[1].Demand)), want)
		testutil.Equal(t, c.Bucket.PutsPerMonth == nil, target == "kafka")
	}
}

func TestBucketRequestsIgnoreThePartitionCount(t *testing.T) {
	// A month has 8,640 rounds of five minutes. At 1 MiB/s a broker fills 256 MiB 10,125 times.
	for input, want := range map[string][2]int{
		"throughput=1KB/s":                           {3 * 8640 * 2, 3 * 8640 * 4},
		"throughput=1KB/s upload_interval=1min":      {15 * 8640 * 2, 15 * 8640 * 4},
		"throughput=3MiB/s pinned_partitions=12":     {3 * 10125 * 5, 3 * 10125 * 7},
		"throughput=3MiB/s pinned_partitions=100000": {3 * 10125 * 5, 3 * 10125 * 7},
		"throughput=3MiB/s pack_size=100MiB":         {3 * 10125 * 4, 3 * 10125 * 6},
		"throughput=1MiB/s broker_count=1":           {10125 * 5, 10125 * 5},
	} {
		b := mustPlan(t, "bucket=yes "+input).Cluster.Bucket
		if got := [2]int{*b.PutsPerMonth, *b.GetsPerMonth}; got != want {
			t.Errorf("%s: got %v, want %v", input, got, want)
		}
	}
}

func TestTieringCommandsAndMistakes(t *testing.T) {
	const enable = "remote.storage.enable=true"
	for input, want := range map[string]string{
		"local_retention=1h":                             enable + " local.retention.ms=3600000",
		"local_retention=1y":                             enable,
		"local_retention_size=12GB pinned_partitions=12": enable + " local.retention.bytes=1000000000",
		"local_retention=1h copy_disabled=yes":           "remote.log.copy.disable=true",
		"bucket=yes":                                     "",
	} {
		flags := strings.Join(mustPlan(t, "throughput=1MB/s "+input).Topics[0].SettingFlags, " ")
		testutil.Equal(t, strings.ReplaceAll(flags, "--config ", ""), want)
	}
	for input, want := range map[string]string{
		"tiered=yes bucket=no": "topic t0 is tiered", "pack_size=2GiB": "from 64KiB to 1GiB",
		"local_retention=5GB": "is a size", "tiered=perhaps": "is not one of",
	} {
		if _, err := plan.Make(sheetOf(longKept + input)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", input, err, want)
		}
	}
}
