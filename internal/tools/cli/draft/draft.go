package draft

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/plan/planfile"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

const defaultSegmentBytes = 1 << 30

type lines []planfile.Line

func (l *lines) add(field, value, remark string) {
	*l = append(*l, planfile.Line{Field: field, Value: value, Remark: remark})
}

func (f facts) draft(now time.Time) planfile.Draft {
	drafted := planfile.Draft{Cluster: f.clusterLines(), Remarks: []string{
		"Drafted from a running cluster on " + now.UTC().Format("2006-01-02 at 15:04 UTC") +
			". Fill in the blanks, then: partita plan FILE",
		"Rates come from the timestamps of the last 24 hours, and a short or seasonal peak is higher.",
		"Record sizes are as stored, after compression. No cluster can tell how fast a consumer could be.",
	}}
	settings, groups := map[string]map[string]string{}, f.groupLines()
	for _, resource := range f.settings {
		settings[resource.Name] = settingsOf(resource)
	}
	for _, topic := range f.topics {
		var l lines
		l.add("name", topic.Topic, "")
		l.add("current_partitions", fmt.Sprint(len(topic.Partitions)), "")
		l.add("replicas", fmt.Sprint(max(1, len(topic.Partitions[0].Replicas))), "")
		compacted := strings.Contains(settings[topic.Topic]["cleanup.policy"], "compact")
		f.addTraffic(&l, topic, compacted)
		l.addSettings(settings[topic.Topic], len(topic.Partitions))
		if compacted {
			l.add("distinct_keys", "", "sizes its storage")
		}
		l.add("keys", "", "none, unordered or ordered")
		drafted.Topics = append(drafted.Topics, planfile.DraftTopic{Lines: l, Groups: groups[topic.Topic]})
	}
	return drafted
}

func (f facts) clusterLines() (l lines) {
	l.add("target", string(f.target), "")
	l.add("broker_count", fmt.Sprint(len(f.brokers)), "")
	racks := map[string]bool{}
	for _, broker := range f.brokers {
		if broker.Rack != nil && *broker.Rack != "" {
			racks[*broker.Rack] = true
		}
	}
	if len(racks) > 1 {
		l.add("racks", fmt.Sprint(len(racks)), "")
	}
	var disks []int64
	for _, dirs := range f.dirs {
		var total int64
		dirs.Each(func(dir kadm.DescribedLogDir) { total += max(0, dir.TotalBytes) })
		disks = append(disks, total)
	}
	if len(disks) > 0 && slices.Min(disks) > 0 {
		l.add("disk_size", units.Bytes(slices.Min(disks)).String(), "of the smallest broker")
	} else {
		l.add("disk_size", "", "such as 4TB")
	}
	l.add("disk_bandwidth", "", "such as 500MB/s")
	l.add("network", "", "such as 10Gbit/s")
	return l
}

func (f facts) addTraffic(l *lines, topic kadm.TopicDetail, compacted bool) {
	reached := make([]int64, len(f.history))
	for i, offsets := range f.history {
		var known bool
		reached[i], known = total(offsets, topic)
		if !known {
			reached = nil
			break
		}
	}
	if len(reached) == 0 {
		l.add("throughput", "", "not known")
		return
	}
	if peak, mean := rates(reached); peak > 0 {
		l.add("throughput", units.Rate{PerSecond: peak, Records: true}.String(), "")
		l.add("mean_throughput", units.Rate{PerSecond: mean, Records: true}.String(), "")
	} else {
		l.add("throughput", "", "nothing was written in 24 hours")
	}
	// Compaction leaves fewer records than offsets, so the size on disk does not give that of one.
	start, known := total(f.starts, topic)
	if size := f.sizeOf(topic); known && !compacted && size > 0 && reached[0] > start {
		l.add("record_size", max(1, size/units.Bytes(reached[0]-start)).String(), "")
	} else {
		l.add("record_size", "", "such as 1KB")
	}
}

// total adds up a topic's offsets, if all are known.
func total(offsets kadm.ListedOffsets, topic kadm.TopicDetail) (sum int64, known bool) {
	for partition := range topic.Partitions {
		offset, listed := offsets.Lookup(topic.Topic, partition)
		if !listed || offset.Err != nil || offset.Offset < 0 {
			return 0, false
		}
		sum += offset.Offset
	}
	return sum, true
}

// rates takes the offsets reached at each of the ages, and returns records a second. The mean
// starts with the first period that has records, since a topic or its retention may be under a day old.
func rates(reached []int64) (peak, mean float64) {
	var records int64
	for i := 1; i < len(reached); i++ {
		if written := reached[i-1] - reached[i]; written > 0 {
			records += written
			peak, mean = max(peak, float64(written)/(ages[i]-ages[i-1]).Seconds()), float64(records)/ages[i].Seconds()
		}
	}
	return peak, mean
}

// sizeOf is one copy of a topic, or zero if a partition's size is not known.
func (f facts) sizeOf(topic kadm.TopicDetail) (size units.Bytes) {
	for _, partition := range topic.Partitions {
		dirs, described := f.dirs[partition.Leader]
		if !described {
			return 0
		}
		if replica, found := dirs.LookupPartition(topic.Topic, partition.Partition); found {
			size += units.Bytes(replica.Size)
		}
	}
	return size
}

func (l *lines) addSettings(settings map[string]string, partitions int) {
	number := func(name string) int64 {
		value, _ := strconv.ParseInt(settings[name], 10, 64) // zero if the cluster did not tell
		return value
	}
	policy := strings.ReplaceAll(settings["cleanup.policy"], " ", "")
	if strings.Contains(policy, "compact") {
		l.add("cleanup", policy, "")
	}
	if !strings.Contains(policy, "delete") {
		return
	}
	if kept := units.Seconds(number("retention.ms")) / 1000; kept < 0 || kept >= 100*units.Year {
		l.add("retention", "forever", "")
	} else if kept > 0 {
		l.add("retention", kept.String(), "")
	}
	if size := units.Bytes(number("retention.bytes")) * units.Bytes(partitions); size > 0 && size < 1e18 {
		l.add("retention_size", size.String(), "")
	}
	if size := number("segment.bytes"); size >= 1<<20 && size != defaultSegmentBytes {
		l.add("segment_size", fmt.Sprintf("%d B", min(size, math.MaxInt32)), "")
	}
}

// groupLines lists, for each topic, the groups that read it or have committed on it.
func (f facts) groupLines() map[string][][]planfile.Line {
	byTopic := map[string][][]planfile.Line{}
	for _, group := range f.groups.Sorted() {
		var l lines
		l.add("name", cmp.Or(strings.TrimSpace(group.Group), "(unnamed)"),
			words.Count(len(group.Members), "member")+" now")
		if group.Protocol == "stream" {
			l.add("group_type", "streams", "")
		}
		l.add("handler_time", "", "for one record, such as 5ms")
		for topic := range group.Lag {
			byTopic[topic] = append(byTopic[topic], l)
		}
	}
	return byTopic
}
