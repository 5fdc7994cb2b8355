package plan_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/tools/plan"
)

// TestSpreadsheetMistakes sizes one load rightly, and then as each of the usual mistakes would.
func TestSpreadsheetMistakes(t *testing.T) {
	// 1 GB/s × 3 replicas, read by two groups, is 4 GB/s outbound. A broker may send 80% of 250 MB/s.
	const load = "throughput=1GB/s network=2Gbit/s replicas=3 "
	for _, c := range []struct {
		mistake, input string
		brokers        int
	}{
		{"none", "", 21},
		{"gigabits read as gigabytes", "network=2GB/s", 4},
		{"replication left out of the traffic", "replicas=1", 11},
		{"no headroom", "broker_utilization=100%", 17},
		{"no failed broker", "failed_brokers=0", 20},
	} {
		if got := mustPlan(t, load+c.input+" | group=a | group=b").Cluster; got.Brokers != c.brokers ||
			got.Binding != plan.NetworkOut {
			t.Errorf("%s: got %d brokers, for %s; want %d", c.mistake, got.Brokers, got.Binding, c.brokers)
		}
	}
	for input, want := range map[string]string{
		"network=2Gb/s": `network "2Gb/s" is ambiguous; write 2GB/s for bytes or 2Gbit/s for bits`,
		"mean_throughput=2GB/s": `throughput "1GB/s" is the peak, and cannot be below the mean of 2 GB/s; ` +
			`correct it or mean_throughput`,
	} {
		if _, err := plan.Make(sheetOf(load + input)); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", input, err, want)
		}
	}
}

func TestBrokers(t *testing.T) {
	// Each result is: brokers, binding resource, survivors.
	for input, want := range map[string]string{
		"throughput=1MB/s":                                            "3 replication_factor 2",
		"throughput=1MB/s replicas=1":                                 "2 failure 1",
		"throughput=1MB/s broker_count=1":                             "1 replication_factor 1",
		"throughput=400MB/s network=1Gbit/s":                          "13 network_in 12",
		"throughput=400MB/s network=1Gbit/s compression_ratio=4":      "4 network_in 3",
		"throughput=400MB/s network=1Gbit/s racks=3":                  "15 network_in 14",
		"throughput=400MB/s network=1Gbit/s racks=3 failed_racks=1":   "18 network_in 12",
		"throughput=400MB/s disk_bandwidth=250MB/s":                   "9 disk_bandwidth 8",
		"throughput=400MB/s disk_bandwidth=250MB/s lagging_readers=0": "7 disk_bandwidth 6",
		"throughput=100MB/s mean=10MB/s retention=10d disk_size=4TB":  "10 storage 9",
		"pinned_partitions=3900 target=kafka":                         "4 replicas 3",
		"pinned_partitions=3901 target=kafka":                         "5 replicas 4",
		"pinned_partitions=3901 target=kafka replica_limit=1000":      "14 replicas 13",
		"pinned_partitions=3901":                                      "3 replication_factor 2",
	} {
		c := mustPlan(t, input).Cluster
		if got := fmt.Sprintln(c.Brokers, c.Binding, c.Survivors); got != want+"\n" {
			t.Errorf("%s: got %swant %s\n%s", input, got, want, strings.Join(c.Explanation, "\n"))
		}
	}
}

func TestStorageOnKafka(t *testing.T) {
	const segments = 12 * 3 * (1 << 30)
	for input, want := range map[string]float64{
		"mean=10MB/s retention=1d":                         864e9*3 + segments,
		"mean=10MB/s retention=1d compression_ratio=4":     216e9*3 + segments,
		"mean=10MB/s retention=1d retention_size=100GB":    100e9*3 + segments,
		"mean=10MB/s retention=forever horizon=10d":        8640e9*3 + segments,
		"cleanup=compact distinct_keys=1M record_size=1KB": 2e9*3 + segments,
		"mean=1MB/day retention=7d":                        7e6 * 3 * 2, // no segment fills
	} {
		expectStorage(t, worked+"target=kafka "+input, want)
	}
}

func TestStorageOnPartita(t *testing.T) {
	const extents, segments = 12 * 3 * (32 << 20), 12 * 3 * (1 << 30)
	for input, want := range map[string]float64{
		"mean=10MB/s retention=1d":                          864e9*3 + extents,
		"mean=10MB/s retention=1d retention_size=100GB":     100e9*3 + extents,
		"mean=10MB/s retention=1d pinned_partitions=100000": 864e9 * 3 * 9 / 8,
		"mean=1MB/day retention=7d":                         7e6 * 3 * 9 / 8,
		"cleanup=compact distinct_keys=1M record_size=1KB":  2e9*3 + segments,
	} {
		expectStorage(t, worked+input, want)
	}
}

func expectStorage(t *testing.T, input string, want float64) {
	t.Helper()
	if got := mustPlan(t, input).Topics[0].StorageBytes; got == nil || math.Abs(float64(*got)-want) > 1 {
		t.Errorf("%s: got %s, want %.0f", input, shown(got), want)
	}
}

func TestDeletedRecordsThatAwaitErasureTakeStorage(t *testing.T) {
	const hour = 3600 * 1e6 * 3 // of 1 MB/s, on three replicas
	for _, c := range []struct {
		name, other string
		want        float64
	}{
		{"all expire together", "throughput=3MB/s retention=1h", 0},
		{"erased within a day", "throughput=1MB/s retention=7d", 24 * hour},
		{"gone with their neighbours", "throughput=1MB/s retention=3h", 2 * hour},
		{"repacked when half dead", "throughput=10KB/s retention=100h", hour},
		{"no shared files", "throughput=1MB/s retention=7d target=kafka", 0},
	} {
		result := mustPlan(t, "throughput=1MB/s retention=1h", c.other)
		storage := slices.IndexFunc(result.Cluster.Resources, func(r plan.Resource) bool {
			return r.Name == plan.Storage
		})
		ofTopics := *result.Topics[0].StorageBytes + *result.Topics[1].StorageBytes
		if got := result.Cluster.Resources[storage].Demand - float64(ofTopics); math.Abs(got-c.want) > 1 {
			t.Errorf("%s: got %.0f bytes beyond the topics' own, want %.0f", c.name, got, c.want)
		}
	}
}

func TestCostsOfEachTarget(t *testing.T) {
	// 3,000 partitions with the internal ones, so 1,000 leaders and 3,000 empty replicas on each of 3 brokers.
	for target, want := range map[string]string{
		"kafka-zookeeper": "6000 files, 6000 maps, 28 s, 34 s",
		"kafka":           "3000 files, 6000 maps, 9 s, -",
		"partita":         "537 files, 0 maps, 2.22 s, -",
	} {
		c := mustPlan(t, "pinned_partitions=2900 broker_count=3 target="+target).Cluster.Costs
		if got := fmt.Sprintf("%d files, %d maps, %s, %s",
			c.OpenFiles, c.MemoryMaps, shown(c.Outage), shown(c.ControllerOutage)); got != want {
			t.Errorf("%s: got %s, want %s", target, got, want)
		}
	}
}

func TestOnlyAwakeReplicasCostPartitaMuchMemory(t *testing.T) {
	// With the internal ones, 100,000 and a million.
	for partitions, want := range map[string]string{"99900": "377 MiB", "999900": "1.01 GiB"} {
		c := mustPlan(t, "replicas=1 failed_brokers=0 broker_count=1 pinned_partitions="+partitions).Cluster.Costs
		if got := c.Memory.Binary(); got != want {
			t.Errorf("%s partitions: got %s, want %s", partitions, got, want)
		}
	}
}
